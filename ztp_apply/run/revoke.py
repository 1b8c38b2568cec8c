"""ZTP_REVOKE_BINDING: after success the Job gives up its rights, so that no idle cluster-admin stays."""

from ztp_apply.kube.client import INVALID, Client, insist
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Response
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, entries_at, resource_version_of, text_at, uid_of
from ztp_apply.model.outcome import Cause, Reason

_BINDINGS = Resource("rbac.authorization.k8s.io/v1", "clusterrolebindings", namespaced=False)
_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews", namespaced=False)
_PATIENCE = 30
_PATIENCE_AFTER_SIGNAL = 1


def revoke_binding(client: Client, loop: Loop, name: str) -> Cause | None:
    """A warning if the binding is still there, or may be."""
    obstacle = loop.try_within(_PATIENCE, _PATIENCE_AFTER_SIGNAL, lambda: _revoke(client, name))
    if obstacle == "":
        return None
    message = f"ClusterRoleBinding {name} was not revoked: {obstacle or 'the server did not answer in time'}"
    return Cause(Reason.BINDING_NOT_REVOKED, message)


def _revoke(client: Client, name: str) -> str:
    """Why the binding stays; empty if it has gone."""
    path = _BINDINGS.path(name=name)
    binding = insist(lambda: client.get(path))
    if not binding.found:
        why = "it does not exist, so the Job's rights come from another"
        return why if binding.absent else binding.reply.message
    review = {"apiVersion": _REVIEWS.api_version, "kind": "SelfSubjectReview"}
    identity = insist(lambda: client.write(writes.create(_REVIEWS.collection, review)))
    if not identity.found:
        return f"cannot tell whose it is: {identity.reply.message}"
    user = text_at(identity.body, "status", "userInfo", "username")
    if set(map(_user_name, entries_at(binding.body, "subjects"))) != {user}:
        return f"the Job's own account, {user}, is not its only subject"

    replies = []

    def delete() -> Response:
        write = writes.delete(path, uid_of(binding.body))
        write.body["preconditions"]["resourceVersion"] = resource_version_of(binding.body)
        replies.append((answer := client.write(write)).reply)
        return answer

    result = insist(delete, final=(*INVALID, 409))
    # A delete that went through unheard has taken the right to repeat it.
    took_the_right = result.denied and any(reply.status == 0 for reply in replies)
    return "" if result.found or result.absent or took_the_right else result.reply.message


def _user_name(subject: Json) -> str:
    if subject.get("kind") == "ServiceAccount":
        return f"system:serviceaccount:{subject.get('namespace')}:{subject.get('name')}"
    return text_at(subject, "name") if subject.get("kind") == "User" else ""
