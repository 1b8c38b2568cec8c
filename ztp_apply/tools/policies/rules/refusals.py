"""What ACM or TALM would refuse in a site's Policies, though the Job could apply their objects."""

from collections.abc import Iterator
from typing import NamedTuple

from ztp_apply.model.objects import FieldPath, Json, dig, kind_of, name_of
from ztp_apply.tools.policies.rules.policy import CONFIGURATION_POLICY, definitions_of, root_key_of

_LONGEST_NAME = 62  # A root Policy's namespace and name together must fit a label, with a dot between them.


class Refusal(NamedTuple):
    """One reason for which a Policy would never take effect."""

    position: int  # Which of the Policies it concerns.
    path: FieldPath
    why: str


def refusals(policies: list[Json]) -> Iterator[Refusal]:
    """Yield each reason for which one of a site's enabled Policies would never take effect on it."""
    namespaces: dict[str, str] = {}  # The key is a Policy's name.
    owners: dict[tuple[str, str], str] = {}  # The key is a template's kind and name.
    for position, policy in enumerate(policies):
        namespace, name = root_key_of(policy)
        if len(namespace + name) > _LONGEST_NAME:
            why = f"the hub refuses a namespace and name of over {_LONGEST_NAME} characters together"
            yield Refusal(position, ("metadata", "name"), why)
        if namespaces.setdefault(name, namespace) != namespace:
            why = f"TALM refuses two Policies of one name, and the namespace {namespaces[name]} has one too"
            yield Refusal(position, ("metadata", "name"), why)
        for definition in definitions_of(policy):
            key = (kind_of(definition).kind, name_of(definition))
            if key in owners and name_of(definition):
                why = f"ACM refuses its {' '.join(key)}, as Policy {owners[key]} has one of that name already"
                yield Refusal(position, ("spec", "policy-templates"), why)
            owners.setdefault(key, name)
            has_action = dig(policy, "spec", "remediationAction") or dig(
                definition, "spec", "remediationAction"
            )
            if kind_of(definition) == CONFIGURATION_POLICY and not has_action:
                why = f"the hub refuses it, as neither it nor its {' '.join(key)} has a remediationAction"
                yield Refusal(position, ("spec",), why)
