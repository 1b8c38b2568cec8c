"""Objects that a controller deletes when another is missing: a token Secret, and whatever declares an owner.

Both name the other by UID too. In an export that is another cluster's, so the live one takes its place.
"""

from ztp_apply.attempt.owner import Referent, live_uid
from ztp_apply.model.objects import (
    ACCOUNT_NAME,
    ACCOUNT_UID,
    SECRET,
    TOKEN_TYPE,
    entries_at,
    mapping_at,
    text_at,
)
from ztp_apply.model.outcome import Outcome, Reason
from ztp_apply.target.target import Target


def bind_to_prerequisites(target: Target) -> Outcome | None:
    """Points `target.declared` at the live objects, or gives the wait for one of them."""
    return _bind_owners(target) or _bind_service_account(target)


def _bind_owners(target: Target) -> Outcome | None:
    for reference in entries_at(target.declared, "metadata", "ownerReferences"):
        if owner := Referent.of(reference, target.namespace):  # the server refuses a malformed one
            uid = live_uid(target, owner, "owner", Reason.OWNER_MISSING)
            if isinstance(uid, str):
                reference["uid"] = uid
            elif obstacle := _unless_unreadable(target, owner, uid):
                return obstacle
    return None


def _bind_service_account(target: Target) -> Outcome | None:
    if target.manifest.group_kind != SECRET or target.declared.get("type") != TOKEN_TYPE:
        return None
    annotations = mapping_at(target.declared, "metadata", "annotations")
    if not (name := text_at(annotations, ACCOUNT_NAME)):
        return None
    account = Referent("v1", "ServiceAccount", target.namespace, name)
    uid = live_uid(target, account, "account", Reason.DEPENDENCY_MISSING)
    if isinstance(uid, Outcome):
        return _unless_unreadable(target, account, uid)
    if annotations.get(ACCOUNT_UID):
        annotations[ACCOUNT_UID] = uid
    return None


def _unless_unreadable(target: Target, other: Referent, wait: Outcome) -> Outcome | None:
    """A narrow role need not cover the other object. The reference then goes out as it is declared."""
    if wait.reason is not Reason.FORBIDDEN:
        return wait
    message = f"the Job may not read {other.kind} {other.name}, without which it would be collected"
    target.warn(Reason.NOT_COMPARED, message)
    return None
