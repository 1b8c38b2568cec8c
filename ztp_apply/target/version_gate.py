"""Skips an object that is meant for other cluster versions."""

from ztp_apply.kube import paths
from ztp_apply.kube.rules.replies import classify
from ztp_apply.model.objects import text_at
from ztp_apply.model.outcome import Outcome, Reason, skipped, waiting
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context


def outside_version_range(context: Context, manifest: Manifest) -> Outcome | None:
    wanted = manifest.options.versions
    if wanted is None:
        return None
    version = context.once("cluster version", lambda: _cluster_version(context))
    if isinstance(version, Outcome):
        return version
    if wanted.holds(version):
        return None
    message = f"the cluster's version, {'.'.join(map(str, version))}, is outside {wanted.text}"
    return skipped(Reason.OUTSIDE_VERSION_RANGE, message)


def _cluster_version(context: Context) -> Version | Outcome:
    client = context.cluster.client
    reply = client.get(paths.CLUSTER_VERSIONS.path(name="version"))
    if reply.ok:
        # Falling back to Kubernetes' 1.x here would skip every object meant for OpenShift's 4.x.
        topic = paths.CLUSTER_VERSIONS.topic(name="version")
        unknown = waiting(Reason.VERSION_UNKNOWN, "ClusterVersion has no status.desired.version yet", topic)
        return parse_version(text_at(reply.body, "status", "desired", "version")) or unknown
    if reply.status == 403 and context.cluster.link.settled:
        # RBAC answers before the server says whether there is such a resource at all.
        group = client.get(paths.group_version(paths.CLUSTER_VERSIONS.api_version))
        reply = group if group.status == 404 else reply
    if reply.status != 404:
        return classify(reply)
    if not context.cluster.link.settled:
        return waiting(Reason.VERSION_UNKNOWN, "the API server has only just come back")
    reply = client.get("/version")
    unknown = (
        waiting(Reason.VERSION_UNKNOWN, "the server does not tell its version")
        if reply.ok
        else classify(reply)
    )
    return parse_version(text_at(reply.body, "gitVersion")) or unknown
