"""Tells which manifests would disable the Job that applies them, or make it wait for itself."""

from ztp_apply.model import objects
from ztp_apply.model.objects import GroupKind, Json, dig, entries_at
from ztp_apply.model.options import Management
from ztp_apply.payload.manifest import Manifest
from ztp_apply.settings import Settings
from ztp_apply.tools.formats.frame import Frame
from ztp_apply.tools.shipping.demands import ObjectChange, ObjectName, comparable

_CLUSTER_ADMIN = ObjectName(GroupKind("rbac.authorization.k8s.io", "ClusterRole"), "", "cluster-admin")
_POD_SCC = ObjectName(GroupKind("security.openshift.io", "SecurityContextConstraints"), "", "restricted-v2")
_NETWORK_POLICY = GroupKind("networking.k8s.io", "NetworkPolicy")
# In the Job's namespace, one of these can refuse a retry's pod or cut it off from the API server.
_RESTRICTIONS = frozenset(
    {GroupKind("", "LimitRange"), GroupKind("", "ResourceQuota"), GroupKind("k8s.ovn.org", "EgressFirewall")}
)


class OwnObjects:
    """The objects that a bundle's Job runs on, and those that it reads and writes for itself."""

    def __init__(self, frame: Frame, settings: Settings) -> None:
        self._namespace = settings.configmap_namespace
        self._default_namespace = settings.namespace or ""
        # A manifest may repeat one of these, as long as it changes nothing.
        self._rights = {
            ObjectName.of_object(obj): obj for obj in (frame.namespace, frame.account, frame.binding)
        }
        self._working_objects = {
            ObjectName.of_object(frame.job),
            ObjectName(objects.CONFIG_MAP, self._namespace, settings.configmap_name),
            ObjectName(objects.SECRET, self._namespace, settings.configmap_name),
        }
        if settings.status_configmap:
            self._working_objects.add(
                ObjectName(objects.CONFIG_MAP, self._namespace, settings.status_configmap)
            )

    def harm_from(self, manifest: Manifest) -> str:
        """Return how applying the manifest would harm the Job, or "" if it would not."""
        chosen = manifest.options
        if chosen.management is Management.UNMANAGED:
            return ""
        name = ObjectName.of(
            manifest.group_kind, manifest.namespace or self._default_namespace, manifest.name
        )
        if name in self._working_objects or (name.kind == objects.JOB and self._awaits_any_here(name)):
            return "it is the Job itself, its payload or its status, which the Job cannot change or wait for"
        if chosen.deletes:
            is_needed = name in self._rights or name in (_CLUSTER_ADMIN, _POD_SCC)
            return "the Job cannot run without it" if is_needed else ""
        if name in self._rights and _changes(manifest, self._rights[name]):
            return "the Job runs on it, and might not survive the change"
        if name.namespace == self._namespace and _restricts_pods(manifest):
            return "it could stop the Job's own pod, which runs in that namespace"
        return ""

    def _awaits_any_here(self, name: ObjectName) -> bool:
        return not name.name and name.namespace == self._namespace


def _changes(manifest: Manifest, own: Json) -> bool:
    """Return True if the manifest would leave the bundle's own object different in any way."""
    before = comparable(own)
    return ObjectChange.by_the_job(manifest).applied_to(before) != before


def _restricts_pods(manifest: Manifest) -> bool:
    if manifest.group_kind == _NETWORK_POLICY:
        body = manifest.body()
        types = dig(body, "spec", "policyTypes")
        return (isinstance(types, list) and "Egress" in types) or bool(entries_at(body, "spec", "egress"))
    return manifest.group_kind in _RESTRICTIONS
