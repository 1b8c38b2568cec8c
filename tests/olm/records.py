"""What ztp-apply must make of each state recorded from a real OLM (../shared/data/olm-states).

Per Subscription: why its operator is not installed (None if it is), and the approval decision
when all of the record's Subscriptions are in the payload.
"""

from tests.lab import objects as o

DONE, WAIT, APPROVE, REFUSE = "DONE", "WAIT", "APPROVE", "REFUSE"
INSTALLED = (None, DONE)
FIRST_PLAN = ("ApprovalRequired", APPROVE)
PENDING_UPGRADE = ("ApprovalRequired", DONE)
UNRESOLVED = ("ResolutionFailed", DONE)
INSTALLING = ("OperatorInstalling", DONE)
HOTEL = "hotel-stable-demo-openshift-marketplace"

EXPECTED = {
    "broken-sibling-subscription": {"nonesuch": UNRESOLVED, "sierra": UNRESOLVED},
    "bundle-unpack-failed": {"stuck": ("BundleUnpackFailed", DONE)},
    "bundle-unpacking": {"packed": ("BundleUnpacking", WAIT)},
    "catalog-missing": {"kilo": ("CatalogUnavailable", DONE)},
    "catalog-unreachable": {"lima": ("CatalogUnavailable", DONE)},
    "dependency-installed": {"golf": INSTALLED, HOTEL: INSTALLED},
    "dependency-pending": {"golf": FIRST_PLAN},
    "deployment-deadline-exceeded": {"oscar": ("OperatorFailed", DONE)},
    "deployment-unavailable": {"oscar": INSTALLING},
    "deployment-unavailable-after-timeout": {"oscar": ("OperatorFailed", DONE)},
    "healthy-automatic": {"alpha": INSTALLED},
    "installplan-failed": {"broken": ("InstallPlanFailed", DONE)},
    "manual-first": {"bravo": FIRST_PLAN},
    "manual-first-bundle-image": {"packed": FIRST_PLAN},
    "manual-first-startingcsv": {"charlie": FIRST_PLAN},
    "manual-upgrade-pending": {"delta": PENDING_UPGRADE},
    "no-operatorgroup": {"india": ("OperatorGroupMissing", DONE)},
    "plan-upgrade-and-new": {"echo": PENDING_UPGRADE, "foxtrot": ("ApprovalRequired", REFUSE)},
    "plan-upgrade-and-new-approved": {"echo": INSTALLED, "foxtrot": INSTALLED},
    "subscription-recreated": {"tango": UNRESOLVED},
    "subscription-status-lagging": {"golf": INSTALLED, HOTEL: INSTALLED},
    "two-new-both-approved": {"amber": PENDING_UPGRADE, "birch": INSTALLED},
    "two-new-newest-approved": {"papa": INSTALLED, "quebec": INSTALLED},
    "two-new-oldest-approved": {"amber": PENDING_UPGRADE, "birch": FIRST_PLAN},
    "two-new-subscriptions": {"papa": FIRST_PLAN, "quebec": FIRST_PLAN},
    "two-operatorgroups": {"juliet": ("OperatorGroupAmbiguous", DONE)},
    "unknown-channel": {"mike": UNRESOLVED},
    "unknown-package": {"nonesuch": UNRESOLVED},
    "unknown-startingcsv": {"romeo": UNRESOLVED},
    "unrelated-catalog-unreachable": {"uniform": UNRESOLVED},
    "unsupported-install-mode": {"november": ("OperatorFailed", DONE)},
    "upgrade-done": {"delta": INSTALLED},
    "upgrade-in-progress": {"delta": INSTALLING},
    "webhook-not-yet-registered": {"ward": INSTALLING},
    "webhook-registered-not-serving": {"ward": INSTALLING},
    "webhook-succeeded": {"ward": INSTALLED},
}

# Words that name the object at fault, where that is not the Subscription itself.
CULPRITS = {
    ("broken-sibling-subscription", "sierra"): "its sibling Subscription sibling/nonesuch",
    ("catalog-missing", "kilo"): "CatalogSource openshift-marketplace/absent does not exist",
    ("catalog-unreachable", "lima"): "CatalogSource unreachable/down is TRANSIENT_FAILURE",
    ("deployment-unavailable-after-timeout", "oscar"): "InstallCheckFailed: install timeout",
    ("subscription-recreated", "tango"): "recreated/tango.v1.0.0 is not referenced by a Subscription",
    ("installplan-failed", "broken"): "InstallPlan plan-failed/install-",
    (
        "unrelated-catalog-unreachable",
        "uniform",
    ): "another catalog, CatalogSource openshift-marketplace/unrelated",
    ("unsupported-install-mode", "november"): "november.v1.1.0 is Failed: UnsupportedOperatorGroup",
}

# Every record of a failure that does not pass by itself, or by an approval that the Job may give:
# the package that suffers, the reason, and words by which an operator knows what to do.
FAULTS = {
    "broken-sibling-subscription": ("sierra", "ResolutionFailed", "its sibling Subscription"),
    "bundle-unpack-failed": ("stuck", "BundleUnpackFailed", "DeadlineExceeded"),
    "catalog-missing": ("kilo", "CatalogUnavailable", "does not exist"),
    "catalog-unreachable": ("lima", "CatalogUnavailable", "can pull registry.example.com"),
    "deployment-deadline-exceeded": ("oscar", "OperatorFailed", "not ready before timeout"),
    "deployment-unavailable-after-timeout": ("oscar", "OperatorFailed", "install timeout"),
    "installplan-failed": ("broken", "InstallPlanFailed", "ServiceMonitor"),
    "no-operatorgroup": ("india", "OperatorGroupMissing", "has no OperatorGroup"),
    "plan-upgrade-and-new": ("foxtrot", "ApprovalRefused", "approve by hand"),
    "subscription-recreated": ("tango", "ResolutionFailed", "is in the way: delete it"),
    "two-operatorgroups": ("juliet", "OperatorGroupAmbiguous", "second-group"),
    "unknown-channel": ("mike", "ResolutionFailed", "in channel nonesuch"),
    "unknown-package": ("nonesuch", "ResolutionFailed", "no operators found in package"),
    "unknown-startingcsv": ("romeo", "ResolutionFailed", "with name ptp-operator.v9.9.9"),
    "unrelated-catalog-unreachable": ("uniform", "ResolutionFailed", "openshift-marketplace/unrelated"),
    "unsupported-install-mode": ("november", "OperatorFailed", "OwnNamespace"),
}


def store(api, record):
    """Create a record's objects, each with its status and its owners' new UIDs, and return them."""
    stored = []
    uids = {}
    for obj in record:
        metadata = {key: obj["metadata"].get(key) for key in ("name", "namespace", "labels", "annotations")}
        owners = obj["metadata"].get("ownerReferences", [])
        metadata["ownerReferences"] = [each | {"uid": uids.get(each["uid"], each["uid"])} for each in owners]
        if metadata["namespace"]:
            api.ensure(o.namespace(metadata["namespace"]))
        body = o.crd(obj["spec"]["group"]) if obj["kind"] == "CustomResourceDefinition" else obj
        stored.append(api.create(body | {"metadata": {k: value for k, value in metadata.items() if value}}))
        uids[obj["metadata"].get("uid")] = stored[-1]["metadata"]["uid"]
    return stored
