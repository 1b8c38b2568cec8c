"""The kinds that OpenShift brings by itself, and the capability that each needs."""

from ztp_apply.model.objects import GroupKind, Json, mapping_at
from ztp_apply.model.outcome import Cause, Reason

_ALWAYS = ""
# Groups in which every kind is the platform's.
_GROUPS = {
    "apiserver.openshift.io": _ALWAYS,
    "apps.openshift.io": "DeploymentConfig",
    "authorization.openshift.io": _ALWAYS,
    "autoscaling.openshift.io": "MachineAPI",
    "build.openshift.io": "Build",
    "cloudcredential.openshift.io": "CloudCredential",
    "config.openshift.io": _ALWAYS,
    "console.openshift.io": "Console",
    "helm.openshift.io": "Console",
    "image.openshift.io": _ALWAYS,
    "imageregistry.operator.openshift.io": "ImageRegistry",
    "ingress.operator.openshift.io": "Ingress",
    "insights.openshift.io": "Insights",
    "k8s.ovn.org": _ALWAYS,
    "machine.openshift.io": "MachineAPI",
    "machineconfiguration.openshift.io": _ALWAYS,
    "metal3.io": "baremetal",
    "monitoring.coreos.com": _ALWAYS,
    "monitoring.openshift.io": _ALWAYS,
    "network.operator.openshift.io": _ALWAYS,
    "oauth.openshift.io": _ALWAYS,
    "olm.operatorframework.io": "OperatorLifecycleManagerV1",
    "operators.coreos.com": "OperatorLifecycleManager",
    "performance.openshift.io": "NodeTuning",
    "project.openshift.io": _ALWAYS,
    "quota.openshift.io": _ALWAYS,
    "route.openshift.io": _ALWAYS,
    "samples.operator.openshift.io": "openshift-samples",
    "security.openshift.io": _ALWAYS,
    "snapshot.storage.k8s.io": "CSISnapshot",
    "template.openshift.io": _ALWAYS,
    "tuned.openshift.io": "NodeTuning",
    "user.openshift.io": _ALWAYS,
}
# Kinds that differ from their group, or that share it with add-ons, as KubeDescheduler does.
_KINDS = {
    GroupKind(group, kind): capability
    for group, kinds, capability in (
        ("config.openshift.io", "Build", "Build"),
        ("config.openshift.io", "InsightsDataGather", "Insights"),
        ("config.openshift.io", "OperatorHub", "marketplace"),
        ("k8s.cni.cncf.io", "NetworkAttachmentDefinition", _ALWAYS),
        ("operator.openshift.io", "CSISnapshotController", "CSISnapshot"),
        ("operator.openshift.io", "CloudCredential", "CloudCredential"),
        ("operator.openshift.io", "ClusterCSIDriver Storage", "Storage"),
        ("operator.openshift.io", "Console", "Console"),
        ("operator.openshift.io", "IngressController", "Ingress"),
        ("operator.openshift.io", "InsightsOperator", "Insights"),
        ("operator.openshift.io", "OLM", "OperatorLifecycleManagerV1"),
        (
            "operator.openshift.io",
            "Authentication Config DNS Etcd ImageContentSourcePolicy KubeAPIServer KubeControllerManager"
            " KubeScheduler KubeStorageVersionMigrator MachineConfiguration Network OpenShiftAPIServer"
            " OpenShiftControllerManager ServiceCA",
            _ALWAYS,
        ),
    )
    for kind in kinds.split()
}


def is_platforms(kind: GroupKind) -> bool:
    return kind in _KINDS or kind.group in _GROUPS


def why_missing(kind: GroupKind, cluster_version: Json | None) -> Cause | None:
    """For a kind that is the platform's. `cluster_version` is None where that API is not served."""
    capability, what = _KINDS.get(kind, _GROUPS.get(kind.group)), f"{kind.kind} in {kind.group}"
    pending = f"OpenShift itself brings {what}, and has not yet"
    if cluster_version is None:
        if not kind.group.endswith(".openshift.io"):  # elsewhere, operators bring these
            return None
        return Cause(Reason.PLATFORM_PENDING, f"{pending}; with no ClusterVersion, this may not be OpenShift")
    stated = mapping_at(cluster_version, "status", "capabilities")
    if not capability or capability in stated.get("enabledCapabilities", ()):
        return Cause(Reason.PLATFORM_PENDING, pending)
    if stated and capability in stated.get("knownCapabilities", [capability]):
        message = f"{what} comes with the capability {capability}, which this cluster has not enabled"
        return Cause(Reason.CAPABILITY_DISABLED, message)
    return Cause(Reason.PLATFORM_PENDING, f"{pending}; it needs the capability {capability}")
