"""What a reply from the API server means. The status code alone misleads, so the cause decides."""

import re
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from ztp_apply.model.objects import Json, entries_at, text_at
from ztp_apply.model.outcome import Blocked, Cause, Outcome, Pace, Reason, State, failed, tentative

_NO_RESOURCE = "could not find the requested resource"

_ANY_ERROR = range(400, 600)
_DENIED_BY_WEBHOOK = r'^admission webhook "[^"]*" denied the request'
_FAILED_CALL = r'failed calling webhook "([^"]*)"'
_WHETHER_OR_NOT_IT_EXISTS = (Reason.NAMESPACE_TERMINATING, Reason.KIND_TERMINATING, Reason.UNKNOWN_FIELD)
_BY_STATUS = {
    0: Reason.SERVER_UNREACHABLE,
    401: Reason.UNAUTHORIZED,
    403: Reason.FORBIDDEN,
    404: Reason.KIND_NOT_SERVED,
    413: Reason.INVALID,
    429: Reason.THROTTLED,
}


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
        """The object is absent. Any other 404 says that of its whole kind instead."""
        says_so = self.status == 404 and self.body.get("reason") == "NotFound"
        return says_so and _NO_RESOURCE not in self.message

    @property
    def message(self) -> str:
        return text_at(self.body, "message") or self.text.strip() or f"HTTP {self.status}"

    @property
    def served_at(self) -> float:
        """By the server's clock, in whole seconds; 0 if it does not say."""
        try:
            return parsedate_to_datetime(self.date).timestamp()
        except ValueError:
            return 0


class _Rule(NamedTuple):
    statuses: range | tuple[int, ...]
    words: str
    reason: Reason


# For replies with a Status body. The first match wins.
_RULES = (
    # A webhook picks its own status code.
    _Rule(_ANY_ERROR, _DENIED_BY_WEBHOOK, Reason.ADMISSION_DENIED),
    _Rule(_ANY_ERROR, r"is forbidden: ValidatingAdmissionPolicy ", Reason.ADMISSION_DENIED),
    _Rule((500,), _FAILED_CALL, Reason.WEBHOOK_UNAVAILABLE),
    _Rule((500,), r"conversion webhook for .* (failed|returned)", Reason.WEBHOOK_UNAVAILABLE),
    _Rule((400, 422), r"strict decoding error", Reason.UNKNOWN_FIELD),
    _Rule((500,), r"should not be set|failed to create typed patch object", Reason.INVALID),
    _Rule((500,), r"request is too large|message larger than max", Reason.INVALID),
    _Rule((403, 405), r"definition is terminating", Reason.KIND_TERMINATING),
    _Rule((403,), r"exceeded quota|status unknown for quota", Reason.QUOTA_EXCEEDED),
    _Rule((403,), r"error looking up service account|no PriorityClass with name", Reason.DEPENDENCY_MISSING),
    _Rule((403,), r'User ".*" cannot |is attempting to grant RBAC', Reason.FORBIDDEN),
    _Rule((403,), r"", Reason.ADMISSION_DENIED),
    _Rule((404,), r'^namespaces ".*" not found', Reason.NAMESPACE_MISSING),
    _Rule((404,), _NO_RESOURCE, Reason.KIND_NOT_SERVED),
    _Rule((404,), r"", Reason.DEPENDENCY_MISSING),
    _Rule((409,), r"", Reason.CONFLICT),
    _Rule((400, 405, 413, 415, 422), r"", Reason.INVALID),
)


def reason_for(reply: Reply) -> Reason:
    if any(c.get("reason") == "NamespaceTerminating" for c in entries_at(reply.body, "details", "causes")):
        return Reason.NAMESPACE_TERMINATING
    if reply.status == 429 and is_restarting(reply.text):
        return Reason.SERVER_UNREACHABLE
    if reply.status == 429 and "conversion webhook for" in reply.message:  # why the kind's cache cannot start
        return Reason.WEBHOOK_UNAVAILABLE
    for rule in _RULES if reply.body else ():
        if reply.status in rule.statuses and re.search(rule.words, reply.message):
            return rule.reason
    return _BY_STATUS.get(reply.status, Reason.SERVER_ERROR)


def outcome_of(reply: Reply) -> Outcome:
    """Only a strict refusal is final: even an invalid manifest can pass once a CRD or a policy changes."""
    reason = reason_for(reply)
    if reason is Reason.UNKNOWN_FIELD:
        return failed(reason, reply.message)
    pace = Pace.REJECTED if reason is Reason.INVALID else Pace.BACKOFF
    return Outcome(State.WAITING, reason, reply.message, pace, retry_after=reply.retry_after)


def warnings_of(reply: Reply) -> list[Cause]:
    def reason(text: str) -> Reason:
        is_lost = text.startswith(("unknown field", "duplicate field"))
        return Reason.UNKNOWN_FIELD if is_lost else Reason.SERVER_WARNING

    return [Cause(reason(text), text) for text in reply.warnings]


def is_restarting(text_of_a_429: str) -> bool:
    """A single node's server answers 429 while it stops or starts, in other words than when it throttles."""
    return "apiserver" in text_of_a_429


def may_hide_existing(reply: Reply) -> bool:
    """Validation and admission come before the check for an existing object, so a GET follows these."""
    reason = reason_for(reply)
    return reason not in _WHETHER_OR_NOT_IT_EXISTS and (
        reply.status in (400, 403, 409, 422, 500)
        or reason in (Reason.ADMISSION_DENIED, Reason.DEPENDENCY_MISSING)
    )


def webhook_namespace(reply: Reply) -> str | None:
    """If a webhook has failed or refused the request: its Service's namespace, or "" if that is not told."""
    reason = reason_for(reply)
    if reason is Reason.ADMISSION_DENIED:
        return "" if re.search(_DENIED_BY_WEBHOOK, reply.message) else None
    found = re.search(r"https://[-a-z0-9]+\.([-a-z0-9]+)\.svc\b", reply.message)
    return (found[1] if found else "") if reason is Reason.WEBHOOK_UNAVAILABLE else None


def uncallable_webhook(reply: Reply) -> str:
    found = re.search(_FAILED_CALL, reply.message)
    return found[1] if found else ""


class Refused(Blocked):
    """A 403 or a 404. Unless it is one of the next two, it is not known to be final."""


class Denied(Refused):
    """The Job may not do that."""


class Absent(Refused):
    """There is no such object, or no such API."""


@dataclass(frozen=True, slots=True)
class Response:
    """A reply that is classified: found, absent, denied or unknown."""

    reply: Reply
    is_final: bool = False  # of a 403 or a 404

    @property
    def found(self) -> bool:
        return self.reply.ok

    @property
    def absent(self) -> bool:
        """The object, or its whole API: `reply.not_found` tells which."""
        return self.is_final and self.reply.status == 404

    @property
    def denied(self) -> bool:
        return self.is_final and self.reply.status == 403

    @property
    def unknown(self) -> bool:
        return not (self.found or self.absent or self.denied)

    @property
    def is_unconfirmed(self) -> bool:
        """A 403 or a 404 that is not known to be final yet."""
        return self.unknown and self.reply.status in (403, 404)

    @property
    def body(self) -> Json:
        """What was found. Any other answer is raised, so an error's body cannot pass for an object."""
        if not self.found:
            raise self.error()
        return self.reply.body

    @property
    def body_or_none(self) -> Json | None:
        """Likewise, but an absence is an answer."""
        return None if self.absent else self.body

    @property
    def items(self) -> list[Json]:
        return entries_at(self.body, "items")

    def error(self) -> Blocked:
        """What becomes of a manifest that cannot go on without a better answer."""
        if self.is_unconfirmed:
            message = f"asking again, as a server that has just started refuses wrongly: {self.reply.message}"
            return Refused(tentative(message))
        return (Denied if self.denied else Absent if self.absent else Blocked)(outcome_of(self.reply))
