"""Works out what a reply from the API server means.

The status code alone misleads: a 403 can come from RBAC, a quota, a webhook or a namespace that is being
deleted, and each calls for another kind of wait. So `reason_for` goes by the server's message too.
A Response adds whether a 403 or a 404 can be believed yet, which the client decides.
"""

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
# A create that is refused for these reasons says all there is to know, whether or not the object exists.
_WHETHER_OR_NOT_IT_EXISTS = (Reason.NAMESPACE_TERMINATING, Reason.KIND_TERMINATING, Reason.UNKNOWN_FIELD)
_REASON_BY_STATUS = {
    0: Reason.SERVER_UNREACHABLE,
    401: Reason.UNAUTHORIZED,
    403: Reason.FORBIDDEN,
    404: Reason.KIND_NOT_SERVED,
    413: Reason.INVALID,
    429: Reason.THROTTLED,
}


@dataclass(frozen=True, slots=True)
class Reply:
    """What came back for one request."""

    status: int  # It is 0 if no complete reply arrived. A write may then have happened, or not.
    body: Json = field(default_factory=dict)  # It is empty unless the body was a Kubernetes object.
    text: str = ""  # This is any other body, or what went wrong in transport.
    warnings: tuple[str, ...] = ()
    retry_after: float = 0
    date: str = ""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def not_found(self) -> bool:
        """True if the object is absent. Any other 404 says that its whole kind is not served."""
        says_so = self.status == 404 and self.body.get("reason") == "NotFound"
        return says_so and _NO_RESOURCE not in self.message

    @property
    def message(self) -> str:
        return text_at(self.body, "message") or self.text.strip() or f"HTTP {self.status}"

    @property
    def served_at(self) -> float:
        """The time of the reply by the server's clock, in whole seconds, or 0 if it does not say."""
        try:
            return parsedate_to_datetime(self.date).timestamp()
        except ValueError:
            return 0


class _Pattern(NamedTuple):
    statuses: range | tuple[int, ...]
    message: str  # This is a regular expression.
    reason: Reason


# These apply to replies with a Status body. The first match wins.
_PATTERNS = (
    # A webhook picks its own status code.
    _Pattern(_ANY_ERROR, _DENIED_BY_WEBHOOK, Reason.ADMISSION_DENIED),
    _Pattern(_ANY_ERROR, r"is forbidden: ValidatingAdmissionPolicy ", Reason.ADMISSION_DENIED),
    _Pattern((500,), _FAILED_CALL, Reason.WEBHOOK_UNAVAILABLE),
    _Pattern((500,), r"conversion webhook for .* (failed|returned)", Reason.WEBHOOK_UNAVAILABLE),
    _Pattern((400, 422), r"strict decoding error", Reason.UNKNOWN_FIELD),
    _Pattern((500,), r"should not be set|failed to create typed patch object", Reason.INVALID),
    _Pattern((500,), r"request is too large|message larger than max", Reason.INVALID),
    _Pattern((403, 405), r"definition is terminating", Reason.KIND_TERMINATING),
    _Pattern((403,), r"exceeded quota|status unknown for quota", Reason.QUOTA_EXCEEDED),
    _Pattern(
        (403,), r"error looking up service account|no PriorityClass with name", Reason.DEPENDENCY_MISSING
    ),
    _Pattern((403,), r'User ".*" cannot |is attempting to grant RBAC', Reason.FORBIDDEN),
    _Pattern((403,), r"", Reason.ADMISSION_DENIED),
    _Pattern((404,), r'^namespaces ".*" not found', Reason.NAMESPACE_MISSING),
    _Pattern((404,), _NO_RESOURCE, Reason.KIND_NOT_SERVED),
    _Pattern((404,), r"", Reason.DEPENDENCY_MISSING),
    _Pattern((409,), r"", Reason.CONFLICT),
    _Pattern((400, 405, 413, 415, 422), r"", Reason.INVALID),
)


def reason_for(reply: Reply) -> Reason:
    """Return the reason code for a reply that is not a success."""
    causes = entries_at(reply.body, "details", "causes")
    if any(cause.get("reason") == "NamespaceTerminating" for cause in causes):
        return Reason.NAMESPACE_TERMINATING
    if reply.status == 429 and is_restarting(reply.text):
        return Reason.SERVER_UNREACHABLE
    if reply.status == 429 and "conversion webhook for" in reply.message:
        return Reason.WEBHOOK_UNAVAILABLE  # The server's cache for the kind cannot start without it.
    if reply.body:
        for pattern in _PATTERNS:
            if reply.status in pattern.statuses and re.search(pattern.message, reply.message):
                return pattern.reason
    return _REASON_BY_STATUS.get(reply.status, Reason.SERVER_ERROR)


def outcome_of(reply: Reply) -> Outcome:
    """Return the outcome of an attempt whose request was refused.

    Only an unknown field fails at once: even an invalid manifest can pass once a CRD or a policy changes.
    """
    reason = reason_for(reply)
    if reason is Reason.UNKNOWN_FIELD:
        return failed(reason, reply.message)
    pace = Pace.REJECTED if reason is Reason.INVALID else Pace.BACKOFF
    return Outcome(State.WAITING, reason, reply.message, pace, retry_after=reply.retry_after)


def warnings_of(reply: Reply) -> list[Cause]:
    """Return the server's warnings, with a reason of their own for those that mean a field was lost."""

    def reason(text: str) -> Reason:
        is_lost = text.startswith(("unknown field", "duplicate field"))
        return Reason.UNKNOWN_FIELD if is_lost else Reason.SERVER_WARNING

    return [Cause(reason(text), text) for text in reply.warnings]


def is_restarting(text_of_a_429: str) -> bool:
    """Return True for the 429 of a server that stops or starts. One that throttles uses other words."""
    return "apiserver" in text_of_a_429


def may_hide_existing(reply: Reply) -> bool:
    """Return True if a create was refused in a way that leaves open whether the object exists.

    The server validates and admits an object before it checks for an existing one, so a GET must follow.
    """
    reason = reason_for(reply)
    return reason not in _WHETHER_OR_NOT_IT_EXISTS and (
        reply.status in (400, 403, 409, 422, 500)
        or reason in (Reason.ADMISSION_DENIED, Reason.DEPENDENCY_MISSING)
    )


def webhook_namespace(reply: Reply) -> str | None:
    """Return the namespace of the Service of a webhook that failed or denied the request.

    The result is empty if the reply does not name the Service, and None if no webhook was in the way.
    """
    reason = reason_for(reply)
    if reason is Reason.ADMISSION_DENIED:
        return "" if re.search(_DENIED_BY_WEBHOOK, reply.message) else None
    if reason is not Reason.WEBHOOK_UNAVAILABLE:
        return None
    service_url = re.search(r"https://[-a-z0-9]+\.([-a-z0-9]+)\.svc\b", reply.message)
    return service_url[1] if service_url else ""


def uncallable_webhook(reply: Reply) -> str:
    """Return the name of the admission webhook that the server could not call, if the reply has one."""
    found = re.search(_FAILED_CALL, reply.message)
    return found[1] if found else ""


class Refused(Blocked):
    """The server answered 403 or 404. Unless this is Denied or Absent, it is not known to be final."""


class Denied(Refused):
    """The Job may not do that."""


class Absent(Refused):
    """There is no such object, or no such API."""


@dataclass(frozen=True, slots=True)
class Response:
    """A reply, classified as exactly one of found, absent, denied and unknown."""

    reply: Reply
    is_final: bool = False  # A 403 or a 404 can be believed.

    @property
    def found(self) -> bool:
        return self.reply.ok

    @property
    def absent(self) -> bool:
        """True if the object or its whole API does not exist. `reply.not_found` tells which."""
        return self.is_final and self.reply.status == 404

    @property
    def denied(self) -> bool:
        return self.is_final and self.reply.status == 403

    @property
    def unknown(self) -> bool:
        return not (self.found or self.absent or self.denied)

    @property
    def is_unconfirmed(self) -> bool:
        """True for a 403 or a 404 that is not known to be final yet."""
        return self.unknown and self.reply.status in (403, 404)

    @property
    def body(self) -> Json:
        """The object that was found. Any other answer raises Blocked, so no error passes for an object."""
        if not self.found:
            raise self.error()
        return self.reply.body

    @property
    def body_or_none(self) -> Json | None:
        """The object that was found, or None if it is absent. Any other answer raises Blocked."""
        return None if self.absent else self.body

    @property
    def items(self) -> list[Json]:
        return entries_at(self.body, "items")

    def error(self) -> Blocked:
        """Return the exception that ends an attempt which cannot go on without a better answer."""
        if self.is_unconfirmed:
            message = f"asking again, as a server that has just started refuses wrongly: {self.reply.message}"
            return Refused(tentative(message))
        outcome = outcome_of(self.reply)
        if self.denied:
            return Denied(outcome)
        if self.absent:
            return Absent(outcome)
        return Blocked(outcome)
