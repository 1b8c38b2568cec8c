"""Skips an object that is meant for other cluster versions."""

from ztp_apply.kube import paths
from ztp_apply.kube.discovery import Unserved
from ztp_apply.model.objects import text_at
from ztp_apply.model.outcome import Outcome, Reason, skipped, waiting
from ztp_apply.model.versions import Version, parse_version
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context, not_served


def outside_version_range(context: Context, manifest: Manifest) -> Outcome | None:
    wanted = manifest.options.versions
    if wanted is None:
        return None
    # The first answer stands for the whole run, or an upgrade could give it two variants of one object.
    known = context.shared("cluster version", list[Version])
    if not known:
        answer = context.once("ask for the cluster version", lambda: _cluster_version(context))
        if isinstance(answer, Outcome):
            return answer
        known.append(answer)
    version = known[0]
    if wanted.holds(version):
        return None
    message = f"the cluster's version, {'.'.join(map(str, version))}, is outside {wanted.text}"
    return skipped(Reason.OUTSIDE_VERSION_RANGE, message)


def _cluster_version(context: Context) -> Version | Outcome:
    """Falling back to Kubernetes' 1.x on OpenShift would skip every object meant for its 4.x."""
    resource = context.cluster.discovery.peek(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion")
    if isinstance(resource, Unserved):
        if resource.error:
            return not_served(paths.CLUSTER_VERSIONS.api_version, "ClusterVersion", resource)
        return _kubernetes_version(context)
    look = context.client.look(resource.path(name="version"))
    if not (look.found or look.absent):
        return look.wait()
    version = parse_version(text_at(look.body, "status", "desired", "version")) if look.found else None
    message = "ClusterVersion has no status.desired.version yet"
    return version or waiting(Reason.VERSION_UNKNOWN, message, resource.topic(name="version"))


def _kubernetes_version(context: Context) -> Version | Outcome:
    look = context.client.look("/version")
    if not look.found:
        return look.wait()
    version = parse_version(text_at(look.body, "gitVersion"))
    return version or waiting(Reason.VERSION_UNKNOWN, "the server does not tell its version")
