"""The fleet for people, and for programs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator

from ztp_apply.model import redact
from ztp_apply.model.duration import format_duration
from ztp_apply.model.objects import Json, counted, listing
from ztp_apply.tools.fleet.rules.sites import Result, Site

_NAMES = 5
_MOST_WAYS = 8
_LONGEST_EXAMPLE = 400
_SECTIONS = _IN_TROUBLE, _UNHEARD, _UNDER_WAY, _FINISHED = (
    "IN TROUBLE",
    "NOT HEARD FROM",
    "ON THEIR WAY",
    "FINISHED",
)


def counts(sites: list[Site]) -> dict[Result, int]:
    found = Counter(site.report.result for site in sites)
    return {result: found[result] for result in Result if found[result]}


def as_json(sites: list[Site]) -> Json:
    entries = [{"name": site.name, **site.report._asdict(), "online": site.online} for site in sites]
    return {"sites": entries, "counts": counts(sites)}


def as_lines(sites: list[Site], now: float) -> list[str]:
    alike = _grouped(sites, lambda site: (site.report.result, site.report.reason, site.report.object))
    groups = [group for members in alike for group in _by_fault(members)]
    totals = ", ".join(f"{count:,} {result}" for result, count in counts(sites).items())
    lines = [f"{_sites(sites)}: {totals}{_offline(sites)}"]
    for section in _SECTIONS:
        members = [group for group in groups if _section_of(group[0]) == section]
        lines += ["", section] if members else []
        for group in sorted(members, key=_largest_first):
            lines += _group(group, now)
    return [redact.printable(line) for line in lines]


def _grouped(sites: list[Site], key: Callable[[Site], Hashable]) -> list[list[Site]]:
    groups: dict[Hashable, list[Site]] = defaultdict(list)
    for site in sites:
        groups[key(site)].append(site)
    return list(groups.values())


def _by_fault(sites: list[Site]) -> list[list[Site]]:
    """One object can be in trouble for one reason in several ways. The rarest ways share a group."""
    if _section_of(sites[0]) != _IN_TROUBLE:
        return [sites]
    groups = sorted(_grouped(sites, lambda site: site.gist), key=len, reverse=True)
    rarest = [site for group in groups[_MOST_WAYS:] for site in group]
    return groups[:_MOST_WAYS] + ([rarest] if rarest else [])


def _section_of(site: Site) -> str:
    by_result = {Result.UNKNOWN: _UNHEARD, Result.SUCCEEDED: _FINISHED}
    return _UNDER_WAY if site.is_under_way else by_result.get(site.report.result, _IN_TROUBLE)


def _largest_first(group: list[Site]) -> tuple[int, int, str, str]:
    report = group[0].report
    return -len(group), list(Result).index(report.result), report.reason, report.object


def _group(group: list[Site], now: float) -> Iterator[str]:
    example = next((site for site in group if site.report.message), group[0])
    report = example.report
    cause = ", ".join(filter(None, (report.result, report.reason, report.object)))
    times = _durations(group) if report.result is Result.SUCCEEDED else _ages(group, now)
    yield f"{cause}: {_sites(group)}{_offline(group)}{times}"
    if report.message:
        yield f"  {example.name}: {redact.shorten(report.message, _LONGEST_EXAMPLE)}"
    if len(group) > 1 or not report.message:
        yield "  " + listing([s.name if s.online else f"{s.name} (offline)" for s in group], _NAMES)


def _ages(group: list[Site], now: float) -> str:
    ages = sorted(age for site in group if (age := site.age(now)) is not None)
    rough = (format_duration(int(age) if age < 60 else age // 60 * 60) for age in ages[:1] + ages[-1:])
    return f", for {' to '.join(dict.fromkeys(rough))}" if ages else ""


def _durations(group: list[Site]) -> str:
    timed = sorted((site.report.seconds, site.name) for site in group if site.report.seconds is not None)
    if not timed:
        return ""
    (median, _), (longest, slowest) = timed[(len(timed) - 1) // 2], timed[-1]
    return f"; median {format_duration(median)}, slowest {format_duration(longest)} ({slowest})"


def _sites(sites: list[Site]) -> str:
    return counted(len(sites), "site")


def _offline(sites: list[Site]) -> str:
    count = sum(not site.online for site in sites)
    return f" ({count:,} offline)" if count else ""
