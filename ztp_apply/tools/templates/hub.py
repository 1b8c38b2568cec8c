"""Fills in a Policy's hub templates as ACM's hub does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ztp_apply.model.objects import FieldPath, Json
from ztp_apply.tools.policies.rules.templates import find


@dataclass(frozen=True)
class Scope:
    """What the templates of one Policy see for one site."""

    cluster: Json  # the site's ManagedCluster as known at a desk: its name, labels and annotations
    unknown_labels: frozenset[str]  # keys that the hub adds only at import, and that the input does not give
    policy: Json  # the root Policy
    objects: Mapping[tuple[str, str, str], Mapping[str, Json]]  # (apiVersion, kind, namespace) -> name


class Problem(NamedTuple):
    path: FieldPath  # the field whose template failed
    is_missing_value: bool
    message: str


def fill(definition: Json, scope: Scope) -> tuple[Json, list[Problem]]:
    """One objectDefinition of a Policy's policy-templates, as the hub would copy it to the site."""
    found = find("{{hub", definition)
    return definition, [Problem(found[0], False, "hub templates are not evaluated")] if found else []
