"""What is known about kinds without asking a cluster. Discovery has the last word on scope."""

from ztp_apply.model.objects import GroupKind


def _kinds(by_group: dict[str, str]) -> frozenset[GroupKind]:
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
        "config.openshift.io": "ClusterVersion ImageDigestMirrorSet ImageTagMirrorSet OperatorHub",
        "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
        "machineconfiguration.openshift.io": "KubeletConfig MachineConfig MachineConfigPool",
        "networking.k8s.io": "IngressClass",
        "node.k8s.io": "RuntimeClass",
        "operator.openshift.io": "Network",
        "performance.openshift.io": "PerformanceProfile",
        "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
        "resource.k8s.io": "DeviceClass",
        "scheduling.k8s.io": "PriorityClass",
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

# OpenShift's own API servers take no notice of dryRun for these, and write.
IGNORE_DRY_RUN = _kinds(
    {
        "image.openshift.io": "ImageStreamImport ImageStreamMapping ImageStreamTag ImageTag",
        "project.openshift.io": "ProjectRequest",
        "user.openshift.io": "UserIdentityMapping",
    }
)

_DOTTED_BUILT_IN = frozenset(g for g, _ in CLUSTER_SCOPED | NAMESPACED if g.endswith(".k8s.io"))

# Versions that Kubernetes no longer serves: the kinds, and the version that took each over.
_REMOVED = (
    (
        "admissionregistration.k8s.io/v1beta1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
        "admissionregistration.k8s.io/v1",
    ),
    ("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    ("apiregistration.k8s.io/v1beta1", "APIService", "apiregistration.k8s.io/v1"),
    ("apps/v1beta1", "ControllerRevision Deployment StatefulSet", "apps/v1"),
    ("apps/v1beta2", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", "apps/v1"),
    ("autoscaling/v2beta1", "HorizontalPodAutoscaler", "autoscaling/v2"),
    ("autoscaling/v2beta2", "HorizontalPodAutoscaler", "autoscaling/v2"),
    ("batch/v1beta1", "CronJob", "batch/v1"),
    ("certificates.k8s.io/v1beta1", "CertificateSigningRequest", "certificates.k8s.io/v1"),
    ("coordination.k8s.io/v1beta1", "Lease", "coordination.k8s.io/v1"),
    ("discovery.k8s.io/v1beta1", "EndpointSlice", "discovery.k8s.io/v1"),
    ("events.k8s.io/v1beta1", "Event", "events.k8s.io/v1"),
    ("extensions/v1beta1", "DaemonSet Deployment ReplicaSet", "apps/v1"),
    ("extensions/v1beta1", "Ingress NetworkPolicy", "networking.k8s.io/v1"),
    (
        "flowcontrol.apiserver.k8s.io/v1beta1",
        "FlowSchema PriorityLevelConfiguration",
        "flowcontrol.apiserver.k8s.io/v1",
    ),
    (
        "flowcontrol.apiserver.k8s.io/v1beta2",
        "FlowSchema PriorityLevelConfiguration",
        "flowcontrol.apiserver.k8s.io/v1",
    ),
    (
        "flowcontrol.apiserver.k8s.io/v1beta3",
        "FlowSchema PriorityLevelConfiguration",
        "flowcontrol.apiserver.k8s.io/v1",
    ),
    ("networking.k8s.io/v1beta1", "Ingress IngressClass", "networking.k8s.io/v1"),
    ("node.k8s.io/v1beta1", "RuntimeClass", "node.k8s.io/v1"),
    ("policy/v1beta1", "PodDisruptionBudget", "policy/v1"),
    (
        "rbac.authorization.k8s.io/v1beta1",
        "ClusterRole ClusterRoleBinding Role RoleBinding",
        "rbac.authorization.k8s.io/v1",
    ),
    ("scheduling.k8s.io/v1beta1", "PriorityClass", "scheduling.k8s.io/v1"),
    (
        "storage.k8s.io/v1beta1",
        "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment",
        "storage.k8s.io/v1",
    ),
)
_REPLACEMENTS = {(old, kind): new for old, kinds, new in _REMOVED for kind in kinds.split()}


def replacement_for(api_version: str, kind: str) -> str:
    """The apiVersion that took over from one that Kubernetes has removed, or "" for any other."""
    return _REPLACEMENTS.get((api_version, kind), "")


def is_built_in(group: str) -> bool:
    """True for groups that kube-apiserver serves from Go types, which no CRD can define."""
    return "." not in group or group in _DOTTED_BUILT_IN


def likely_plurals(kind: str) -> set[str]:
    """Rules and plans name a kind by its plural, which only its CRD could tell for sure."""
    word = kind.lower()
    return {word, f"{word}s", f"{word}es", f"{word[:-1]}ies"}
