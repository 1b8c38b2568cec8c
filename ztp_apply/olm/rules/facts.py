"""Facts read off OLM's objects, for the diagnosis, the webhook hold and plan approval."""

import json

from ztp_apply.model.objects import Json, dig, entries_at, mapping_at, name_of, namespace_of, text_at

_ALONGSIDE = "operatorframework.io/installed-alongside-"


def alongside_csvs(crd: Json) -> list[tuple[str, str]]:
    """Namespace and name of each CSV that OLM installed this CRD with. Some may be gone."""
    annotations = mapping_at(crd, "metadata", "annotations")
    parts = (str(value).partition("/") for key, value in annotations.items() if key.startswith(_ALONGSIDE))
    return sorted({(namespace, name) for namespace, _, name in parts if namespace and name})


def phase_of(obj: Json | None) -> str:
    return text_at(obj, "status", "phase")


def package_of(subscription: Json) -> str:
    return text_at(subscription, "spec", "name")


def is_manual(subscription: Json) -> bool:
    return text_at(subscription, "spec", "installPlanApproval") == "Manual"


def plan_name_of(subscription: Json) -> str:
    return text_at(subscription, "status", "installPlanRef", "name")


def is_approved(plan: Json) -> bool:
    return dig(plan, "spec", "approved") is True


def awaits_approval(plan: Json) -> bool:
    return phase_of(plan) == "RequiresApproval" and not is_approved(plan)


def planned_csvs(plan: Json) -> list[str]:
    listed = dig(plan, "spec", "clusterServiceVersionNames") or []
    stepped = [text_at(step, "resource", "name") for step in steps(plan, "ClusterServiceVersion")]
    return list(dict.fromkeys([*listed, *stepped]))


def steps(plan: Json, kind: str) -> list[Json]:
    return [step for step in entries_at(plan, "status", "plan") if text_at(step, "resource", "kind") == kind]


def belongs_to_package(csv: Json, package: str) -> bool:
    """From metadata alone. The label can lag by many seconds, so the properties are read first."""
    try:
        properties = json.loads(text_at(csv, "metadata", "annotations", "operatorframework.io/properties"))
    except ValueError:
        properties = {}
    packages = [p for p in entries_at(properties, "properties") if p.get("type") == "olm.package"]
    if packages:
        return any(text_at(entry, "value", "packageName") == package for entry in packages)
    label = "operators.coreos.com/" + f"{package}.{namespace_of(csv)}"[:63].rstrip("-_.")
    return label in mapping_at(csv, "metadata", "labels") or name_of(csv).startswith(f"{package}.")
