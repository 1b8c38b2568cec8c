"""Whether a Policy is enforced, and when."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ztp_apply.model import names, objects, options
from ztp_apply.model.objects import POLICY, POLICY_GROUP, FieldPath, GroupKind, Json, dig, kind_of, text_at
from ztp_apply.payload.findings import Code

CONFIGURATION_POLICY = GroupKind(POLICY_GROUP, "ConfigurationPolicy")
PLACEMENT_BINDING = GroupKind(POLICY_GROUP, "PlacementBinding")
PLACEMENT_KINDS = {
    PLACEMENT_BINDING,
    GroupKind(POLICY_GROUP, "PolicySet"),
    GroupKind("apps.open-cluster-management.io", "PlacementRule"),
    GroupKind("cluster.open-cluster-management.io", "ManagedClusterSet"),
    GroupKind("cluster.open-cluster-management.io", "ManagedClusterSetBinding"),
    GroupKind("cluster.open-cluster-management.io", "Placement"),
}
SOAK = "ran.openshift.io/soak-seconds"


@dataclass(frozen=True)
class Terms:
    """What a Policy says of all its objects."""

    namespace: str
    name: str
    wave: int | None
    soak: int
    action: str  # enforce, inform, or empty if each template decides
    instructions: Json  # its own ztp-apply/ annotations, which its objects inherit


def is_meant_as_policy(obj: Any) -> bool:
    """Also one whose kind or apiVersion is mistyped, which would ship unopened."""
    return kind_of(obj) == POLICY or (
        kind_of(obj).kind.lower() == "policy" and "policy-templates" in objects.mapping_at(obj, "spec")
    )


def read_terms(policy: Json, enforced_by_binding: set[str]) -> Terms:
    if kind_of(policy) != POLICY:
        raise NotCarriedError(
            Code.POLICY_MALFORMED, ("kind",), f"write kind: Policy and apiVersion: {POLICY_GROUP}/v1"
        )
    if not isinstance(dig(policy, "spec", "policy-templates"), list):
        path = ("spec", "policy-templates")
        raise NotCarriedError(Code.POLICY_MALFORMED, path, "spec.policy-templates must be a list")
    if not isinstance(policy["spec"].get("disabled"), bool | None):
        raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", "disabled"), "disabled takes true or false")
    annotations, name = objects.annotations_of(policy), objects.name_of(policy)
    action = "enforce" if name in enforced_by_binding else remediation(policy)
    wave = whole_number(annotations, options.DEPLOY_WAVE, "[-+]?")
    soak = whole_number(annotations, SOAK, r"\+?")
    instructions = {key: value for key, value in annotations.items() if key.startswith(options.PREFIX)}
    return Terms(objects.namespace_of(policy), name, wave, soak or 0, action, instructions)


def remediation(policy: Json) -> str:
    action = str(dig(policy, "spec", "remediationAction") or "").lower()
    if action not in ("", "inform", "informonly", "enforce"):
        message = "remediationAction takes inform or enforce"
        raise NotCarriedError(Code.POLICY_MALFORMED, ("spec", "remediationAction"), message)
    return action


def is_enforced(terms: Terms, own_action: str) -> bool:
    """For one template: by ACM at once, or by TALM in its wave. Nothing overrides InformOnly."""
    if own_action == "informonly":
        return False
    return terms.wave is not None or (terms.action or own_action) == "enforce"


def acts(policy: Json) -> bool:
    """Whether ACM or TALM may enforce any of it."""
    definitions = (
        entry.get("objectDefinition") for entry in objects.entries_at(policy, "spec", "policy-templates")
    )
    actions = {text_at(each, "spec", "remediationAction").lower() for each in definitions}
    own_action = text_at(policy, "spec", "remediationAction").lower()
    is_enforced = own_action == "enforce" if own_action else "enforce" in actions
    has_wave = options.DEPLOY_WAVE in objects.annotations_of(policy)
    return dig(policy, "spec", "disabled") is not True and (has_wave or is_enforced)


def enforced(policy: Json) -> Json:
    """As a binding's override leaves it."""
    return policy | {"spec": objects.mapping_at(policy, "spec") | {"remediationAction": "enforce"}}


def site_of(policy: Json) -> str:
    """Empty unless it is a site's copy."""
    return text_at(policy, "metadata", "labels", f"{POLICY_GROUP}/cluster-name")


def enforced_by_bindings(placements: list[Json]) -> set[str]:
    """The Policies that a PlacementBinding enforces, whatever they say themselves."""
    sets = {objects.name_of(p): dig(p, "spec", "policies") for p in placements if p["kind"] == "PolicySet"}
    names = set[str]()
    for binding in placements:
        if text_at(binding, "bindingOverrides", "remediationAction").lower() == "enforce":
            for subject in objects.entries_at(binding, "subjects"):
                name = text_at(subject, "name")
                members = sets.get(name) if subject.get("kind") == "PolicySet" else [name]
                names.update(map(str, members) if isinstance(members, list) else ())
    return names


def hub_namespaces(policies: list[Json], placements: list[Json]) -> set[str]:
    """Where root Policies and their placements are. What else stands there is for the hub too."""
    return {objects.namespace_of(obj) for obj in (*policies, *placements) if not site_of(obj)} - {""}


def is_in(namespaces: set[str], obj: Json) -> bool:
    """Also true for one of those Namespaces itself."""
    namespace = objects.name_of(obj) if kind_of(obj) == objects.NAMESPACE else objects.namespace_of(obj)
    return namespace in namespaces


def placements_differ(placements: list[Json]) -> bool:
    fields = ("predicates", "clusterSets", "clusterSelector", "clusters")
    choices = {
        json.dumps([dig(placement, "spec", field) for field in fields], sort_keys=True)
        for placement in placements
        if placement["kind"] in ("Placement", "PlacementRule")
    }
    return len(choices) > 1


def literal_namespaces(selector: Json) -> list[str] | None:
    """What a namespaceSelector picks on any cluster. None if that depends on the cluster's namespaces."""
    include, exclude = selector.get("include"), selector.get("exclude") or []
    if selector.get("matchLabels") or selector.get("matchExpressions"):
        return None
    if not (isinstance(include, list) and isinstance(exclude, list)):
        return None
    if not all(isinstance(name, str) and names.is_dns_label(name) for name in include):
        return None
    picked = [name for name in include if not any(fnmatchcase(name, str(pattern)) for pattern in exclude)]
    return list(dict.fromkeys(picked)) or None


def waves_by_name(policies: Iterable[tuple[Json, Terms]]) -> dict[tuple[str, str], int]:
    """Under each kind and name by which a dependency can refer to a Policy or to one of its templates."""
    waves = {}
    for policy, terms in policies:
        if terms.wave is not None:
            waves[POLICY.kind, terms.name] = terms.wave
            if site_of(policy):  # a copy is called NAMESPACE.NAME
                waves[POLICY.kind, terms.name.partition(".")[2]] = terms.wave
            for template in objects.entries_at(policy, "spec", "policy-templates"):
                definition = objects.mapping_at(template, "objectDefinition")
                waves[kind_of(definition).kind, objects.name_of(definition)] = terms.wave
    return waves


def unmet(
    dependencies: Any, wave: int | None, waves: dict[tuple[str, str], int]
) -> Iterator[tuple[int, str]]:
    """The dependencies that the order of waves does not already see to: position and title."""
    for index, dependency in enumerate(dependencies if isinstance(dependencies, list) else ()):
        kind, name = text_at(dependency, "kind"), text_at(dependency, "name")
        earlier = waves.get((kind, name))
        is_before = wave is not None and earlier is not None and earlier < wave
        if not (is_before and text_at(dependency, "compliance") == "Compliant"):
            yield index, f"{kind} {name}"


def whole_number(annotations: Json, key: str, sign: str, below: FieldPath = ()) -> int | None:
    if key not in annotations:
        return None
    text = annotations[key]
    if not (isinstance(text, str) and re.fullmatch(rf"{sign}[0-9]{{1,9}}", text)):
        message = f'annotation {key} takes a whole number in quotes, such as "10"'
        raise NotCarriedError(Code.POLICY_MALFORMED, (*below, "metadata", "annotations", key), message)
    return int(text)


class NotCarriedError(Exception):
    """The message names the cause and a way out, and never quotes a value, which may be secret."""

    def __init__(self, code: Code, path: FieldPath, message: str) -> None:
        super().__init__(message)
        self.code, self.path = code, path
