"""OLM's objects for the rules' tests, in namespace ns. Package p owns widgets.p.example.com."""

from tests.lab import objects as o
from tests.lab.stand_ins.olm import V1ALPHA1
from ztp_apply.model.outcome import Subject
from ztp_apply.olm.rules.diagnosis import OlmDiagnosis, OtherSources
from ztp_apply.olm.rules.subscriptions import OlmView

WIDGET = Subject("a.example.com", "Widget", "ns")
GROUP, CATALOG = o.operator_group("ns"), o.catalog_source("lab")


def sub(package, approval="Manual", plan=None, conditions=(), **status):
    true = [{"type": kind, "status": "True", "message": message} for kind, message in conditions]
    status |= {"conditions": true} | ({"installPlanRef": {"name": plan}} if plan else {})
    return o.subscription(package, "ns", approval, status=status)


def plan(name, *csvs, phase="RequiresApproval", dependency=None):
    steps = [
        {
            "resolving": csv,
            "resource": {"kind": "CustomResourceDefinition", "name": f"widgets.{csv[0]}.example.com"},
        }
        for csv in csvs
    ]
    steps += [{"resolving": dependency, "resource": {"kind": "Subscription", "name": "generated"}}] * bool(
        dependency
    )
    spec = {"approved": phase != "RequiresApproval", "clusterServiceVersionNames": list(csvs)}
    return o.obj(
        V1ALPHA1,
        "InstallPlan",
        name,
        "ns",
        spec=spec,
        status={"phase": phase, "plan": steps, "message": "why"},
    )


def csv(name, phase="Succeeded", **extra):
    return o.obj(
        V1ALPHA1,
        "ClusterServiceVersion",
        name,
        "ns",
        status={"phase": phase, "message": "its words"},
        **extra,
    )


def of_kind(objects, kind):
    return {(x["metadata"]["namespace"], x["metadata"]["name"]): x for x in objects if x["kind"] == kind}


def view_of(*objects, package=None):
    listed = (
        of_kind(objects, kind) for kind in ("Subscription", "InstallPlan", "OperatorGroup", "CatalogSource")
    )
    csvs = of_kind(objects, "ClusterServiceVersion")
    return OlmView(*listed, lambda *key: csvs.get(key), lambda _: package)


def diagnose(*objects, subject=WIDGET, **around):
    return OlmDiagnosis(view_of(*objects), OtherSources(**around)).of(subject)


def package_manifest(group):
    owned = [{"name": f"widgets.{group}", "kind": "Widget", "version": "v1"}]
    head = {"name": "stable", "currentCSVDesc": {"customresourcedefinitions": {"owned": owned}}}
    return {"status": {"channels": [head]}}


def history(*states):
    """Return a CSV's status, from (phase, reason, message) in the order that it went through them."""
    conditions = [dict(zip(("phase", "reason", "message"), state, strict=True)) for state in states]
    return conditions[-1] | {"conditions": conditions}


def conditions(**by_type):
    """Return a status, from (status, reason, message) by the condition's type."""
    fields = "status", "reason", "message"
    return {"conditions": [dict(zip(fields, state, strict=True), type=t) for t, state in by_type.items()]}


def extension(name, namespace="ns", selector=None, **extra):
    catalog = {"packageName": name} | ({"selector": selector} if selector else {})
    source = {"sourceType": "Catalog", "catalog": catalog}
    spec = {"namespace": namespace, "serviceAccount": {"name": "installer"}, "source": source}
    return o.obj("olm.operatorframework.io/v1", "ClusterExtension", name, spec=spec, **extra)


def cluster_catalog(name, **extra):
    spec = {"source": {"type": "Image", "image": {"ref": "registry.example.com/catalog:1"}}}
    return o.obj("olm.operatorframework.io/v1", "ClusterCatalog", name, spec=spec, **extra)


SERVING = conditions(Serving=("True", "Available", ""))
NOT_PULLED = conditions(Progressing=("True", "Retrying", "manifest unknown"))
