"""What ztp-apply must make of each state recorded from a real OLM (../shared/data/olm-states).

Per Subscription: why its operator is not installed (None if it is), and the approval decision
when all of the record's Subscriptions are in the payload.
"""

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
