"""What a reply from the API server means. The status code alone misleads, so the cause decides."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ztp_apply.model.objects import Json, entries_at, text_at
from ztp_apply.model.outcome import Outcome, Pace, Reason, State


@dataclass(frozen=True, slots=True)
class Reply:
    status: int  # 0: no complete reply arrived, and a write may or may not have happened
    body: Json = field(default_factory=dict)  # empty unless it was a JSON object
    text: str = ""  # the body when it was not JSON, or what went wrong in transport
    warnings: tuple[str, ...] = ()
    retry_after: float = 0
    date: str = ""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def not_found(self) -> bool:
        """The object is absent. A 404 in plain text says that of its whole kind instead."""
        return self.status == 404 and self.body.get("reason") == "NotFound"

    @property
    def message(self) -> str:
        return text_at(self.body, "message") or self.text.strip() or f"HTTP {self.status}"


class _Rule(NamedTuple):
    statuses: range | tuple[int, ...]
    words: str
    reason: Reason


_ANY_ERROR = range(400, 600)
_FAILED_CALL = r'failed calling webhook "([^"]*)"'
_IMMUTABLE = re.compile(
    r"immutable|may not change|cannot change|updates to .* are forbidden|may not be updated"
)

# For replies with a Status body. The first match wins.
_RULES = (
    # A webhook picks its own status code.
    _Rule(_ANY_ERROR, r'^admission webhook "[^"]*" denied the request', Reason.ADMISSION_DENIED),
    _Rule(_ANY_ERROR, r"is forbidden: ValidatingAdmissionPolicy ", Reason.ADMISSION_DENIED),
    _Rule((500,), _FAILED_CALL, Reason.WEBHOOK_UNAVAILABLE),
    _Rule((500,), r"should not be set|failed to create typed patch object", Reason.INVALID),
    _Rule((500,), r"request is too large|message larger than max", Reason.INVALID),
    _Rule((403, 405), r"definition is terminating", Reason.KIND_TERMINATING),
    _Rule((403,), r"exceeded quota|status unknown for quota", Reason.QUOTA_EXCEEDED),
    _Rule((403,), r"error looking up service account|no PriorityClass with name", Reason.DEPENDENCY_MISSING),
    _Rule((403,), r'User ".*" cannot |is attempting to grant RBAC', Reason.FORBIDDEN),
    _Rule((403,), r"", Reason.ADMISSION_DENIED),
    _Rule((404,), r'^namespaces ".*" not found', Reason.NAMESPACE_MISSING),
    _Rule((404,), r"could not find the requested resource", Reason.KIND_NOT_SERVED),
    _Rule((404,), r"", Reason.DEPENDENCY_MISSING),
    _Rule((409,), r"", Reason.CONFLICT),
    _Rule((400, 405, 413, 415, 422), r"", Reason.INVALID),
)
_BY_STATUS = {
    0: Reason.SERVER_UNREACHABLE,
    401: Reason.UNAUTHORIZED,
    403: Reason.FORBIDDEN,
    404: Reason.KIND_NOT_SERVED,
    413: Reason.INVALID,
    429: Reason.THROTTLED,
}


def reason_for(reply: Reply) -> Reason:
    if any(c.get("reason") == "NamespaceTerminating" for c in entries_at(reply.body, "details", "causes")):
        return Reason.NAMESPACE_TERMINATING
    for rule in _RULES if reply.body else ():
        if reply.status in rule.statuses and re.search(rule.words, reply.message):
            return rule.reason
    return _BY_STATUS.get(reply.status, Reason.SERVER_ERROR)


def classify(reply: Reply) -> Outcome:
    """No reply is final by itself: even an invalid manifest can pass once a CRD or a policy changes."""
    reason = reason_for(reply)
    pace = Pace.REJECTED if reason is Reason.INVALID else Pace.BACKOFF
    return Outcome(State.WAITING, reason, reply.message, pace, retry_after=reply.retry_after)


def may_hide_existing(reply: Reply) -> bool:
    """Validation and admission come before the check for an existing object, so look after these."""
    doomed = (
        Reason.NAMESPACE_TERMINATING,
        Reason.KIND_TERMINATING,
    )  # whatever exists there is on its way out
    reason = reason_for(reply)
    return reason not in doomed and (
        reply.status in (400, 403, 409, 422, 500)
        or reason in (Reason.ADMISSION_DENIED, Reason.DEPENDENCY_MISSING)
    )


def is_about_immutable_field(reply: Reply) -> bool:
    return reason_for(reply) is Reason.INVALID and bool(_IMMUTABLE.search(reply.message))


def uncallable_webhook(reply: Reply) -> str:
    found = re.search(_FAILED_CALL, reply.message)
    return found[1] if found else ""
