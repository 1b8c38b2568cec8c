"""Findings as the desk commands print them. What many sites share is said once."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ztp_apply.model import redact
from ztp_apply.model.objects import Json, listing
from ztp_apply.payload.findings import Finding, Level, Place, RefusedError, errors_in
from ztp_apply.tools.hub.rules.clusters import Cluster


@dataclass
class Shared:
    finding: Finding  # as the first of the sites has it
    sites: list[str] = field(default_factory=list)

    def as_line(self) -> str:
        finding, count = self.finding, len(self.sites)
        which = "site" if count == 1 else f"{count:,} sites:"
        sites = f" ({which} {listing(self.sites, 3)})" if self.sites else ""
        return redact.printable(
            f"{finding.place}: {finding.level}: {finding.message}{sites} [{finding.code}]"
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
    def __init__(self) -> None:
        self._shared: dict[Finding, Shared] = {}

    def add(self, findings: Iterable[Finding], cluster: Cluster | None = None) -> None:
        for finding in findings:
            shared = self._shared.setdefault(_whatever_the_site(finding, cluster), Shared(finding))
            if cluster and cluster.name not in shared.sites[-1:]:
                shared.sites.append(cluster.name)

    def __iter__(self) -> Iterator[Shared]:
        return iter(self._shared.values())

    def lines(self) -> list[str]:
        """Errors come last, where a terminal or a CI log shows them."""
        by_level = sorted(self, key=lambda shared: -list(Level).index(shared.finding.level))
        return [shared.as_line() for shared in by_level]


def _whatever_the_site(finding: Finding, cluster: Cluster | None) -> Finding:
    if cluster is None:
        return finding
    place = Place("") if finding.place == cluster.place else finding.place
    message = finding.message
    if cluster.name in message:
        message = re.sub(rf"(?<![A-Za-z0-9]){cluster.name}(?![A-Za-z0-9])", "SITE", message)
    return replace(finding, place=place, message=message)


def refuse_errors(report: Report) -> None:
    """For findings that are printed above the refusal."""
    if errors := errors_in(shared.finding for shared in report):
        raise RefusedError(f"there {'is an error' if errors == 1 else f'are {errors:,} errors'} above")
