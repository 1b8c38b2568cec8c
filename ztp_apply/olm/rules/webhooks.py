"""Whether an operator has declared an admission webhook for a resource that OLM has not registered yet."""

import re

from ztp_apply.model.objects import Json, entries_at, is_terminating, text_at
from ztp_apply.olm.rules.facts import phase_of

# The type in a CSV's webhookdefinitions, and the resource that OLM registers it as.
CONFIGURATIONS = {
    "ValidatingAdmissionWebhook": "validatingwebhookconfigurations",
    "MutatingAdmissionWebhook": "mutatingwebhookconfigurations",
}
_DEFINITION_LABEL = "olm.webhook-description-generate-name"


def is_retired(csv: Json) -> bool:
    return phase_of(csv) in ("Replacing", "Deleting") or is_terminating(csv)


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


def service_namespace(refusal: str) -> str:
    """Where the Service is that the server could not call, from the URL in its error."""
    found = re.search(r"https://[-a-z0-9]+\.([-a-z0-9]+)\.svc\b", refusal)
    return found[1] if found else ""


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
