"""Finds the Policies for which ACM has no single end state, wherever the bundle ends.

Where a later Policy overrides an earlier one, timing can decide between them in two ways.

- One of the two may be Compliant before TALM has enforced the earlier. TALM may then skip the later one,
  or go on to it before the earlier has written.
- TALM goes on enforcing the earlier Policy until the site is done, so the two fight, and the last to write
  wins.

Any bundle hurries TALM on, even one that holds none of these objects, and so changes the odds.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ztp_apply.model.objects import name_of
from ztp_apply.payload.findings import Place
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate
from ztp_apply.tools.policies.rules.policy import title_of
from ztp_apply.tools.shipping.demands import (
    Demands,
    ObjectChange,
    ObjectName,
    talm_enforces_in_order,
    violates,
)
from ztp_apply.tools.shipping.fresh_cluster import FreshCluster


class Override(NamedTuple):
    """Two templates that cannot both hold, in the order in which TALM enforces them."""

    earlier: ObjectTemplate
    later: ObjectTemplate

    def place_among(self, manifests: Sequence[Manifest]) -> Place | None:
        """Return where the later template stands, or else the earlier. Both may have been left out."""
        for template in (self.later, self.earlier):
            for manifest in manifests:
                is_its_object = ObjectName.of_manifest(manifest) == ObjectName.of_object(template.obj)
                if is_its_object and manifest.wave == template.wave:
                    return manifest.place
        return None


class Race(NamedTuple):
    """An override, and the one of its Policies that may be Compliant too soon."""

    override: Override
    policy: str


def find_overrides(templates: Sequence[ObjectTemplate]) -> list[Override]:
    """Return each pair of templates that TALM enforces, and of which one undoes the other."""
    writers = list(filter(_is_written, templates))
    demands = Demands(writers)
    overrides = []
    for writer in writers:
        for other in demands.affected_by_template(writer):
            for pair in (Override(writer, other), Override(other, writer)):
                if talm_enforces_in_order(*pair) and _undoes(writer, other):
                    overrides.append(pair)
    return overrides


def find_races(
    overrides: Sequence[Override], templates: Sequence[ObjectTemplate], fresh_cluster: FreshCluster
) -> list[Race]:
    """Return each Policy that may be Compliant before the earlier one of its override has written."""
    suspects = [Race(pair, each.policy) for pair in _one_for_each_pair(overrides) for each in pair]
    return [race for race in suspects if _may_be_compliant(race, templates, fresh_cluster)]


def find_fights(overrides: Sequence[Override]) -> list[Override]:
    """Return each override whose earlier Policy would be enforced again, against the later one."""
    return _one_for_each_pair(each for each in overrides if not _is_enforced_once(each.earlier))


def describe_race(race: Race) -> str:
    earlier, later = race.override
    return (
        f"{title_of(later.obj)}: {_with_wave(earlier)} may win over {_with_wave(later)}, as Policy "
        f"{race.policy} can be Compliant before its turn, and a bundle makes that more likely; "
        f"let only one Policy set the field, or give Policy {race.policy} an object of its own"
    )


def describe_fight(fight: Override) -> str:
    return (
        f"{title_of(fight.earlier.obj)}: {_with_wave(fight.earlier)} stays enforced, and may undo "
        f"{_with_wave(fight.later)}, and a bundle changes the odds; let only one Policy set the field, "
        f"or give Policy {fight.earlier.policy} evaluationInterval: {{compliant: never}} "
        "and no namespaceSelector"
    )


def _with_wave(template: ObjectTemplate) -> str:
    return f"Policy {template.policy} (wave {template.talm_wave})"


def _may_be_compliant(race: Race, templates: Sequence[ObjectTemplate], fresh_cluster: FreshCluster) -> bool:
    """Return True if the fresh cluster, or another Policy up to the earlier one, may meet each template.

    Another Policy need only agree with a template, as the server's defaults may supply what it leaves out.
    """
    unmet = [each for each in templates if each.policy == race.policy and not fresh_cluster.may_meet(each)]
    writers = [
        each
        for each in filter(_is_written, templates)
        if each.policy != race.policy and not talm_enforces_in_order(race.override.earlier, each)
    ]
    demands = Demands(unmet)
    supplied = [
        demand
        for writer in writers
        for demand in demands.affected_by_template(writer)
        if not _undoes(writer, demand)
    ]
    return all(template in supplied for template in unmet)


def _is_enforced_once(template: ObjectTemplate) -> bool:
    """Return True if ACM does not evaluate the template again, once it has been Compliant.

    ACM asks whether a namespaceSelector has news before it looks at the interval, and one that no object
    uses always has. So in spite of `never`, its own write or a restart makes it evaluate such a Policy.
    """
    return template.compliant_interval == "never" and not template.namespace_selector


def _is_written(template: ObjectTemplate) -> bool:
    """Return False for a template that ACM only compares, as it does one without a name."""
    return not template.is_observed and bool(name_of(template.obj))


def _undoes(writer: ObjectTemplate, other: ObjectTemplate) -> bool:
    """Return True if enforcing `writer` makes `other` NonCompliant. ACM never writes a status."""
    return violates(replace(ObjectChange.by_acm(writer), status={}), other)


def _one_for_each_pair(overrides: Iterable[Override]) -> list[Override]:
    """Return only the first override between any two Policies."""
    first: dict[tuple[str, str], Override] = {}
    for override in overrides:
        first.setdefault((override.earlier.policy, override.later.policy), override)
    return list(first.values())
