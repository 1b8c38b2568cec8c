"""The fleet for people, and for programs."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ztp_apply.model import redact
from ztp_apply.model.objects import Json, listing
from ztp_apply.tools.fleet.rules.sites import Result, Site

_NAMES = 5
_LONGEST_EXAMPLE = 400


def counts(sites: list[Site]) -> dict[Result, int]:
    found = Counter(site.result for site in sites)
    return {result: found[result] for result in Result if found[result]}


def as_json(sites: list[Site]) -> Json:
    return {"sites": [site._asdict() for site in sites], "counts": counts(sites)}


def as_lines(sites: list[Site]) -> list[str]:
    groups: dict[tuple[Result, str], list[Site]] = defaultdict(list)
    for site in sites:
        groups[site.result, site.reason].append(site)
    totals = ", ".join(f"{count:,} {result}" for result, count in counts(sites).items())
    lines = [f"{_sites(sites)}: {totals}{_offline(sites)}"]
    for group in sorted(groups.values(), key=_largest_problem_first):
        lines += _group(group)
    return [redact.printable(line) for line in lines]


def _largest_problem_first(group: list[Site]) -> tuple[bool, int, int, str]:
    result = group[0].result
    return result is Result.SUCCEEDED, -len(group), list(Result).index(result), group[0].reason


def _group(group: list[Site]) -> Iterator[str]:
    example = next((site for site in group if site.message), group[0])
    yield ""
    yield f"{', '.join(filter(None, (example.result, example.reason)))}: {_sites(group)}{_offline(group)}"
    if example.message:
        yield f"  {example.name}: {redact.shorten(example.message, _LONGEST_EXAMPLE)}"
    yield "  " + listing([site.name if site.online else f"{site.name} (offline)" for site in group], _NAMES)


def _sites(sites: list[Site]) -> str:
    return "1 site" if len(sites) == 1 else f"{len(sites):,} sites"


def _offline(sites: list[Site]) -> str:
    count = sum(not site.online for site in sites)
    return f" ({count:,} offline)" if count else ""
