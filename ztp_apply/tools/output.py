"""Findings and progress as the desk commands print them. What many sites share is said once."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ztp_apply.model import redact
from ztp_apply.model.objects import Json, counted, listing
from ztp_apply.payload.findings import Code, Finding, Level, Place, RefusedError, errors_in
from ztp_apply.tools.hub.rules.clusters import SiteCluster

_T = TypeVar("_T")
_CLEAR_LINE = "\r\x1b[K"


@dataclass
class Shared:
    """A finding, and the sites that have it."""

    finding: Finding  # as the first of the sites has it
    sites: list[str] = field(default_factory=list)

    def as_line(self) -> str:
        finding = self.finding
        return redact.printable(
            f"{finding.place}: {finding.level}: {finding.message}{which_sites(self.sites)} [{finding.code}]"
        )

    def as_json(self) -> Json:
        finding = self.finding
        return {
            "file": finding.place.source,
            "line": finding.place.line or None,
            "level": finding.level,
            "code": finding.code,
            "message": finding.message,
        } | ({"sites": self.sites} if self.sites else {})


class Report:
    """The findings of one command.

    With `is_strict`, warnings fail it too. Warnings and notes with an `ignored` code are dropped. Errors
    never are, as a bundle that was made in spite of one would lack an object or fail its install.
    """

    def __init__(self, is_strict: bool = False, ignored: Collection[Code] = ()) -> None:
        self._failing_levels = {Level.ERROR, Level.WARNING} if is_strict else {Level.ERROR}
        self._ignored = ignored
        self._shared: dict[Finding, Shared] = {}

    def __iter__(self) -> Iterator[Shared]:
        return iter(self._shared.values())

    def add(self, findings: Iterable[Finding], cluster: SiteCluster | None = None) -> None:
        """Record the findings of one cluster or, with none, of the whole input."""
        for finding in filter(self._is_shown, findings):
            shared = self._shared.setdefault(_whatever_the_site(finding, cluster), Shared(finding))
            if cluster and cluster.name not in shared.sites[-1:]:
                shared.sites.append(cluster.name)

    def add_and_refuse(self, findings: Sequence[Finding], cluster: SiteCluster | None = None) -> None:
        """Record the findings, and raise RefusedError if one of these fails the command."""
        self.add(findings, cluster)
        if self.any_fails(findings):
            self.refuse_if_failed()

    def any_fails(self, findings: Iterable[Finding]) -> bool:
        """Return True if one of the findings would fail the command."""
        return any(finding.level in self._failing_levels and self._is_shown(finding) for finding in findings)

    @property
    def has_failed(self) -> bool:
        return self.any_fails(shared.finding for shared in self)

    def refuse_if_failed(self) -> None:
        """Raise RefusedError if the command has failed. The caller prints the findings above it."""
        findings = [shared.finding for shared in self]
        errors = errors_in(findings)
        if errors:
            problem = f"there {'is an error' if errors == 1 else f'are {errors:,} errors'} above"
            if any(finding.code in self._ignored for finding in findings):
                problem += ", and --ignore leaves out only warnings and notes"
            raise RefusedError(problem)
        if self.has_failed:
            warnings = sum(finding.level is Level.WARNING for finding in findings)
            raise RefusedError(f"--strict refuses the {counted(warnings, 'warning')} above")

    def lines(self) -> list[str]:
        """Return a line for each finding. Errors come last, where a terminal or a CI log shows them."""
        by_level = sorted(self, key=lambda shared: -list(Level).index(shared.finding.level))
        return [shared.as_line() for shared in by_level]

    def _is_shown(self, finding: Finding) -> bool:
        return finding.level is Level.ERROR or finding.code not in self._ignored


def which_sites(sites: Sequence[str], most: int = 3) -> str:
    """Return the end of a line that counts the sites, and names the first few."""
    if not sites:
        return ""
    count = "site" if len(sites) == 1 else f"{len(sites):,} sites:"
    return f" ({count} {listing(list(sites), most)})"


def without_site_name(text: str, site: str) -> str:
    """Return the text with SITE for the site's name, so that it equals the same text about another site."""
    if not site or site not in text:
        return text
    return re.sub(rf"(?<![A-Za-z0-9]){re.escape(site)}(?![A-Za-z0-9])", "SITE", text)


@contextmanager
def with_progress(sites: Sequence[_T]) -> Iterator[Iterable[_T]]:
    """Give the sites to loop over. A terminal shows a count meanwhile, which is erased at the end."""
    if len(sites) < 2 or sys.stderr is None or not sys.stderr.isatty():
        yield sites
        return
    try:
        yield _counting(sites)
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def _counting(sites: Sequence[_T]) -> Iterator[_T]:
    for number, site in enumerate(sites, 1):
        print(f"{_CLEAR_LINE}site {number:,} of {len(sites):,}", end="", file=sys.stderr, flush=True)
        yield site


def _whatever_the_site(finding: Finding, cluster: SiteCluster | None) -> Finding:
    if cluster is None:
        return finding
    place = Place("") if finding.place == cluster.place else finding.place
    return replace(finding, place=place, message=without_site_name(finding.message, cluster.name))
