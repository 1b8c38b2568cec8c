"""Sorts sites into groups that have the same cause, so that one fault on many sites is read once."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable

from ztp_apply.tools.fleet.rules.diagnosis import Result
from ztp_apply.tools.fleet.rules.sites import SiteReport, Standing

Group = list[SiteReport]

_MOST_FAULTS = 8
# A message ends in the run's progress, or in a word that was cut short.
_TAIL = re.compile(r" \([0-9][^()]*\)?$|\S*\.\.\.$")
# A word with a digit or a generated suffix is a number, an address or a name that differs between sites.
_VARIES = re.compile("[0-9]|-[b-df-hj-np-tv-xz]{5}$")


def groups_of(sites: list[SiteReport]) -> list[Group]:
    """Return the groups, the largest first. The sites of a group have the same standing."""
    by_cause = _group_by(sites, lambda site: (site.standing, cause_of(site)))
    groups = [group for members in by_cause for group in _split_by_fault(members)]
    return sorted(groups, key=_largest_first)


def cause_of(site: SiteReport) -> str:
    """Return the heading of the site's group: its result, its reason or warnings, and its object."""
    reason = " and ".join(site.warnings) or site.diagnosis.reason
    return ", ".join(filter(None, (site.diagnosis.result, reason, site.object)))


def _group_by(sites: list[SiteReport], key: Callable[[SiteReport], Hashable]) -> list[Group]:
    groups: dict[Hashable, Group] = defaultdict(list)
    for site in sites:
        groups[key(site)].append(site)
    return list(groups.values())


def _split_by_fault(sites: Group) -> list[Group]:
    """Split sites in trouble by their messages, as one reason has many faults. The rarest share a group."""
    if sites[0].standing is not Standing.IN_TROUBLE:
        return [sites]
    groups = sorted(_group_by(sites, _gist), key=len, reverse=True)
    rarest = [site for group in groups[_MOST_FAULTS:] for site in group]
    return groups[:_MOST_FAULTS] + ([rarest] if rarest else [])


def _gist(site: SiteReport) -> frozenset[str]:
    """Return the words of the site's message, less those that differ between sites with the same fault."""
    words = re.findall(r"[\w./-]+", _TAIL.sub("", site.diagnosis.message))
    return frozenset(word for word in words if not _VARIES.search(word) and not _names(word, site.name))


def _names(word: str, site: str) -> bool:
    """Return True if the word has the site's name in it, as a host name does."""
    return site in word and re.search(rf"\b{re.escape(site)}\b", word) is not None


def _largest_first(group: Group) -> tuple[int, int, str]:
    site = group[0]
    return -len(group), list(Result).index(site.diagnosis.result), cause_of(site)
