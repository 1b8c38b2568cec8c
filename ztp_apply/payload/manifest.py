"""A Manifest is one object of the payload, and a Payload is all of them, with what reading has found."""

import json
from dataclasses import dataclass, field, replace

from ztp_apply.model.objects import GroupKind, Json, group_kind, title
from ztp_apply.model.options import Management, OnMissing, Options, Wait
from ztp_apply.model.outcome import LOST_DATA, Cause, Outcome
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Finding, Place


@dataclass(frozen=True, slots=True)
class Manifest:
    place: Place
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    # The body is held as JSON, which takes a fraction of the memory of dicts, and which no thread can change
    # under another.
    encoded: bytes = field(default=b"{}", repr=False)
    options: Options = field(default_factory=Options)
    wave: int = 0
    defines: GroupKind | None = None  # A CRD defines this kind.
    # This is set when reading alone decides: the text is unreadable, or the object is to be skipped.
    verdict: Outcome | None = None
    # This is a differing copy in another namespace. It is a duplicate if the kind proves cluster-scoped.
    rival: Place | None = None
    # The status is kept only if it is awaited, and is never written.
    encoded_status: bytes = field(default=b"{}", repr=False)
    warnings: tuple[Cause, ...] = ()  # Reading the manifest gave these warnings.
    instructions: tuple[tuple[str, str], ...] = ()  # These ztp-apply/ annotations are never stored.
    row: int = 0  # This is its position in the payload, and so in the status map.

    @property
    def group_kind(self) -> GroupKind:
        return group_kind(self.api_version, self.kind)

    @property
    def title(self) -> str:
        """Return the manifest's name for messages, or its place if it has none."""
        if self.kind and self.name:
            return title(self.kind, self.namespace, self.name)
        if self.kind and self.options.on_missing is OnMissing.WAIT:
            return f"any {self.kind} in {self.namespace}" if self.namespace else f"any {self.kind}"
        return str(self.place)

    @property
    def is_awaited(self) -> bool:
        """Return True if the object is not done just by being there, and so can also stop being done."""
        options = self.options
        return options.wait is not Wait.NONE or bool(options.soak) or options.approves_upgrades

    @property
    def is_removal(self) -> bool:
        return self.options.management is Management.REMOVED

    @property
    def weight(self) -> int:
        """Return about how many bytes of memory one parsed copy of the manifest takes."""
        return 4 * len(self.encoded) + 80 * sum(map(self.encoded.count, b",:[{"))

    def warned(self, *warnings: Cause) -> "Manifest":
        """Return a copy with these warnings too, up to the limit for one object."""
        return replace(self, warnings=first_warnings([*self.warnings, *warnings], limits.OBJECT_WARNINGS))

    def can_apply_with(self, other: "Manifest") -> bool:
        """Return False if the version ranges of the two manifests rule out any cluster that gets both."""
        mine = self.options.versions
        theirs = other.options.versions
        return mine is None or theirs is None or mine.overlaps(theirs)

    def body(self) -> Json:
        """Return a newly parsed body, which the caller may change."""
        body: Json = json.loads(self.encoded)
        return body

    def declared_status(self) -> Json:
        status: Json = json.loads(self.encoded_status)
        return status


@dataclass(frozen=True)
class Payload:
    manifests: list[Manifest]
    findings: list[Finding]
    digest: str
    definitions: dict[GroupKind, Manifest]  # These are the payload's own CRDs, by the kind that each defines.
    warnings: tuple[Cause, ...] = ()  # These warnings are about no single object.


def first_warnings(warnings: list[Cause], most: int) -> tuple[Cause, ...]:
    """Return at most `most` warnings. Those about lost data come first, as a strict run fails on them."""
    return tuple(sorted(warnings, key=lambda warning: warning.reason not in LOST_DATA)[:most])
