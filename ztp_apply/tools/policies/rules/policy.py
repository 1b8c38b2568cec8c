"""Whether a Policy is enforced, by whom, and when."""

import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ztp_apply.model import names, objects, options
from ztp_apply.model.objects import (
    POLICY,
    POLICY_GROUP,
    FieldPath,
    GroupKind,
    Json,
    Key,
    dig,
    kind_of,
    text_at,
)
from ztp_apply.payload.findings import Code

CONFIGURATION_POLICY = GroupKind(POLICY_GROUP, "ConfigurationPolicy")
POLICY_SET = GroupKind(POLICY_GROUP, "PolicySet")
PLACEMENT_KINDS = {
    POLICY_SET,
    GroupKind(POLICY_GROUP, "PlacementBinding"),
    GroupKind("apps.open-cluster-management.io", "PlacementRule"),
    GroupKind("cluster.open-cluster-management.io", "ManagedClusterSet"),
    GroupKind("cluster.open-cluster-management.io", "ManagedClusterSetBinding"),
    GroupKind("cluster.open-cluster-management.io", "Placement"),
}
SOAK = "ran.openshift.io/soak-seconds"
EXCLUDE = "ztp-apply/exclude"


class NotCarriedError(Exception):
    """A part of a Policy cannot go into the payload.

    The message names the cause and a way out. It never quotes a value, which may be secret.
    """

    def __init__(self, code: Code, path: FieldPath, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.path = path


class Terms(NamedTuple):
    """What a Policy says of all its objects."""

    namespace: str
    name: str
    wave: int | None
    soak: int
    action: str  # It is "enforce" or "inform", or empty if each template decides.
    instructions: Json  # Its objects inherit these ztp-apply/ annotations.
    compliant_interval: str = ""  # This is a ConfigurationPolicy's evaluationInterval.compliant.


def title_of(obj: Json) -> str:
    """Return the object's name for a message, also if it lacks a kind or a name."""
    kind = kind_of(obj).kind or "object"
    return objects.title(kind, objects.namespace_of(obj), objects.name_of(obj) or "(no name)")


def is_meant_as_policy(obj: Any) -> bool:
    """Return True for a Policy, also if its kind or apiVersion is mistyped, as it would ship unopened."""
    return kind_of(obj) == POLICY or (
        kind_of(obj).kind.lower() == "policy" and "policy-templates" in objects.mapping_at(obj, "spec")
    )


def is_disabled(policy: Json) -> bool:
    """Return True if the hub copies the Policy to no site."""
    return dig(policy, "spec", "disabled") is True


def hides_its_wave(policy: Json) -> bool:
    """Return True if the Policy has a wave that TALM never sees, as the hub strips it from a site's copy."""
    has_wave = options.DEPLOY_WAVE in objects.annotations_of(policy)
    return has_wave and dig(policy, "spec", "copyPolicyMetadata") is False


def read_terms(policy: Json) -> Terms:
    """Return the Policy's terms. Raise NotCarriedError if it is malformed."""
    if kind_of(policy) != POLICY:
        message = f"write kind: Policy and apiVersion: {POLICY_GROUP}/v1"
        raise NotCarriedError(Code.POLICY_MALFORMED, ("kind",), message)
    if not isinstance(dig(policy, "spec", "policy-templates"), list):
        path = ("spec", "policy-templates")
        raise NotCarriedError(Code.POLICY_MALFORMED, path, "spec.policy-templates must be a list")
    for field in ("disabled", "copyPolicyMetadata"):
        if not isinstance(policy["spec"].get(field), bool | None):
            raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", field), f"{field} takes true or false")
    annotations = objects.annotations_of(policy)
    action = remediation(policy)
    wave = whole_number(annotations, options.DEPLOY_WAVE, "[-+]?")
    soak = whole_number(annotations, SOAK, r"\+?")
    if hides_its_wave(policy) and action != "enforce":
        wave = None
    instructions = {
        key: value for key, value in annotations.items() if key.startswith(options.PREFIX) and key != EXCLUDE
    }
    return Terms(*objects.key_of(policy), wave, soak or 0, action, instructions)


def remediation(policy: Json) -> str:
    """Return the remediationAction of a Policy or a template in lower case, or "" if it has none."""
    action = str(dig(policy, "spec", "remediationAction") or "").lower()
    if action not in ("", "inform", "informonly", "enforce"):
        message = "remediationAction takes inform or enforce"
        raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", "remediationAction"), message)
    return action


def is_enforced(terms: Terms, own_action: str) -> bool:
    """Return True if a template is enforced, by ACM at once or by TALM. Nothing overrides InformOnly."""
    if own_action == "informonly":
        return False
    return terms.wave is not None or (terms.action or own_action) == "enforce"


def acts(policy: Json) -> bool:
    """Return True if ACM or TALM may enforce any part of the Policy."""
    own_action = text_at(policy, "spec", "remediationAction").lower()
    actions = {text_at(each, "spec", "remediationAction").lower() for each in definitions_of(policy)}
    is_enforced_by_acm = own_action == "enforce" if own_action else "enforce" in actions
    has_wave = options.DEPLOY_WAVE in objects.annotations_of(policy) and not hides_its_wave(policy)
    return not is_disabled(policy) and (has_wave or is_enforced_by_acm)


def definitions_of(policy: Json) -> list[Json]:
    """Return the objectDefinition of each of the Policy's templates."""
    entries = objects.entries_at(policy, "spec", "policy-templates")
    return [objects.mapping_at(entry, "objectDefinition") for entry in entries]


def enforced(policy: Json) -> Json:
    """Return the Policy as a binding's override leaves it."""
    return policy | {"spec": objects.mapping_at(policy, "spec") | {"remediationAction": "enforce"}}


def site_of(policy: Json) -> str:
    """Return the site whose copy this is, or an empty text for a root Policy."""
    return text_at(policy, "metadata", "labels", f"{POLICY_GROUP}/cluster-name")


def root_key_of(policy: Json) -> Key:
    """Return the namespace and name of the root Policy. A site's copy is called NAMESPACE.NAME."""
    namespace, dot, name = objects.name_of(policy).partition(".")
    return (namespace, name) if dot and site_of(policy) else objects.key_of(policy)


def members_of(policy_set: Json) -> list[str]:
    """Return the names of a PolicySet's Policies."""
    members = dig(policy_set, "spec", "policies")
    return list(map(str, members)) if isinstance(members, list) else []


def members_by_set(placements: Iterable[Json]) -> dict[Key, list[str]]:
    """Return the members of each PolicySet among the objects."""
    return {objects.key_of(obj): members_of(obj) for obj in placements if kind_of(obj) == POLICY_SET}


def enforced_by_bindings(placements: list[Json]) -> set[Key]:
    """Return the Policies that a PlacementBinding enforces, whatever they say themselves."""
    sets = members_by_set(placements)
    keys: set[Key] = set()
    for binding in placements:
        if text_at(binding, "bindingOverrides", "remediationAction").lower() != "enforce":
            continue
        namespace = objects.namespace_of(binding)
        for subject in objects.entries_at(binding, "subjects"):
            name = text_at(subject, "name")
            members = sets.get((namespace, name), []) if subject.get("kind") == "PolicySet" else [name]
            keys.update((namespace, member) for member in members)
    return keys


def hub_namespaces(policies: list[Json], placements: list[Json]) -> set[str]:
    """Return the namespaces of root Policies and their placements. All that stands there is for the hub."""
    return {objects.namespace_of(obj) for obj in (*policies, *placements) if not site_of(obj)} - {""}


def is_in(namespaces: set[str], obj: Json) -> bool:
    """Return True if the object is in one of the namespaces, or is one of them."""
    namespace = objects.name_of(obj) if kind_of(obj) == objects.NAMESPACE else objects.namespace_of(obj)
    return namespace in namespaces


def placements_differ(placements: list[Json]) -> bool:
    """Return True if the Placements and PlacementRules do not all select by the same terms."""
    fields = ("predicates", "clusterSets", "clusterSelector", "clusters")
    choices = {
        json.dumps([dig(placement, "spec", field) for field in fields], sort_keys=True)
        for placement in placements
        if placement["kind"] in ("Placement", "PlacementRule")
    }
    return len(choices) > 1


def literal_namespaces(selector: Json) -> list[str] | None:
    """Return what a namespaceSelector picks on any cluster, or None if that depends on the cluster."""
    include = selector.get("include")
    exclude = selector.get("exclude") or []
    if selector.get("matchLabels") or selector.get("matchExpressions"):
        return None
    if not (isinstance(include, list) and isinstance(exclude, list)):
        return None
    if not all(isinstance(name, str) and names.is_dns_label(name) for name in include):
        return None
    picked = [name for name in include if not any(fnmatchcase(name, str(pattern)) for pattern in exclude)]
    return list(dict.fromkeys(picked)) or None


def whole_number(annotations: Json, key: str, sign: str, below: FieldPath = ()) -> int | None:
    """Return the annotation's number, or None if it is absent. `sign` is a pattern for the signs allowed."""
    if key not in annotations:
        return None
    text = annotations[key]
    if not (isinstance(text, str) and re.fullmatch(rf"{sign}[0-9]{{1,9}}", text)):
        message = f'annotation {key} takes a whole number in quotes, such as "10"'
        raise NotCarriedError(Code.POLICY_MALFORMED, (*below, "metadata", "annotations", key), message)
    return int(text)
