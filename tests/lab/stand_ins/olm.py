"""A stand-in OLM that writes what a real one does, in the same order and with the same silences."""

import json
import threading
import time
from dataclasses import dataclass, field

import urllib3

from tests.lab import objects as o
from tests.lab.api import ApiError
from tests.lab.stand_ins.install import OLM_KINDS

V1ALPHA1 = "operators.coreos.com/v1alpha1"


def _released():
    event = threading.Event()
    event.set()
    return event


@dataclass
class Package:
    name: str
    crds: list
    delay: float = 0  # from the Subscription's first sight to its CRDs
    webhook: dict | None = None  # a webhook of a ValidatingWebhookConfiguration
    may_register: threading.Event = field(default_factory=_released)
    may_succeed: threading.Event = field(default_factory=_released)

    @property
    def csv_name(self):
        return f"{self.name}.v1.0.0"


class StandInOlm:
    def __init__(self, api, packages, approves_manual_plans=False):
        self._api, self._approves = api, approves_manual_plans
        self._packages = {package.name: package for package in packages}
        self._changed, self._stopped = threading.Event(), threading.Event()
        self._first_seen, self._started_plans, self._installers, self._errors = {}, set(), [], []
        self.crd_created_at = {}

    def __enter__(self):
        for kind in ("Subscription", "InstallPlan", "CatalogSource", "OperatorGroup"):
            path = self._api.collection(f"operators.coreos.com/{OLM_KINDS[kind]}", kind)
            self._api.follow(path, lambda _: self._changed.set(), self._stopped)
        self._thread = self._in_background(self._run)
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._changed.set()
        for package in self._packages.values():
            package.may_register.set()
            package.may_succeed.set()
        self._thread.join()
        for installer in self._installers:
            installer.join()
        assert not self._errors, self._errors

    def _in_background(self, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception as error:
                self._errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _run(self):
        while self._changed.wait() and not self._stopped.is_set():
            self._changed.clear()
            try:
                self._reconcile()
            except (ApiError, urllib3.exceptions.HTTPError) as error:
                if getattr(error, "status", 500) in (400, 422):
                    raise
                self._stopped.wait(0.1)
                self._changed.set()

    def _reconcile(self):
        found = {
            kind: self._api.list(f"operators.coreos.com/{version}", kind)
            for kind, version in OLM_KINDS.items()
        }
        for catalog in found["CatalogSource"]:
            if not catalog.get("status"):
                self._api.set_status(catalog, {"connectionState": {"lastObservedState": "READY"}})
        catalogs = {c["metadata"]["name"] for c in found["CatalogSource"] if _catalog_state(c) == "READY"}
        for subscription in found["Subscription"]:
            self._first_seen.setdefault(_key(subscription, subscription["spec"]["name"]), time.monotonic())
        for namespace in {subscription["metadata"]["namespace"] for subscription in found["Subscription"]}:
            here = {
                kind: [x for x in xs if x["metadata"]["namespace"] == namespace] for kind, xs in found.items()
            }
            if len(here["OperatorGroup"]) == 1:  # otherwise OLM says nothing at all
                self._resolve(namespace, here["Subscription"], catalogs)
        for plan in found["InstallPlan"]:
            if self._approves and not plan["spec"]["approved"]:
                self._api.patch(plan, {"spec": {"approved": True}})
            elif plan["spec"]["approved"] and plan["metadata"]["uid"] not in self._started_plans:
                self._started_plans.add(plan["metadata"]["uid"])
                self._installers.append(self._in_background(self._install, plan))

    def _resolve(self, namespace, subscriptions, catalogs):
        """As a whole: one bad Subscription fails all, and one Manual one makes all Manual."""
        if failure := next(filter(None, (self._unsatisfiable(s, catalogs) for s in subscriptions)), None):
            condition = _condition("ResolutionFailed", "ConstraintsNotSatisfiable", failure)
            for subscription in subscriptions:
                if subscription.get("status", {}).get("conditions") != [condition]:
                    self._set_subscription(subscription, conditions=[condition])
            return
        unplanned = [s for s in subscriptions if not s.get("status", {}).get("installPlanRef")]
        if not unplanned:
            return
        is_manual = any(s["spec"].get("installPlanApproval") == "Manual" for s in subscriptions)
        pending = [
            self._packages[s["spec"]["name"]]
            for s in subscriptions
            if "installedCSV" not in s.get("status", {})
        ]
        spec = {
            "approval": "Manual" if is_manual else "Automatic",
            "approved": not is_manual,
            "clusterServiceVersionNames": [package.csv_name for package in pending],
        }
        phase = "RequiresApproval" if is_manual else "Installing"
        status = {"phase": phase, "catalogSources": ["lab"], "plan": [s for p in pending for s in _steps(p)]}
        plan = o.obj(V1ALPHA1, "InstallPlan", o.unique("install"), namespace, spec=spec, status=status)
        self._api.create(plan)
        for subscription in unplanned:
            self._set_subscription(
                subscription,
                state="UpgradePending",
                currentCSV=self._packages[subscription["spec"]["name"]].csv_name,
                installPlanRef={"apiVersion": V1ALPHA1, "kind": "InstallPlan", **plan["metadata"]},
                conditions=[_condition("InstallPlanPending", phase)],
            )

    def _unsatisfiable(self, subscription, catalogs):
        name, spec = subscription["metadata"]["name"], subscription["spec"]
        if spec["source"] not in catalogs:
            missing = f"from catalog {spec['source']} in namespace {spec['sourceNamespace']}"
        elif spec["name"] not in self._packages:
            missing = f"in package {spec['name']} in the catalog"
        else:
            return None
        return f"constraints not satisfiable: no operators found {missing} referenced by subscription {name}"

    def _install(self, plan):
        namespace = plan["metadata"]["namespace"]
        packages = [
            p for p in self._packages.values() if p.csv_name in plan["spec"]["clusterServiceVersionNames"]
        ]
        for package in packages:
            due = self._first_seen[_key(plan, package.name)] + package.delay
            if self._stopped.wait(max(0, due - time.monotonic())):
                return
            self._api.ensure(_csv(package, namespace))  # always before its CRDs
            for crd in package.crds:
                alongside = {
                    "operatorframework.io/installed-alongside-0123abcd": f"{namespace}/{package.csv_name}"
                }
                metadata = crd["metadata"] | {
                    "annotations": crd["metadata"].get("annotations", {}) | alongside
                }
                self._create_unless_there(crd | {"metadata": metadata})
        self._api.set_status(plan, {"phase": "Complete"})
        for package in packages:
            self._start_operator(package, namespace)

    def _create_unless_there(self, crd):
        try:
            self._api.request("POST", self._api.collection(crd["apiVersion"], crd["kind"]), crd)
            self.crd_created_at[crd["metadata"]["name"]] = time.time()
        except ApiError as error:
            if error.status != 409:
                raise

    def _start_operator(self, package, namespace):
        csv = _csv(package, namespace)
        package.may_register.wait()
        if package.webhook and not self._stopped.is_set():
            labels = {"olm.owner": package.csv_name, "olm.owner.namespace": namespace}
            kind, name = "ValidatingWebhookConfiguration", package.webhook["name"]
            self._api.create(
                o.obj(
                    "admissionregistration.k8s.io/v1", kind, name, labels=labels, webhooks=[package.webhook]
                )
            )
        message = f"installing: waiting for deployment {package.name} to become ready"
        self._api.set_status(csv, {"phase": "Installing", "reason": "InstallWaiting", "message": message})
        for subscription in self._api.list(V1ALPHA1, "Subscription", namespace):
            if subscription["spec"]["name"] == package.name:
                self._set_subscription(
                    subscription, state="AtLatestKnown", installedCSV=package.csv_name, conditions=[]
                )
        package.may_succeed.wait()
        self._api.set_status(
            csv, {"phase": "Succeeded", "reason": "InstallSucceeded", "message": "installed"}
        )

    def _set_subscription(self, subscription, **status):
        self._api.set_status(subscription, status | {"lastUpdated": "2026-01-01T00:00:00Z"})


def _key(obj, package_name):
    return obj["metadata"]["namespace"], package_name


def _catalog_state(catalog):
    return catalog.get("status", {}).get("connectionState", {}).get("lastObservedState")


def _condition(condition_type, reason, message=None):
    return {"type": condition_type, "status": "True", "reason": reason} | (
        {"message": message} if message else {}
    )


def _steps(package):
    resources = [("operators.coreos.com", "v1alpha1", "ClusterServiceVersion", package.csv_name)]
    resources += [
        ("apiextensions.k8s.io", "v1", crd["kind"], crd["metadata"]["name"]) for crd in package.crds
    ]
    source = {"sourceName": "lab", "sourceNamespace": "openshift-marketplace"}
    for resource in resources:
        fields = dict(zip(("group", "version", "kind", "name"), resource, strict=True))
        yield {"resolving": package.csv_name, "status": "Unknown", "resource": fields | source}


def _csv(package, namespace):
    spec = {"displayName": package.name, "install": {"strategy": "deployment"}, "version": "1.0.0"}
    if webhook := package.webhook:
        definition = {
            "type": "ValidatingAdmissionWebhook",
            "generateName": webhook["name"],
            "rules": webhook["rules"],
        }
        spec["webhookdefinitions"] = [definition | {"admissionReviewVersions": ["v1"], "sideEffects": "None"}]
    properties = {"properties": [{"type": "olm.package", "value": {"packageName": package.name}}]}
    annotations = {"operatorframework.io/properties": json.dumps(properties)}
    return o.obj(V1ALPHA1, "ClusterServiceVersion", package.csv_name, namespace, annotations, spec=spec)
