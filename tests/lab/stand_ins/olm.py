"""A stand-in OLM that writes what a real one does, in the same order and with the same silences.

It also plays the package server, for the packages that are subscribed to. As the real OLM does, it upgrades
one version at a time, says `AtLatestKnown` between the steps, keeps a pending plan when the channel
changes, and fails to resolve the next step while one CSV is replacing another.
"""

import json
import threading
import time
import zlib
from contextlib import contextmanager, suppress

import urllib3

from tests.lab import objects as o
from tests.lab.api import ApiError
from tests.lab.stand_ins.install import OLM_KINDS
from tests.lab.stand_ins.olm_catalog import V1ALPHA1, Package

__all__ = ["V1ALPHA1", "Package", "StandInOlm"]

_TIMED_OUT = "install failed: deployment not ready before timeout"


class StandInOlm:
    def __init__(self, api, packages, approves_manual_plans=False, serves_packages=True):
        self._api = api
        self._approves = approves_manual_plans
        self._packages = {package.name: package for package in packages}
        self._changed = threading.Event()
        self._stopped = threading.Event()
        self._first_seen = {}
        self._started_plans = set()
        self._installers = []
        self._errors = []
        self.crd_created_at = {}
        self._serves_packages = serves_packages
        self._published = {}
        self._is_slow = False

    def __enter__(self):
        for kind in ("Subscription", "InstallPlan", "CatalogSource", "OperatorGroup"):
            path = self._api.collection(f"operators.coreos.com/{OLM_KINDS[kind]}", kind)
            self._api.follow(path, lambda _: self._changed.set(), self._stopped)
        self._api.follow(self._api.collection(V1ALPHA1, "ClusterServiceVersion"), self._on_csv, self._stopped)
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
        for manifest in self._published.values():
            with suppress(ApiError, urllib3.exceptions.HTTPError):  # The test may have stopped the server.
                self._api.delete(manifest)
        assert not self._errors, self._errors

    @contextmanager
    def slow_to_upgrade(self):
        """Offer no upgrade meanwhile. This holds open the seconds in which `AtLatestKnown` is not true."""
        self._is_slow = True
        yield
        self._is_slow = False
        self.look_again()

    def look_again(self):
        """Notice a change that the test has made to a Package."""
        self._changed.set()

    def _in_background(self, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception as error:
                self._errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _on_csv(self, event):
        if event.get("type") == "DELETED":
            self._changed.set()

    @property
    def _bundles(self):
        return {bundle.name: bundle for package in self._packages.values() for bundle in package.bundles}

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
        for group in found["OperatorGroup"]:
            if not group.get("status"):
                namespaces = group.get("spec", {}).get("targetNamespaces") or [""]
                self._api.set_status(group, {"namespaces": namespaces, "lastUpdated": "2026-01-01T00:00:00Z"})
        catalogs = {c["metadata"]["name"] for c in found["CatalogSource"] if _catalog_state(c) == "READY"}
        for subscription in found["Subscription"]:
            self._first_seen.setdefault(_key(subscription, subscription["spec"]["name"]), time.monotonic())
        if self._serves_packages:
            self._publish(found["Subscription"], catalogs)
        for namespace in {subscription["metadata"]["namespace"] for subscription in found["Subscription"]}:
            here = {
                kind: [x for x in xs if x["metadata"]["namespace"] == namespace] for kind, xs in found.items()
            }
            if len(here["OperatorGroup"]) == 1:  # otherwise OLM says nothing at all
                self._resolve(namespace, here, catalogs)
        for plan in found["InstallPlan"]:
            if self._approves and not plan["spec"]["approved"]:
                self._api.patch(plan, {"spec": {"approved": True}})
            elif _is_due(plan) and plan["metadata"]["uid"] not in self._started_plans:
                self._subscribe_to_dependencies(plan)
                self._started_plans.add(plan["metadata"]["uid"])
                self._installers.append(self._in_background(self._install, plan))

    def _publish(self, subscriptions, catalogs):
        """Keep a PackageManifest for each package that is subscribed to, while its catalog is ready."""
        wanted = {}
        for spec in (subscription["spec"] for subscription in subscriptions):
            if spec["name"] in self._packages and spec["source"] in catalogs:
                catalog = spec["sourceNamespace"], spec["source"]
                wanted[spec["name"]] = self._packages[spec["name"]].manifest(catalog, _channel(spec))
        for name in self._published.keys() - wanted.keys():
            self._api.delete(self._published[name])
            del self._published[name]
        for name, manifest in wanted.items():
            if self._published.get(name) != manifest:
                self._api.create(manifest)
                self._published[name] = manifest

    def _resolve(self, namespace, here, catalogs):
        """Resolve a namespace whole: one bad Subscription fails all, and one Manual one makes all Manual."""
        subscriptions = here["Subscription"]
        csvs = {csv["metadata"]["name"] for csv in here["ClusterServiceVersion"]}
        failures = (self._unsatisfiable(s, catalogs) or self._leftover(s, here, csvs) for s in subscriptions)
        failure = next(filter(None, failures), None)
        if failure:
            message = f"constraints not satisfiable: {failure}"
            condition = _condition("ResolutionFailed", "ConstraintsNotSatisfiable", message)
            for subscription in subscriptions:
                if _status(subscription, "conditions") != [condition]:
                    self._set_subscription(subscription, conditions=[condition])
            return
        for subscription in subscriptions:
            if any(each["type"] == "ResolutionFailed" for each in _status(subscription, "conditions") or ()):
                self._set_subscription(subscription, conditions=[])
        chosen = [(subscription, self._choose(subscription)) for subscription in subscriptions]
        changed = [(s, bundle) for s, bundle in chosen if _status(s, "currentCSV") != bundle.name]
        if not changed:
            return
        bundles = {bundle.name: bundle for _, bundle in chosen if bundle.name not in csvs}
        plan = self._create_plan(namespace, here, list(bundles.values()))
        for subscription, bundle in changed:  # the others keep the plan that they had
            self._set_subscription(
                subscription,
                state="UpgradePending",
                currentCSV=bundle.name,
                installPlanRef=_reference(plan),
                conditions=[_condition("InstallPlanPending", plan["status"]["phase"])],
            )

    def _choose(self, subscription):
        spec = subscription["spec"]
        channel = self._packages[spec["name"]].bundles_in(_channel(spec))
        installed = self._bundles.get(_status(subscription, "installedCSV"))
        current = self._bundles.get(_status(subscription, "currentCSV"))
        if not installed:
            return self._bundles[spec["startingCSV"]] if "startingCSV" in spec else current or channel[-1]
        if current and current.name != installed.name:
            return current
        return installed if self._is_slow else self._upgrade_of(subscription) or installed

    def _upgrade_of(self, subscription):
        """Return the bundle of its channel that replaces its installed CSV, if there is one."""
        channel = self._packages[subscription["spec"]["name"]].bundles_in(_channel(subscription["spec"]))
        installed = _status(subscription, "installedCSV")
        return next((b for b in channel if b.replaces and b.replaces.name == installed), None)

    def _create_plan(self, namespace, here, bundles):
        subscriptions = here["Subscription"]
        required = {name for bundle in bundles for name in bundle.package.requires}
        missing = sorted(required - {subscription["spec"]["name"] for subscription in subscriptions})
        dependencies = [self._packages[name].bundles[-1] for name in missing]
        steps = [step for bundle in bundles + dependencies for step in bundle.steps()]
        steps += [dependency.subscription_step(namespace) for dependency in dependencies]
        is_manual = any(s["spec"].get("installPlanApproval") == "Manual" for s in subscriptions)
        spec = {
            "approval": "Manual" if is_manual else "Automatic",
            "approved": not is_manual,
            "clusterServiceVersionNames": [bundle.name for bundle in bundles + dependencies],
            "generation": len(here["InstallPlan"]) + 1,
        }
        phase = "RequiresApproval" if is_manual else "Installing"
        status = {"phase": phase, "catalogSources": ["lab"], "plan": steps}
        plan = o.obj(V1ALPHA1, "InstallPlan", o.unique("install"), namespace, spec=spec, status=status)
        plan["metadata"]["ownerReferences"] = [
            {"apiVersion": V1ALPHA1, "kind": "Subscription"} | {k: s["metadata"][k] for k in ("name", "uid")}
            for s in subscriptions
        ]
        return self._api.create(plan)

    def _unsatisfiable(self, subscription, catalogs):
        name = subscription["metadata"]["name"]
        spec = subscription["spec"]
        if spec["source"] not in catalogs:
            missing = f"from catalog {spec['source']} in namespace {spec['sourceNamespace']}"
        elif spec["name"] not in self._packages:
            missing = f"in package {spec['name']} in the catalog"
        elif not self._packages[spec["name"]].bundles_in(_channel(spec)):
            missing = f"in channel {spec['channel']} of package {spec['name']} in the catalog"
        elif "startingCSV" in spec and spec["startingCSV"] not in self._bundles:
            missing = f"with name {spec['startingCSV']} in package {spec['name']} in the catalog"
        else:
            return None
        return f"no operators found {missing} referenced by subscription {name}, subscription {name} exists"

    def _leftover(self, subscription, here, csvs):
        referenced = {_status(s, key) for s in here["Subscription"] for key in ("currentCSV", "installedCSV")}
        names = {bundle.name for bundle in self._packages[subscription["spec"]["name"]].bundles}
        left = names & csvs - referenced
        if left and (not _status(subscription, "currentCSV") or self._upgrade_of(subscription)):
            return f"clusterserviceversion {min(left)} exists and is not referenced by a subscription"
        return None

    def _subscribe_to_dependencies(self, plan):
        for step in plan["status"].get("plan", []):
            if step["resource"]["kind"] == "Subscription":
                subscription = self._api.ensure(json.loads(step["resource"]["manifest"]))
                self._first_seen.setdefault(_key(plan, subscription["spec"]["name"]), time.monotonic())
                self._set_subscription(
                    subscription, currentCSV=step["resolving"], installPlanRef=_reference(plan)
                )

    def _install(self, plan):
        namespace = plan["metadata"]["namespace"]
        bundles = [b for b in self._bundles.values() if b.name in plan["spec"]["clusterServiceVersionNames"]]
        for bundle in bundles:
            due = self._first_seen.get(_key(plan, bundle.package.name), 0) + bundle.package.delay
            if self._stopped.wait(max(0, due - time.monotonic())):
                return
            self._api.ensure(bundle.csv(namespace))  # always before its CRDs
            for crd in bundle.package.crds:
                self._create_or_adopt(crd, f"{namespace}/{bundle.name}")
        self._api.set_status(plan, {"phase": "Complete"})
        for bundle in bundles:
            self._start_operator(bundle, namespace)

    def _create_or_adopt(self, crd, csv):
        alongside = {f"operatorframework.io/installed-alongside-{zlib.crc32(csv.encode()):08x}": csv}
        metadata = crd["metadata"] | {"annotations": crd["metadata"].get("annotations", {}) | alongside}
        try:
            collection = self._api.collection(crd["apiVersion"], crd["kind"])
            self._api.request("POST", collection, crd | {"metadata": metadata})
            self.crd_created_at[crd["metadata"]["name"]] = time.time()
        except ApiError as error:
            if error.status != 409:
                raise
            self._api.patch(crd, {"metadata": {"annotations": alongside}})

    def _start_operator(self, bundle, namespace):
        package = bundle.package
        csv = bundle.csv(namespace)
        if bundle.replaces and self._api.get(bundle.replaces.csv(namespace)):
            self._api.set_status(bundle.replaces.csv(namespace), {"phase": "Replacing"})
        package.may_register.wait()
        if package.webhook and not self._stopped.is_set():
            configuration = bundle.webhook_configuration(namespace)
            self._api.delete(configuration)
            self._api.create(configuration)
        message = f"installing: waiting for deployment {package.name} to become ready"
        self._api.set_status(csv, {"phase": "Installing", "reason": "InstallWaiting", "message": message})
        for subscription in self._api.list(V1ALPHA1, "Subscription", namespace):
            if subscription["spec"]["name"] == package.name:
                self._set_subscription(
                    subscription, state="AtLatestKnown", installedCSV=bundle.name, conditions=[]
                )
        package.may_succeed.wait()
        if bundle.version in package.failing:
            self._api.set_status(
                csv, {"phase": "Failed", "reason": "InstallCheckFailed", "message": _TIMED_OUT}
            )
            return
        self._api.set_status(
            csv, {"phase": "Succeeded", "reason": "InstallSucceeded", "message": "installed"}
        )
        for replaced in package.bundles[: package.versions.index(bundle.version)]:
            self._api.delete(replaced.csv(namespace))

    def _set_subscription(self, subscription, **status):
        self._api.set_status(subscription, status | {"lastUpdated": "2026-01-01T00:00:00Z"})


def _key(obj, package_name):
    return obj["metadata"]["namespace"], package_name


def _channel(spec):
    return spec.get("channel", "stable")


def _catalog_state(catalog):
    return catalog.get("status", {}).get("connectionState", {}).get("lastObservedState")


def _condition(condition_type, reason, message=None):
    return {"type": condition_type, "status": "True", "reason": reason} | (
        {"message": message} if message else {}
    )


def _status(obj, field):
    return obj.get("status", {}).get(field)


def _is_due(plan):
    return plan["spec"]["approved"] and "status" in plan


def _reference(plan):
    return {"apiVersion": V1ALPHA1, "kind": "InstallPlan"} | {
        k: plan["metadata"][k] for k in ("name", "namespace")
    }
