"""ZTP_REVOKE_BINDING: after success the Job gives up its rights, so that no idle cluster-admin stays.

The Job cannot write the status once the binding is gone. So the order is: write Succeeded, delete the
binding, and if that fails add a warning. If the warning cannot be written either, the pod exits 1, and its
retry revokes the binding. If the pod dies just after the delete, the retry has no rights, and ends at once.
"""

from ztp_apply.kube import paths
from ztp_apply.kube.client import INVALID, METADATA, Client, insist
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Response
from ztp_apply.loop import Loop
from ztp_apply.model.objects import Json, entries_at, resource_version_of, text_at, uid_of
from ztp_apply.model.outcome import Cause, Reason, State
from ztp_apply.report.reporter import Reporter
from ztp_apply.settings import Settings
from ztp_apply.status import StatusMap, Verdict

_BINDINGS = Resource("rbac.authorization.k8s.io/v1", "clusterrolebindings", namespaced=False)
_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews", namespaced=False)
_PATIENCE = 30
_PATIENCE_AFTER_SIGNAL = 1
_DENIALS = 3  # A second apart. A binding that the installer has only just created works by then.


def give_up_rights(name: str, client: Client, loop: Loop, reporter: Reporter, verdict: Verdict) -> bool:
    """Delete the binding. Return True if it is gone, or if the status says that it is not."""
    obstacle = loop.try_within(_PATIENCE, _PATIENCE_AFTER_SIGNAL, lambda: _revoke(client, name))
    if obstacle == "":
        reporter.note(f"revoked ClusterRoleBinding {name}")
        return True
    message = f"ClusterRoleBinding {name} was not revoked: {obstacle or 'the server did not answer in time'}"
    if reporter.warn_afterwards(verdict, Cause(Reason.BINDING_NOT_REVOKED, message)):
        return True
    reporter.fail_afterwards(Cause(Reason.BINDING_NOT_REVOKED, f"{message}; and the status does not say so"))
    return False


def stop_if_revoked(
    settings: Settings, client: Client, loop: Loop, status: StatusMap, denials: int = 0
) -> None:
    """Check every second whether the Job has lost all its rights, and end the run if it has."""

    def is_locked_out() -> bool:
        own_objects = (
            _BINDINGS.path(name=settings.revoke_binding or ""),
            paths.CONFIG_MAPS.path(settings.configmap_namespace, settings.configmap_name),
        )
        responses = [client.get(path, accept=METADATA, timeout=5) for path in own_objects]
        return all(response.denied for response in responses)

    def count(is_denied: bool) -> None:
        if is_denied and denials + 1 >= _DENIALS:
            message = (
                f"the Job has no rights: if an earlier try has revoked ClusterRoleBinding "
                f"{settings.revoke_binding}, the status has its result; to run again, create that binding"
            )
            loop.stop(Reason.FORBIDDEN, message)
        loop.after(
            1, lambda: stop_if_revoked(settings, client, loop, status, denials + 1 if is_denied else 0)
        )

    if any(row.state.succeeded and row.state is not State.SKIPPED for row in status.rows):
        return  # It has had rights, so this is no retry after a revocation.
    reasons = {cause.reason for cause in (status.obstacle, *status.rows) if cause}
    if reasons & {Reason.FORBIDDEN, Reason.CLUSTER_VERSION_UNREADABLE}:
        loop.spawn(is_locked_out, count)
    else:
        count(is_denied=False)


def _revoke(client: Client, name: str) -> str:
    """Delete the binding if it is the Job's alone. Return why it stays, or nothing if it has gone."""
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
