"""The next step for each reason, short enough for an alert. docs/troubleshooting.md has the long form."""

from ztp_apply.model.outcome import Reason
from ztp_apply.tools.fleet.rules.diagnosis import FleetReason
from ztp_apply.tools.fleet.rules.feedback import UNNAMED_WARNING
from ztp_apply.tools.fleet.rules.sites import SiteReport, Standing

_NOTHING = "Nothing needs to be done."
_WAIT = "Wait. If it lasts, read the Job's log on the site."
_READ_THE_SUMMARY = "Read the key `summary` of the status ConfigMap on the site."
_CORRECT_THE_PAYLOAD = "Correct the manifest that the message names; `ztp-apply check` lists such mistakes."
_CHECK_THE_FINALIZERS = "If it lasts, look at the finalizers of what is being deleted."
_CHECK_THE_SERVER_LOAD = "Check the load on the site's API server and etcd."
_CHECK_THE_RENDERING = "Check the step that renders the payload."
_RERUN = "Run the Job again, unless Kubernetes is still retrying it."
_CHECK_THE_POOL = (
    "The node has not finished its update. On the site, run `oc describe machineconfigpool`, then read the "
    "node's machineconfiguration.openshift.io/state and /reason annotations and the machine-config-daemon's "
    "log: a paused pool or a blocked drain keeps a node from rebooting."
)

# Every member of Reason and FleetReason has a row.
NEXT_STEPS: dict[str, str] = {
    # The reasons that `fleet` itself gives.
    FleetReason.NO_MANIFEST_WORK: (
        "Nothing, if the site was installed without ztp-apply. Otherwise create its ManifestWork, from "
        "`bundle --feedback` or `fleet --print-manifestwork`."
    ),
    FleetReason.NOT_REPORTED: "Wait for the import. After it, check the klusterlet's work agent on the site.",
    FleetReason.REINSTALLED: "Wait for the new import. After it, check the klusterlet's work agent.",
    FleetReason.NO_STATUS: "On the site, describe the Job's pod and read its log.",
    FleetReason.UNKNOWN_RESULT: "Use a ztp-apply that is as new as the site's.",
    FleetReason.JOB_MISSING: (
        "Check that the site's extraManifestsRefs names its bundle, or TALM's ConfigMap, and that nothing "
        "deleted the Job."
    ),
    FleetReason.POD_NOT_CREATED: "On the site, describe the Job: its FailedCreate events say why.",
    FleetReason.POD_NOT_STARTED: (
        "Check that the Job's image is in the site's mirror, for the site's architecture. On the site, "
        "`oc describe pod` has the kubelet's error."
    ),
    FleetReason.POD_FAILING: "Read the Job's log on the site, for a bad setting or missing rights.",
    FleetReason.POD_NOT_RUNNING: "Wait if the node has just rebooted. Otherwise describe the Job's last pod.",
    FleetReason.DEADLINE_EXCEEDED: (
        "Fix what the last status names, or check the mirror if there is none. Then let TALM finish the "
        "site, or run the Job again."
    ),
    FleetReason.BACKOFF_LIMIT_EXCEEDED: (
        "On the site, see why the Job's pods ended, such as OOMKilled. Then let TALM finish the site, or run "
        "the Job again."
    ),
    FleetReason.JOB_COMPLETED: "Read the Job's log on the site for warnings, as its last status was lost.",
    UNNAMED_WARNING: _READ_THE_SUMMARY,
    # The run as a whole.
    Reason.WAITING_FOR_START: "If it lasts, check the site's install, and whether OLM has come up.",
    Reason.STARTED: _WAIT,
    Reason.PAYLOAD_READ: _WAIT,
    Reason.APPLYING: _WAIT,
    Reason.FINISHED: _NOTHING,
    Reason.ALL_SUCCEEDED: _NOTHING,
    Reason.CONFIG_MAP_MISSING: "Create the payload's ConfigMap, or correct its name and namespace.",
    Reason.PAYLOAD_REFUSED: "Correct the payload's path, or split a payload that is past a limit.",
    Reason.INSTALL_ENDED: "Let TALM finish the site, or run the Job again with ZTP_GATE=olm.",
    Reason.LATE_START: "To apply what is missing, run the Job again with ZTP_GATE=olm.",
    Reason.CLUSTER_VERSION_UNREADABLE: "Check that the Job may read ClusterVersion.",
    Reason.TIMED_OUT: "See which objects are unfinished in the status's `summary`, or raise ZTP_TIMEOUT.",
    Reason.INTERRUPTED: _RERUN,
    Reason.BAD_CONFIGURATION: "Correct the setting that the message names.",
    Reason.INTERNAL_ERROR: "Report this bug in ztp-apply, with the message.",
    # Success.
    Reason.CREATED: _NOTHING,
    Reason.ALREADY_EXISTS: _NOTHING,
    Reason.MERGED: _NOTHING,
    Reason.DELETED: _NOTHING,
    Reason.ALREADY_ABSENT: _NOTHING,
    Reason.STATUS_ONLY: _NOTHING,
    Reason.UNMANAGED: _NOTHING,
    Reason.OUTSIDE_VERSION_RANGE: _NOTHING,
    Reason.WOULD_CREATE: _NOTHING,
    Reason.WOULD_MERGE: _NOTHING,
    Reason.WOULD_DELETE: _NOTHING,
    Reason.CANNOT_CHECK_YET: _NOTHING,
    Reason.SUPERSEDED: "Nothing, if a later wave or ACM was meant to change the object.",
    Reason.FIELDS_DIFFER: "Align the object and its manifest, or give the manifest `on-existing: merge`.",
    Reason.NOT_COMPARED: "Grant the Job the verb that the message names.",
    Reason.NOT_CREATED_HERE: "To remove an object that others created, use `on-existing: delete`.",
    Reason.REMOVAL_NEEDS_ANNOTATION: "Give the Namespace or CRD `ztp-apply/management-state: Removed`.",
    Reason.REMOVAL_REFUSED: "Remove the object that would go with it too, or free that one from it.",
    Reason.MANAGED_BY_OLM: "Upgrade the operator instead of merging its CRD.",
    # Not attempted yet.
    Reason.QUEUED: _WAIT,
    Reason.AWAITING_TURN: "See which object is ahead of it in the status's `summary`.",
    Reason.IN_FLIGHT: _RERUN,
    Reason.EARLIER_STEP_FAILED: "Fix the earlier failure, which the status's `summary` lists first.",
    # The server's replies.
    Reason.SERVER_UNREACHABLE: "Wait if the node is rebooting. Otherwise check the site's API server.",
    Reason.SERVER_ERROR: _CHECK_THE_SERVER_LOAD,
    Reason.THROTTLED: _CHECK_THE_SERVER_LOAD,
    Reason.UNAUTHORIZED: "If the Job's ServiceAccount was deleted, create it and run the Job again.",
    Reason.FORBIDDEN: "Grant the Job the verb and the resource that the message names.",
    Reason.CONFLICT: "If it lasts, find the other writer of the object.",
    Reason.KIND_NOT_SERVED: "If it lasts, check apiVersion and kind, and what should bring the CRD.",
    Reason.KIND_TERMINATING: _CHECK_THE_FINALIZERS,
    Reason.NAMESPACE_MISSING: "Add the Namespace to the payload, no later than the object's wave.",
    Reason.NAMESPACE_TERMINATING: _CHECK_THE_FINALIZERS,
    Reason.DEPENDENCY_MISSING: "Add the object that the message names.",
    Reason.QUOTA_EXCEEDED: "Raise the namespace's ResourceQuota.",
    Reason.WEBHOOK_UNAVAILABLE: "Check the webhook's Service and pods.",
    Reason.ADMISSION_DENIED: "If it lasts, correct the manifest as the webhook or the policy asks.",
    Reason.INVALID: _CORRECT_THE_PAYLOAD,
    # Other waits.
    Reason.BEING_DELETED: _CHECK_THE_FINALIZERS,
    Reason.NOT_ESTABLISHED: "If it lasts, check whether the CRD's names clash with another's.",
    Reason.NOT_READY: "If it lasts, describe the object on the site, and read its controller's log.",
    Reason.DEGRADED: "Fix what the object's own error names.",
    Reason.NOT_AS_DECLARED: (
        "If it lasts, look at the condition or field that the message names, and at its controller's log."
    ),
    Reason.NOT_CREATED_YET: "If it lasts, check the operator that should create the object.",
    Reason.SOAKING: "Wait for the soak time to pass.",
    Reason.OWNER_MISSING: "Create the owner, move it to an earlier wave, or drop the reference.",
    Reason.VERSION_UNKNOWN: "Check the status of ClusterVersion.",
    Reason.WEBHOOK_NOT_REGISTERED: "If it lasts, look at the CSV or Subscription that the message names.",
    # OLM.
    Reason.OPERATOR_GROUP_MISSING: "Add an OperatorGroup to the Subscription's namespace.",
    Reason.OPERATOR_GROUP_AMBIGUOUS: "Keep only one OperatorGroup in the namespace and in the payload.",
    Reason.INSTALL_PLAN_FAILED: "Fix the cause, delete the Subscription and its CSV, and run the Job again.",
    Reason.OPERATOR_FAILED: "Fix what the operator's error names.",
    Reason.OPERATOR_INSTALLING: "If it lasts, check the operator's pods and their image pulls.",
    Reason.APPROVAL_REQUIRED: "Read which CSVs the InstallPlan lists, and approve it if they are right.",
    Reason.APPROVAL_REFUSED: "Do not just approve the InstallPlan: it installs what you did not pin.",
    Reason.CATALOG_UNAVAILABLE: "Check that the CatalogSource exists, and that its image is mirrored.",
    Reason.RESOLUTION_FAILED: "Check the Subscription's package, channel and version against the catalog.",
    Reason.BUNDLE_UNPACK_FAILED: "Mirror the operator's bundle image, then delete OLM's failed unpack Job.",
    Reason.BUNDLE_UNPACKING: "If it lasts, check that the operator's bundle image is mirrored.",
    Reason.SUBSCRIPTION_PENDING: "If it lasts, annotate the Subscription to wake OLM, and read its log.",
    Reason.NO_PROVIDER: "Add the Subscription or the CRD that brings this kind, or correct the kind.",
    Reason.PLATFORM_PENDING: "If it lasts, check apiVersion and kind, and then the ClusterOperators.",
    Reason.CAPABILITY_DISABLED: "Drop the object, or enable the capability in ClusterVersion.",
    # Failure.
    Reason.UNREADABLE: _CORRECT_THE_PAYLOAD,
    Reason.DUPLICATE: _CORRECT_THE_PAYLOAD,
    Reason.BAD_ANNOTATION: _CORRECT_THE_PAYLOAD,
    Reason.NAMESPACE_REQUIRED: "Give the manifest a namespace, or set ZTP_NAMESPACE.",
    Reason.NOT_IN_PLACE: "Let TALM finish the site, or run the Job again with ZTP_GATE=olm.",
    Reason.IMMUTABLE_FIELD: "Delete the object yourself, or rename it in the payload.",
    Reason.UNSAFE_CRD_UPGRADE: "Correct the CRD, or the stored resources that the message names.",
    Reason.JOB_FAILED: "Fix what the payload Job's log shows, delete that Job, and run ztp-apply again.",
    Reason.POD_FAILED: "Fix what the Pod's log shows, delete the Pod, and run the Job again.",
    Reason.DISAPPEARED: "Find what deleted the object, and run the Job again.",
    Reason.REVERTED: "Configure the other writer that the message names, or drop that part of the payload.",
    # Warnings.
    Reason.UNKNOWN_FIELD: "Correct the field's spelling in the manifest.",
    Reason.FIELDS_PRUNED: "Keep the fields in the CRD's schema, or remove them from its resources.",
    Reason.EMPTY_PAYLOAD: _CHECK_THE_RENDERING,
    Reason.EMPTY_FILE: _CHECK_THE_RENDERING,
    Reason.SERVER_WARNING: "Read the server's warning, which is often about a deprecated field.",
    Reason.PAYLOAD_WARNING: _CORRECT_THE_PAYLOAD,
    Reason.PAYLOAD_CHANGED: "Let the Job's retry apply the changed payload, or run the Job again.",
    Reason.PROGRESS_NOT_RECORDED: "Let the Job get, create and patch its status ConfigMap.",
    Reason.FIELD_KEPT: "Remove the field from the manifest, as the platform decides it.",
    Reason.OWNER_NOT_SET: "Use a cluster-scoped owner, delete the object, and run the Job again.",
    Reason.POOL_PAUSED: "Unpause the MachineConfigPool, for the change to reach the node.",
    Reason.SCRATCH_CRD_LEFT: "Delete the CRD that the message names.",
    Reason.BINDING_NOT_REVOKED: "Delete the Job's ClusterRoleBinding on the site, if it is still there.",
}

# To wait for an object of these kinds is to wait for the node's update, and mostly for its reboot.
_NODE_KINDS = (
    "MachineConfigPool",
    "MachineConfig",
    "KubeletConfig",
    "ContainerRuntimeConfig",
    "PerformanceProfile",
)


def next_step(site: SiteReport) -> str:
    """Return what a person should do about the site."""
    reason = site.diagnosis.reason
    if site.standing is Standing.FINISHED_BY_TALM:
        return "Nothing on this site, which TALM has finished. Mend the Job's cause for the next install."
    if site.standing is Standing.OFFLINE:
        return "Wait if the node is rebooting. Otherwise check its console and its network."
    if site.warnings:
        return " ".join(dict.fromkeys(_step_for(warning) for warning in site.warnings))
    if reason in (Reason.NOT_AS_DECLARED, Reason.NOT_READY) and site.object.partition(" ")[0] in _NODE_KINDS:
        return _CHECK_THE_POOL
    return _step_for(reason)


def _step_for(reason: str) -> str:
    """Return the reason's row. A site that runs a later release may give a reason that has none."""
    return NEXT_STEPS.get(reason, _READ_THE_SUMMARY)
