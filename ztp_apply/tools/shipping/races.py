"""Finds the Policies for which ACM has no single end state, wherever the bundle ends.

Both kinds arise where a later Policy overrides an earlier one.

- A race. The later Policy may be Compliant before the earlier one is enforced. If that answer still stands
  when its turn comes, TALM skips it. Any bundle brings that turn forward, even one that holds none of these
  objects, and so makes the skip more likely.
- A fight. TALM goes on enforcing the earlier Policy until the site is done, so the two undo each other.
  The one that writes last wins. That is decided as TALM lets go of both, so a bundle does not make it worse.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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


def find_races(templates: Sequence[ObjectTemplate], fresh_cluster: FreshCluster) -> list[Override]:
    """Return each override whose later Policy may be Compliant before the earlier one breaks it."""
    writers = list(filter(_is_written, templates))
    by_policy: dict[str, list[ObjectTemplate]] = defaultdict(list)
    for template in templates:
        by_policy[template.policy].append(template)
    races = []
    for earlier, later in Demands(writers).later_than(writers):
        if _undoes(earlier, later):
            until_then = [each for each in writers if not talm_enforces_in_order(earlier, each)]
            if _may_be_compliant(by_policy[later.policy], until_then, fresh_cluster):
                races.append(Override(earlier, later))
    return _one_for_each_pair(races)


def find_fights(templates: Sequence[ObjectTemplate]) -> list[Override]:
    """Return each override whose earlier Policy would be enforced again, against the later one."""
    writers = list(filter(_is_written, templates))
    return _one_for_each_pair(each for each in _overrides(writers) if not each.earlier.is_enforced_once)


def describe_race(race: Override) -> str:
    return (
        f"{title_of(race.later.obj)}: TALM may or may not skip {_with_wave(race.later)}, which can be "
        f"Compliant before {_with_wave(race.earlier)} undoes it, and a bundle makes the skip more likely; "
        f"let only one Policy set the field, or give Policy {race.later.policy} an object of its own"
    )


def describe_fight(fight: Override) -> str:
    return (
        f"{title_of(fight.earlier.obj)}: {_with_wave(fight.earlier)} stays enforced, and may undo "
        f"{_with_wave(fight.later)}, with or without a bundle; let only one Policy set the field, "
        f"or give Policy {fight.earlier.policy} evaluationInterval.compliant: never"
    )


def _with_wave(template: ObjectTemplate) -> str:
    return f"Policy {template.policy} (wave {template.talm_wave})"


def _overrides(writers: list[ObjectTemplate]) -> Iterator[Override]:
    """Yield each pair of which the later template undoes the earlier one."""
    demands = Demands(writers)
    for later in writers:
        for earlier in demands.affected_by_template(later):
            if talm_enforces_in_order(earlier, later) and _undoes(later, earlier):
                yield Override(earlier, later)


def _may_be_compliant(
    policy: list[ObjectTemplate], writers: list[ObjectTemplate], fresh_cluster: FreshCluster
) -> bool:
    """Return True if each of the Policy's templates may be met by the fresh cluster, or by a writer.

    A writer need only agree with a template, as the server's defaults may supply what it leaves out.
    """
    unmet = [template for template in policy if not fresh_cluster.may_meet(template)]
    demands = Demands(unmet)
    supplied = [
        demand
        for writer in writers
        for demand in demands.affected_by_template(writer)
        if not _undoes(writer, demand)
    ]
    return all(template in supplied for template in unmet)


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
