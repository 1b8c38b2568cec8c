"""Reads single facts off OLM's objects, for the diagnosis, the wait for webhooks and approval."""

import json
import re

from ztp_apply.model import objects
from ztp_apply.model.objects import Json, entries_at, mapping_at, text_at

_ALONGSIDE = "operatorframework.io/installed-alongside-"
_COMPONENT = "operators.coreos.com/"
PROPERTIES = "operatorframework.io/properties"

# This maps a type in a CSV's webhookdefinitions to the resource that OLM registers it as.
CONFIGURATIONS = {
    "ValidatingAdmissionWebhook": "validatingwebhookconfigurations",
    "MutatingAdmissionWebhook": "mutatingwebhookconfigurations",
}
_DEFINITION_LABEL = "olm.webhook-description-generate-name"


def alongside_csvs(crd: Json) -> list[tuple[str, str]]:
    """Return the namespace and name of each CSV that OLM installed this CRD with. Some may be gone."""
    annotations = objects.annotations_of(crd)
    parts = (str(value).partition("/") for key, value in annotations.items() if key.startswith(_ALONGSIDE))
    return sorted({(namespace, name) for namespace, _, name in parts if namespace and name})


def phase_of(obj: Json | None) -> str:
    return text_at(obj, "status", "phase")


def package_of(subscription: Json) -> str:
    return text_at(subscription, "spec", "name")


def is_manual(subscription: Json) -> bool:
    return text_at(subscription, "spec", "installPlanApproval") == "Manual"


def current_csv_of(subscription: Json) -> str:
    """Return the CSV that OLM has chosen for the Subscription. It may still await approval."""
    return text_at(subscription, "status", "currentCSV")


def installed_csv_of(subscription: Json) -> str:
    """Return the CSV that OLM has created for the Subscription. It may not have succeeded."""
    return text_at(subscription, "status", "installedCSV")


def has_been_resolved(subscription: Json) -> bool:
    """Return True if OLM has chosen a CSV for the Subscription, or has said why it cannot."""
    return bool(current_csv_of(subscription)) or objects.is_true(subscription, "ResolutionFailed")


def catalog_of(subscription: Json) -> tuple[str, str]:
    """Return the namespace and name of the Subscription's CatalogSource."""
    return text_at(subscription, "spec", "sourceNamespace"), text_at(subscription, "spec", "source")


def connection_of(catalog: Json) -> str:
    return text_at(catalog, "status", "connectionState", "lastObservedState")


def plan_title(plan: Json) -> str:
    return objects.title("InstallPlan", objects.namespace_of(plan), objects.name_of(plan))


def plan_name_of(subscription: Json) -> str:
    return text_at(subscription, "status", "installPlanRef", "name")


def is_approved(plan: Json) -> bool:
    return objects.dig(plan, "spec", "approved") is True


def awaits_approval(plan: Json) -> bool:
    return phase_of(plan) == "RequiresApproval" and not is_approved(plan)


def planned_csvs(plan: Json) -> list[str]:
    """Return the names of the CSVs that an InstallPlan lists, in its spec or in its steps."""
    listed = objects.dig(plan, "spec", "clusterServiceVersionNames") or []
    stepped = [text_at(step, "resource", "name") for step in steps(plan, "ClusterServiceVersion")]
    return list(dict.fromkeys([*listed, *stepped]))


def steps(plan: Json, kind: str) -> list[Json]:
    """Return the steps of an InstallPlan that create an object of this kind."""
    return [step for step in entries_at(plan, "status", "plan") if text_at(step, "resource", "kind") == kind]


def csv_stem(name: str) -> str:
    """Return a CSV's name without its version. That is the package's name only by convention."""
    return re.split(r"[.-]v?\d+\.\d", name)[0]


def json_in(text: str) -> Json:
    """Return the JSON object that OLM keeps in this string, or an empty one if it holds none."""
    try:
        return mapping_at(json.loads(text))
    except ValueError:
        return {}


def properties(text: str, property_type: str) -> list[Json]:
    """Return the values of a bundle's properties of that type."""
    entries = entries_at(json_in(text), "properties")
    return [mapping_at(entry, "value") for entry in entries if entry.get("type") == property_type]


def packages_in(text: str) -> set[str]:
    """Return the names of the packages that a bundle's properties say it belongs to."""
    return {text_at(value, "packageName") for value in properties(text, "olm.package")}


def belongs_to_package(csv: Json, package: str) -> bool:
    """Return True if the CSV's metadata says that it is of this package.

    OLM's label can lag by many seconds, so the properties are read first.
    """
    packages = packages_in(text_at(csv, "metadata", "annotations", PROPERTIES))
    if packages:
        return package in packages
    label = _component_label(package, objects.namespace_of(csv))
    return label in objects.labels_of(csv) or objects.name_of(csv).startswith(f"{package}.")


def came_with_package(crd: Json, package: str) -> bool:
    """Return True if an install of this package has marked the CRD. The marks outlast the operator."""
    labels = objects.labels_of(crd)
    is_labelled = any(label.startswith(f"{_COMPONENT}{package}.") for label in labels)
    return is_labelled or any(csv_stem(name) == package for _, name in alongside_csvs(crd))


def has_marks_of_olm(crd: Json) -> bool:
    """Return True if OLM has installed or adopted this CRD at some time."""
    labels = objects.labels_of(crd)
    return bool(alongside_csvs(crd)) or any(label.startswith((_COMPONENT, "olm.managed")) for label in labels)


def is_named_like(package: str, group: str) -> bool:
    """Return True if the names are alike, as ptp-operator and ptp.openshift.io are. That is only a hint."""
    words = set(package.split("-")) - {"", "operator", "openshift", "cluster"}
    return any(part.startswith(word) for word in words for part in group.split(".")[:-1] if len(word) > 2)


def csv_errors(csv: Json) -> list[str]:
    """Return the errors that a CSV has failed with since it last succeeded.

    OLM retries a failed CSV in a cycle, so the present phase alone does not show a failure.
    """
    errors: set[str] = set()
    status = mapping_at(csv, "status")
    for state in (*entries_at(status, "conditions"), status):
        if state.get("phase") == "Succeeded":
            errors.clear()
        elif state.get("phase") == "Failed" and (state is status or not _is_mended_once_left(state)):
            errors.add(": ".join(filter(None, (text_at(state, "reason"), text_at(state, "message")))))
    return sorted(errors)


def _is_mended_once_left(failure: Json) -> bool:
    """Return True for a failure of the OperatorGroup, which OLM leaves only once it is fixed."""
    return bool(re.search("OperatorGroup|TargetNamespaces", text_at(failure, "reason")))


def _component_label(package: str, namespace: str) -> str:
    """Return the label that OLM puts on an operator's objects, cut as OLM cuts it."""
    return _COMPONENT + f"{package}.{namespace}"[:63].rstrip("-_.")


def is_retired(csv: Json) -> bool:
    """Return True if the CSV is being replaced or deleted."""
    return phase_of(csv) in ("Replacing", "Deleting") or objects.is_terminating(csv)


def expected_webhooks(csv: Json, group: str, version: str, plural: str) -> list[Json]:
    """Return the webhook definitions that cover a create of this resource, while the CSV installs."""
    if phase_of(csv) == "Succeeded" or is_retired(csv):
        return []
    return [
        definition
        for definition in entries_at(csv, "spec", "webhookdefinitions")
        if definition.get("type") in CONFIGURATIONS
        and any(_covers(rule, definition, group, version, plural) for rule in entries_at(definition, "rules"))
    ]


def is_registered(definition: Json, owned_configurations: list[Json]) -> bool:
    """Return True if one of the CSV's webhook configurations is for this definition."""
    labels = [text_at(owned, "metadata", "labels", _DEFINITION_LABEL) for owned in owned_configurations]
    return any(label in ("", definition.get("generateName")) for label in labels)


def is_skipped_while_down(definition: Json) -> bool:
    """Return True if the API server lets every create past this webhook until it serves."""
    return definition.get("failurePolicy") == "Ignore"


def _covers(rule: Json, definition: Json, group: str, version: str, plural: str) -> bool:
    """Return True if the webhook's rule matches a create of this resource."""

    def lists(field: str, *wanted: str) -> bool:
        return not {"*", *wanted}.isdisjoint(rule.get(field) or ())

    # Unless the policy is Exact, a webhook for one version sees requests for the others too.
    any_version = definition.get("matchPolicy") != "Exact"
    return (
        lists("operations", "CREATE")
        and lists("apiGroups", group)
        and lists("resources", plural, f"{plural}/*", "*/*")
        and (any_version or lists("apiVersions", version))
    )


def catalog_trouble(catalog: Json) -> str:
    """Return what is wrong with a CatalogSource, as words to follow its name, or "" if it is READY."""
    state = connection_of(catalog)
    image = text_at(catalog, "spec", "image")
    if state in ("TRANSIENT_FAILURE", "CONNECTING"):  # A catalog that is down alternates between these.
        state = "TRANSIENT_FAILURE or CONNECTING"
    advice = f"; if that lasts, check that the site can pull {image}" if image else ""
    return "" if state == "READY" else f"is {state or 'not connected'}, not READY{advice}"
