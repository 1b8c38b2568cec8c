"""Draws a payload and its settings from a seed."""

from tests.lab.soak import copies, creating, existing, ordering
from tests.lab.soak.plan import Plan

# With the share of payloads that have each. Those that bring a namespace or a kind come first.
PARTS = {
    creating.own_namespace: 0.7,
    creating.late_namespace: 0.5,
    creating.own_kind: 0.4,
    creating.late_kind: 0.4,
    creating.run_owner: 0.2,
    creating.plain_objects: 1,
    creating.generated_name: 0.5,
    creating.unknown_field: 0.3,
    creating.version_gate: 0.3,
    ordering.exported_dependent: 0.3,
    ordering.token_secret: 0.3,
    ordering.token_of_a_late_account: 0.2,
    ordering.limit_range: 0.3,
    ordering.quota: 0.2,
    ordering.other_governor: 0.2,
    ordering.prerequisite_deleted_meanwhile: 0.15,
    creating.self_removing_job: 0.3,
    creating.deleted_meanwhile: 0.3,
    creating.awaited: 0.3,
    existing.changed_by_a_later_wave: 0.5,
    copies.copies_across_waves: 0.8,
    copies.awaited_before_a_later_patch: 0.5,
    copies.awaited_without_a_name: 0.3,
    copies.job_in_two_waves: 0.3,
    copies.undone_meanwhile: 0.2,
    existing.identical: 0.5,
    existing.kept: 0.5,
    existing.merged: 0.5,
    existing.extended: 0.3,
    existing.replaced: 0.2,
    existing.upgraded_kind: 0.1,
    existing.made_by_another: 0.3,
    existing.on_its_way_out: 0.2,
    existing.removed: 0.4,
    existing.left_alone: 0.3,
}
HOPELESS_PARTS = (
    creating.invalid_object,
    creating.refused_field,
    creating.failing_job,
    existing.forbidden_difference,
    existing.immutable_difference,
)
_HOPELESS_SHARE = 0.1


def draw(rng, site):
    settings = {
        "ZTP_MAX_WORKERS": rng.choice([1, 4, 16, 16]),
        "ZTP_ON_EXISTING": rng.choice([None, None, "merge", "fail"]),
        "ZTP_WAIT": rng.choice([None, None, None, "ready"]),
        "ZTP_WAVES": rng.choice([None, "true"]),
        "ZTP_STRICT": rng.choice([None, None, None, None, "true"]),
    }
    parts = [part for part, share in PARTS.items() if rng.random() < share]
    if rng.random() < _HOPELESS_SHARE:
        parts.append(rng.choice(HOPELESS_PARTS))
    return compose(rng, site, parts, **settings)


def compose(rng, site, parts, **settings):
    plan = Plan(rng, site, settings)
    for part in parts:
        part(plan)
    return plan
