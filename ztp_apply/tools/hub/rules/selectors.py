"""Label selectors as a desk can judge them: a cluster matches, does not match, or only the hub can tell."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ztp_apply.model import matching, names
from ztp_apply.model.objects import Json, entries_at, mapping_at, text_at
from ztp_apply.tools.hub.rules.clusters import SiteCluster


class Undecided(NamedTuple):
    """The answer to a question that only the hub can settle."""

    why: str


Answer = bool | Undecided


def any_of(answers: Iterable[Answer]) -> Answer:
    """Return True if one answer is True. An undecided answer counts only if none is."""
    return _settled(list(answers), by=True)


def all_of(answers: Iterable[Answer]) -> Answer:
    """Return False if one answer is False. An undecided answer counts only if none is."""
    return _settled(list(answers), by=False)


def selects(selector: Json, cluster: SiteCluster) -> Answer:
    """Return whether a label selector matches the cluster, once the hub has imported it."""
    fault = _shape_fault(selector)
    if fault:
        return Undecided(fault)
    return all_of(_holds(requirement, cluster) for requirement in requirements_of(selector))


def requirements_of(selector: Json) -> list[Json]:
    """Return the selector's matchExpressions, with its matchLabels written the same way."""
    if _shape_fault(selector):
        return []
    labels = mapping_at(selector, "matchLabels")
    equalities = [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]
    return [*equalities, *entries_at(selector, "matchExpressions")]


def is_well_formed(requirement: Json) -> bool:
    """Return True if Kubernetes can turn the requirement into a selector."""
    values = requirement.get("values")
    if not names.is_label_key(text_at(requirement, "key")):
        return False
    if requirement.get("operator") in ("Exists", "DoesNotExist"):
        return not values
    has_values = isinstance(values, list) and bool(values) and all(map(_is_label_value, values))
    return requirement.get("operator") in ("In", "NotIn") and has_values


def _is_label_value(value: Any) -> bool:
    return isinstance(value, str) and names.is_label_value(value)


def _shape_fault(selector: Json) -> str:
    strays = selector.keys() - {"matchLabels", "matchExpressions"}
    if strays:
        return f"has {min(strays)} in a label selector, which takes matchLabels and matchExpressions"
    if not isinstance(selector.get("matchLabels"), dict | None):
        return "has matchLabels that are not a mapping"
    if (selector.get("matchExpressions") or []) != entries_at(selector, "matchExpressions"):
        return "has matchExpressions that are not a list of requirements"
    return ""


def _holds(requirement: Json, cluster: SiteCluster) -> Answer:
    key = text_at(requirement, "key")
    if not is_well_formed(requirement):
        return Undecided(f"has a malformed requirement on the label {key}; are its values in quotes?")
    if cluster.is_label_unknown(key):
        return Undecided(
            f"selects by the label {key}, which the hub sets at import; "
            "give --clusters a ManagedCluster that has it"
        )
    return matching.selects({"matchExpressions": [requirement]}, cluster.labels)


def _settled(answers: list[Answer], by: bool) -> Answer:
    if by in answers:
        return by
    return next((answer for answer in answers if isinstance(answer, Undecided)), not by)
