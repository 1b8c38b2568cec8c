"""What is known about kinds without asking a cluster. Where a cluster is at hand, discovery decides."""

from ztp_apply.model.objects import GroupKind, group_of


def _kinds(by_group: dict[str, str]) -> frozenset[GroupKind]:
    """Return the kinds of a table that lists them, with spaces between, under their API groups."""
    return frozenset(GroupKind(group, kind) for group, kinds in by_group.items() for kind in kinds.split())


KUSTOMIZE_GROUP = "kustomize.config.k8s.io"

CLUSTER_SCOPED = _kinds(
    {
        "": "Namespace Node PersistentVolume",
        "admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingWebhookConfiguration"
        " ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
        "apiextensions.k8s.io": "CustomResourceDefinition",
        "apiregistration.k8s.io": "APIService",
        "certificates.k8s.io": "CertificateSigningRequest",
        "config.openshift.io": "APIServer Authentication Build ClusterImagePolicy ClusterOperator"
        " ClusterVersion Console DNS FeatureGate Image ImageDigestMirrorSet ImageTagMirrorSet Infrastructure"
        " Ingress Network Node OAuth OperatorHub Project Proxy Scheduler",
        "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
        "machineconfiguration.openshift.io": "ContainerRuntimeConfig KubeletConfig MachineConfig"
        " MachineConfigPool",
        "networking.k8s.io": "IngressClass",
        "node.k8s.io": "RuntimeClass",
        "operator.openshift.io": "Authentication Console DNS Etcd ImageContentSourcePolicy KubeAPIServer"
        " MachineConfiguration Network Storage",
        "operators.coreos.com": "OLMConfig Operator",
        "performance.openshift.io": "PerformanceProfile",
        "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
        "resource.k8s.io": "DeviceClass",
        "scheduling.k8s.io": "PriorityClass",
        "security.openshift.io": "SecurityContextConstraints",
        "storage.k8s.io": "CSIDriver StorageClass",
    }
)

NAMESPACED = _kinds(
    {
        "": "ConfigMap Endpoints LimitRange PersistentVolumeClaim Pod ResourceQuota Secret Service"
        " ServiceAccount",
        "apps": "DaemonSet Deployment ReplicaSet StatefulSet",
        "autoscaling": "HorizontalPodAutoscaler",
        "batch": "CronJob Job",
        "coordination.k8s.io": "Lease",
        "discovery.k8s.io": "EndpointSlice",
        "networking.k8s.io": "Ingress NetworkPolicy",
        "operators.coreos.com": "CatalogSource OperatorGroup Subscription",
        "policy": "PodDisruptionBudget",
        "rbac.authorization.k8s.io": "Role RoleBinding",
    }
)

# An object of one of these kinds may take a megabyte or more.
BULKY = _kinds(
    {
        "": "ConfigMap Secret",
        "apiextensions.k8s.io": "CustomResourceDefinition",
        "machineconfiguration.openshift.io": "MachineConfig",
        "operators.coreos.com": "ClusterServiceVersion",
    }
)

# OpenShift's own API servers take no notice of dryRun for these, and write.
IGNORE_DRY_RUN = _kinds(
    {
        "image.openshift.io": "ImageStreamImport ImageStreamMapping ImageStreamTag ImageTag",
        "project.openshift.io": "ProjectRequest",
        "user.openshift.io": "UserIdentityMapping",
    }
)

# The installer renders these into the first boot. Written later, each costs a reboot or a service's restart.
NODE_CONFIGURATION = _kinds(
    {
        "config.openshift.io": "ImageDigestMirrorSet ImageTagMirrorSet",
        "machineconfiguration.openshift.io": "ContainerRuntimeConfig KubeletConfig MachineConfig",
        "operator.openshift.io": "ImageContentSourcePolicy",
        "performance.openshift.io": "PerformanceProfile",
        "tuned.openshift.io": "Tuned",
    }
)
# The machine config operator reads these too, and a change to one may roll the node as well.
ROLLS_THE_NODE = _kinds(
    {"config.openshift.io": "APIServer ClusterImagePolicy FeatureGate Image ImagePolicy Node"}
)

_ALWAYS = ""
# The groups in which OpenShift itself brings every kind, and the capability that each needs.
_OPENSHIFT_GROUPS = {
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
_OPENSHIFT_KINDS = {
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

_DOTTED_BUILT_IN = frozenset(g for g, _ in CLUSTER_SCOPED | NAMESPACED if g.endswith(".k8s.io"))

# By the apiVersion that took over: the versions of its group that Kubernetes has removed, and their kinds.
_SUCCESSORS = {
    "admissionregistration.k8s.io/v1": (
        "v1beta1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    ),
    "apiextensions.k8s.io/v1": ("v1beta1", "CustomResourceDefinition"),
    "apiregistration.k8s.io/v1": ("v1beta1", "APIService"),
    "apps/v1": ("v1beta1 v1beta2", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    "autoscaling/v2": ("v2beta1 v2beta2", "HorizontalPodAutoscaler"),
    "batch/v1": ("v1beta1", "CronJob"),
    "certificates.k8s.io/v1": ("v1beta1", "CertificateSigningRequest"),
    "coordination.k8s.io/v1": ("v1beta1", "Lease"),
    "discovery.k8s.io/v1": ("v1beta1", "EndpointSlice"),
    "events.k8s.io/v1": ("v1beta1", "Event"),
    "flowcontrol.apiserver.k8s.io/v1": ("v1beta1 v1beta2 v1beta3", "FlowSchema PriorityLevelConfiguration"),
    "networking.k8s.io/v1": ("v1beta1", "Ingress IngressClass"),
    "node.k8s.io/v1": ("v1beta1", "RuntimeClass"),
    "policy/v1": ("v1beta1", "PodDisruptionBudget"),
    "rbac.authorization.k8s.io/v1": ("v1beta1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    "scheduling.k8s.io/v1": ("v1beta1", "PriorityClass"),
    "storage.k8s.io/v1": ("v1beta1", "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment"),
}
_REPLACEMENTS = {
    **{
        (f"{group}/v1beta1", "PodSecurityPolicy"): "Pod Security admission"
        for group in ("policy", "extensions")
    },
    **{("extensions/v1beta1", kind): "apps/v1" for kind in ("DaemonSet", "Deployment", "ReplicaSet")},
    **{("extensions/v1beta1", kind): "networking.k8s.io/v1" for kind in ("Ingress", "NetworkPolicy")},
    **{
        (f"{group_of(successor)}/{version}", kind): successor
        for successor, (versions, kinds) in _SUCCESSORS.items()
        for version in versions.split()
        for kind in kinds.split()
    },
}


def replacement_for(api_version: str, kind: str) -> str:
    """Return what replaces an apiVersion that Kubernetes has removed, or "" for any other apiVersion."""
    return _REPLACEMENTS.get((api_version, kind), "")


def is_built_in(group: str) -> bool:
    """Return True for groups that kube-apiserver serves from Go types, which no CRD can define."""
    return "." not in group or group in _DOTTED_BUILT_IN


def capability_for(kind: GroupKind) -> str | None:
    """Return the capability with which OpenShift serves the kind.

    The result is "" if every cluster serves the kind, and None if OpenShift itself never does.
    """
    return _OPENSHIFT_KINDS.get(kind, _OPENSHIFT_GROUPS.get(kind.group))


def is_never_deleted(kind: GroupKind, name: str) -> bool:
    """Return True for the required configuration that OpenShift's API server refuses to delete."""
    if kind.group != "config.openshift.io" or kind.kind == "ClusterOperator":
        return False
    return name == ("version" if kind.kind == "ClusterVersion" else "cluster")


def likely_plurals(kind: str) -> set[str]:
    """Return the plurals that the kind may have. Only its CRD could tell for sure."""
    word = kind.lower()
    return {word, f"{word}s", f"{word}es", f"{word[:-1]}ies"}
