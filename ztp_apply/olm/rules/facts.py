"""Facts read off OLM's objects, for the diagnosis, the webhook check and plan approval."""

import json
import re

from ztp_apply.model import objects
from ztp_apply.model.objects import Json, entries_at, mapping_at, text_at

_ALONGSIDE = "operatorframework.io/installed-alongside-"
_COMPONENT = "operators.coreos.com/"
PROPERTIES = "operatorframework.io/properties"

# The type in a CSV's webhookdefinitions, and the resource that OLM registers it as.
CONFIGURATIONS = {
    "ValidatingAdmissionWebhook": "validatingwebhookconfigurations",
    "MutatingAdmissionWebhook": "mutatingwebhookconfigurations",
}
_DEFINITION_LABEL = "olm.webhook-description-generate-name"


def alongside_csvs(crd: Json) -> list[tuple[str, str]]:
    """Namespace and name of each CSV that OLM installed this CRD with. Some may be gone."""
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
    return text_at(subscription, "status", "currentCSV")


def installed_csv_of(subscription: Json) -> str:
    return text_at(subscription, "status", "installedCSV")


def has_been_resolved(subscription: Json) -> bool:
    """Return True if OLM has chosen a CSV for the Subscription, or has said why it cannot."""
    return bool(current_csv_of(subscription)) or objects.is_true(subscription, "ResolutionFailed")


def catalog_of(subscription: Json) -> tuple[str, str]:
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
    listed = objects.dig(plan, "spec", "clusterServiceVersionNames") or []
    stepped = [text_at(step, "resource", "name") for step in steps(plan, "ClusterServiceVersion")]
    return list(dict.fromkeys([*listed, *stepped]))


def steps(plan: Json, kind: str) -> list[Json]:
    return [step for step in entries_at(plan, "status", "plan") if text_at(step, "resource", "kind") == kind]


def csv_stem(name: str) -> str:
    """A CSV's name without its version. That is the package's name only by convention."""
    return re.split(r"[.-]v?\d+\.\d", name)[0]


def json_in(text: str) -> Json:
    """OLM keeps JSON in strings. Empty if this one holds none."""
    try:
        return mapping_at(json.loads(text))
    except ValueError:
        return {}


def properties(text: str, property_type: str) -> list[Json]:
    """The values of a bundle's properties of that type."""
    entries = entries_at(json_in(text), "properties")
    return [mapping_at(entry, "value") for entry in entries if entry.get("type") == property_type]


def packages_in(text: str) -> set[str]:
    return {text_at(value, "packageName") for value in properties(text, "olm.package")}


def belongs_to_package(csv: Json, package: str) -> bool:
    """From metadata alone. The label can lag by many seconds, so the properties are read first."""
    if packages := packages_in(text_at(csv, "metadata", "annotations", PROPERTIES)):
        return package in packages
    label = _component_label(package, objects.namespace_of(csv))
    return label in objects.labels_of(csv) or objects.name_of(csv).startswith(f"{package}.")


def came_with_package(crd: Json, package: str) -> bool:
    """By the marks that an install leaves on a CRD, which outlast the operator."""
    labels = objects.labels_of(crd)
    is_labelled = any(label.startswith(f"{_COMPONENT}{package}.") for label in labels)
    return is_labelled or any(csv_stem(name) == package for _, name in alongside_csvs(crd))


def has_marks_of_olm(crd: Json) -> bool:
    labels = objects.labels_of(crd)
    return bool(alongside_csvs(crd)) or any(label.startswith((_COMPONENT, "olm.managed")) for label in labels)


def is_named_like(package: str, group: str) -> bool:
    """As ptp-operator is like ptp.openshift.io. A hint, and no evidence."""
    words = set(package.split("-")) - {"", "operator", "openshift", "cluster"}
    return any(part.startswith(word) for word in words for part in group.split(".")[:-1] if len(word) > 2)


def csv_errors(csv: Json) -> list[str]:
    """What it has failed with since it last worked. OLM retries in a cycle, so its phase does not tell."""
    errors: set[str] = set()
    status = mapping_at(csv, "status")
    for state in (*entries_at(status, "conditions"), status):
        if state.get("phase") == "Succeeded":
            errors.clear()
        elif state.get("phase") == "Failed" and (state is status or not _is_mended_once_left(state)):
            errors.add(": ".join(filter(None, (text_at(state, "reason"), text_at(state, "message")))))
    return sorted(errors)


def _is_mended_once_left(failure: Json) -> bool:
    """OLM keeps a CSV Failed for as long as its OperatorGroup does not suit it."""
    return bool(re.search("OperatorGroup|TargetNamespaces", text_at(failure, "reason")))


def _component_label(package: str, namespace: str) -> str:
    return _COMPONENT + f"{package}.{namespace}"[:63].rstrip("-_.")


def is_retired(csv: Json) -> bool:
    return phase_of(csv) in ("Replacing", "Deleting") or objects.is_terminating(csv)


def expected_webhooks(csv: Json, group: str, version: str, plural: str) -> list[Json]:
    """The definitions that would see a create of this resource, while the CSV is still installing them."""
    if phase_of(csv) == "Succeeded" or is_retired(csv):
        return []
    return [
        definition
        for definition in entries_at(csv, "spec", "webhookdefinitions")
        if definition.get("type") in CONFIGURATIONS
        and any(_covers(rule, definition, group, version, plural) for rule in entries_at(definition, "rules"))
    ]


def is_registered(definition: Json, owned_configurations: list[Json]) -> bool:
    labels = [text_at(owned, "metadata", "labels", _DEFINITION_LABEL) for owned in owned_configurations]
    return any(label in ("", definition.get("generateName")) for label in labels)


def is_skipped_while_down(definition: Json) -> bool:
    """Its registration protects nothing: until it serves, the server lets every create past."""
    return definition.get("failurePolicy") == "Ignore"


def _covers(rule: Json, definition: Json, group: str, version: str, plural: str) -> bool:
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
    """Empty for one that is READY."""
    state, image = connection_of(catalog), text_at(catalog, "spec", "image")
    if state in ("TRANSIENT_FAILURE", "CONNECTING"):  # one that is down goes back and forth
        state = "TRANSIENT_FAILURE or CONNECTING"
    advice = f"; if that lasts, check that the site can pull {image}" if image else ""
    return "" if state == "READY" else f"is {state or 'not connected'}, not READY{advice}"
