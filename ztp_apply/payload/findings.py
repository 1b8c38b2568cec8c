"""Something wrong or doubtful in a payload, and where it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ztp_apply.model.objects import FieldPath
from ztp_apply.model.outcome import Cause, Reason


class Place(NamedTuple):
    source: str  # a file, or a key of the ConfigMap
    line: int = 0  # 0 where there is none

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"  # never fails, even when strict


class Code(StrEnum):
    """Pipelines pass these to --ignore: never rename one. Each is in docs/check.md."""

    UNREADABLE = "Unreadable"
    PAYLOAD_REFUSED = "PayloadRefused"
    EMPTY_PAYLOAD = "EmptyPayload"
    EMPTY_FILE = "EmptyFile"
    SKIPPED_FILE = "SkippedFile"
    NOT_RENDERED = "NotRendered"
    ENCRYPTED = "Encrypted"
    NOT_UTF8 = "NotUTF8"
    REPEATED_KEY = "RepeatedKey"
    DUPLICATE = "Duplicate"
    IDENTICAL_COPY = "IdenticalCopy"
    STATUS_ONLY = "StatusOnly"
    BAD_ANNOTATION = "BadAnnotation"
    UNKNOWN_ANNOTATION = "UnknownAnnotation"
    UNFILLED_TEMPLATE = "UnfilledTemplate"
    PLACEHOLDER = "Placeholder"
    FOREIGN_INSTRUCTION = "ForeignInstruction"
    REMOVED_API = "RemovedAPI"
    INVALID_NAME = "InvalidName"
    INVALID_LABEL = "InvalidLabel"
    INVALID_DATA = "InvalidData"
    TOO_LARGE = "TooLarge"
    MISSING_FIELD = "MissingField"
    UNKNOWN_FIELD = "UnknownField"
    INVALID_VALUE = "InvalidValue"
    VERSION_NOT_SERVED = "VersionNotServed"
    SCHEMAS_UNAVAILABLE = "SchemasUnavailable"
    NAMESPACE_REQUIRED = "NamespaceRequired"
    MANUAL_APPROVAL = "ManualApproval"
    PIN_UPGRADED = "PinUpgraded"
    OPERATOR_GROUP_MISSING = "OperatorGroupMissing"
    OPERATOR_GROUP_AMBIGUOUS = "OperatorGroupAmbiguous"
    NAMESPACE_MISSING = "NamespaceMissing"
    KIND_NOT_SERVED = "KindNotServed"
    CATALOG_MISSING = "CatalogMissing"
    CAPABILITY_DISABLED = "CapabilityDisabled"
    UNKNOWN_KIND = "UnknownKind"
    NO_SCHEMA = "NoSchema"
    WAVE_ORDER = "WaveOrder"
    POLICY_SKIPPED = "PolicySkipped"
    POLICY_MALFORMED = "PolicyMalformed"
    POLICY_TEMPLATE = "PolicyTemplate"
    POLICY_ENCRYPTED = "PolicyEncrypted"
    POLICY_UNSUPPORTED = "PolicyUnsupported"
    POLICY_SELECTOR = "PolicySelector"
    POLICY_CONFLICT = "PolicyConflict"
    POLICY_NOT_HONOURED = "PolicyNotHonoured"
    HUB_OBJECT = "HubObject"
    PLACEMENT_IGNORED = "PlacementIgnored"
    PLACEMENT_UNDECIDED = "PlacementUndecided"
    NOT_PLACED = "NotPlaced"
    TEMPLATE_VALUE_MISSING = "TemplateValueMissing"
    BAD_CLUSTER = "BadCluster"
    NOT_REFERENCED = "NotReferenced"
    OWN_OUTPUT = "OwnOutput"
    NODE_CONFIGURATION = "NodeConfiguration"
    SECRET_IN_BUNDLE = "SecretInBundle"
    IMAGE_BY_TAG = "ImageByTag"
    EXCLUDED = "Excluded"
    LEFT_TO_ACM = "LeftToACM"
    IMAGE_ARCHITECTURE = "ImageArchitecture"
    NEVER_DELETED = "NeverDeleted"
    POLICY_DEPENDENCY = "PolicyDependency"
    POLICY_MISSING = "PolicyMissing"
    POLICY_UNPLACED = "PolicyUnplaced"
    REFUSED_BY_HUB = "RefusedByHub"
    TEMPLATE_VALUE_CUT = "TemplateValueCut"
    POLICY_RACE = "PolicyRace"


_REASONS = {
    Code.REPEATED_KEY: Reason.UNKNOWN_FIELD,
    Code.EMPTY_FILE: Reason.EMPTY_FILE,
}


@dataclass(frozen=True, slots=True)
class Finding:
    place: Place
    level: Level
    message: str
    code: Code = Code.UNREADABLE

    def as_warning(self) -> Cause:
        """As the status shows it."""
        return Cause(_REASONS.get(self.code, Reason.PAYLOAD_WARNING), f"{self.place}: {self.message}")


class Remark(NamedTuple):
    """A finding about a field of one object, before its line is looked up."""

    path: FieldPath
    level: Level
    message: str
    code: Code
    line: int = 0  # within the document's text, where the path cannot tell it


class UnreadableError(Exception):
    """A document cannot be parsed. The message never quotes a value."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


def errors_in(findings: Iterable[Finding]) -> int:
    return sum(finding.level is Level.ERROR for finding in findings)


class RefusedError(Exception):
    """Each argument is one problem, with its way out."""
