"""Tells which objects someone else makes.

ACM creates any named object that is absent, but it runs after the install, when the platform and the
operators have made theirs. The Job runs earlier. If it created such an object from a Policy's partial
manifest, it could get ahead of the real one. So it has to recognise those objects, and wait for them.
"""

from collections.abc import Callable

from ztp_apply.model import kinds, objects
from ztp_apply.model.objects import GroupKind, Json, kind_of

# These are the kinds by name and group. An add-on's singleton in the same group, such as KubeDescheduler,
# is the user's.
_PLATFORM_DEFAULTS = {
    ("cluster", "config.openshift.io"): "APIServer Authentication Build Console DNS FeatureGate Image"
    " Infrastructure Ingress Network Node OAuth OperatorHub Project Proxy Scheduler",
    ("cluster", "imageregistry.operator.openshift.io"): "Config ImagePruner",
    ("cluster", "operator.openshift.io"): "Authentication CloudCredential Config Console"
    " CSISnapshotController Etcd InsightsOperator KubeAPIServer KubeControllerManager KubeScheduler"
    " KubeStorageVersionMigrator MachineConfiguration Network OLM OpenShiftAPIServer"
    " OpenShiftControllerManager ServiceCA Storage",
    ("cluster", "operators.coreos.com"): "OLMConfig",
    ("cluster", "samples.operator.openshift.io"): "Config",
    ("default", "operator.openshift.io"): "DNS IngressController",
    ("master", "machineconfiguration.openshift.io"): "MachineConfigPool",
    ("version", "config.openshift.io"): "ClusterVersion",
    ("worker", "machineconfiguration.openshift.io"): "MachineConfigPool",
}
# Every cluster serves these kinds, but only one with their capability has the default object.
SERVED_WITHOUT_CAPABILITY = {
    GroupKind("operator.openshift.io", kind)
    for kind in ("ClusterCSIDriver", "Console", "CSISnapshotController", "InsightsOperator", "Storage")
}
_NEVER_THE_USERS = {
    GroupKind("", "Node"),
    GroupKind("config.openshift.io", "ClusterOperator"),
    GroupKind("operators.coreos.com", "Operator"),
    GroupKind("ptp.openshift.io", "NodePtpDevice"),
    GroupKind("sriovnetwork.openshift.io", "SriovNetworkNodeState"),
    GroupKind("tuned.openshift.io", "Profile"),
}
# A workload cannot be created without this field of its spec.
_WORKLOADS = {
    GroupKind("", "Pod"): "containers",
    GroupKind("", "ReplicationController"): "template",
    GroupKind("apps", "DaemonSet"): "template",
    GroupKind("apps", "Deployment"): "template",
    GroupKind("apps", "ReplicaSet"): "template",
    GroupKind("apps", "StatefulSet"): "template",
    GroupKind("apps.openshift.io", "DeploymentConfig"): "template",
    GroupKind("batch", "CronJob"): "jobTemplate",
    GroupKind("batch", "Job"): "template",
}
# In these groups of the reference configurations, every kind that a user writes is namespaced.
_NAMESPACED_GROUPS = {
    "local.storage.openshift.io",
    "logging.openshift.io",
    "lvm.topolvm.io",
    "k8s.cni.cncf.io",
    "metallb.io",
    "monitoring.coreos.com",
    "observability.openshift.io",
    "ptp.openshift.io",
    "route.openshift.io",
    "sriovfec.intel.com",
    "sriovnetwork.openshift.io",
    "tuned.openshift.io",
}


def has_content(obj: Json) -> bool:
    """Return True if the object declares anything besides its metadata and status."""
    return any(value not in (None, {}) for key, value in obj.items() if key not in objects.FRAME_FIELDS)


def is_platform_default(obj: Json) -> bool:
    """Return True for an object that OpenShift makes during the install."""
    group, kind = kind_of(obj)
    return kind in _PLATFORM_DEFAULTS.get((objects.name_of(obj), group), "").split()


def is_made_by_others(obj: Json) -> bool:
    """Return True if the Job must wait for the object, as the manifest is not meant to create it."""
    kind = kind_of(obj)
    if not objects.name_of(obj) or kind in _NEVER_THE_USERS or is_platform_default(obj):
        return True
    if kind in _WORKLOADS:
        return not objects.dig(obj, "spec", _WORKLOADS[kind])
    # A Namespace or an OperatorGroup is whole with no more than its name, and an NMState with `spec: {}`.
    is_whole = (
        kind in (objects.NAMESPACE, objects.OPERATOR_GROUP) or has_content(obj) or obj.get("spec") == {}
    )
    return bool(obj.get("status")) and not is_whole


def is_left_to_the_user(obj: Json, lacks: Callable[[str | None], bool]) -> bool:
    """Return True for a platform default that will not be made, so that ACM would create it.

    A Console that says how it is managed is whole, and does no harm where the platform would make one.
    """
    kind = kind_of(obj)
    is_whole = kind.kind == "Console" and bool(objects.dig(obj, "spec", "managementState"))
    is_unmade = is_whole or (lacks(kinds.capability_for(kind)) and has_content(obj))
    return kind in SERVED_WITHOUT_CAPABILITY and is_unmade


def may_need_an_operator(kind: GroupKind) -> bool:
    """Return True for a kind that neither Kubernetes nor OpenShift is known to serve."""
    return not kinds.is_built_in(kind.group) and kinds.capability_for(kind) is None


def is_known_as_namespaced(kind: GroupKind) -> bool:
    """Return True if the kind is known to be namespaced, even with no CRD at hand."""
    return kind in kinds.NAMESPACED or kind.group in _NAMESPACED_GROUPS
