"""Finds the wave at which a bundle must end, so that TALM finishes the site as it would without the Job.

When a cluster is imported, TALM skips for good each Policy that is Compliant, and enforces the others in the
order of their waves. It looks again at one that declares a status, but an evaluationInterval can keep the old
answer standing, so any Policy may be skipped. That is harmless while Policies agree. Where a later Policy
overrides an earlier one, the Job can mislead TALM in four ways:

1. The Job applies both. The earlier Policy is then NonCompliant and the later one Compliant, so TALM
   enforces the earlier and skips the later. The bundle therefore ends before the overriding wave.
2. The Job applies the earlier one, where the fresh cluster met the later one, which TALM would have skipped.
   TALM now enforces it, and may delete what it would have left. The bundle ends before the earlier one.
3. The Job applies the earlier one, whose status then reaches the hub late. TALM orders it enforced, hears
   that it is Compliant, and goes on at once, so the earlier one may write after the later. Under ACM alone
   it is not Compliant until it has written. The bundle ends before the earlier one.
4. The Job applies neither, but makes the later one Compliant all the same, as when waves 1 and 3 pause a
   pool and wave 2 resumes it. TALM enforces wave 2 and skips wave 3. The bundle therefore ends before
   the first wave that writes any object of such a Policy.

An earlier end leaves more Policies to TALM, so the last rule is applied until the end stops moving.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ztp_apply.model.objects import listing
from ztp_apply.model.options import Management
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate
from ztp_apply.tools.policies.rules.origin import origins_of
from ztp_apply.tools.policies.rules.policy import title_of
from ztp_apply.tools.shipping.demands import Demands, ObjectChange, ObjectName, changes_anything, violates
from ztp_apply.tools.shipping.fresh_cluster import FreshCluster
from ztp_apply.tools.shipping.races import find_overrides


@dataclass(frozen=True)
class Cut:
    """The end of a bundle. This wave and all later ones are left to TALM."""

    wave: int
    reason: str
    policies: tuple[str, ...]  # Those that have an object in one of these waves.
    cause: Manifest  # The object in this wave that the reason is about.


def find_cut(
    manifests: Sequence[Manifest],
    templates: Sequence[ObjectTemplate],
    left_out: Sequence[ObjectTemplate],
    fresh_cluster: FreshCluster,
    no_later_than: Cut | None,
) -> Cut | None:
    """Return where the bundle must end, or None if every wave can ship.

    `templates` are what the manifests were made from. ACM enforces those in `left_out` too, but the Job
    never applies them.
    """
    in_order = sorted(manifests, key=lambda manifest: manifest.wave)
    managed = [manifest for manifest in in_order if manifest.options.management is not Management.UNMANAGED]
    cut = no_later_than
    if override := _first_override(_before(cut, managed), templates):
        cut = cut_before(*override, manifests)
    if breach := _first_breach(_before(cut, managed), [*templates, *left_out], fresh_cluster):
        cut = cut_before(*breach, manifests)
    if overridden := _first_overridden(_before(cut, managed), [*templates, *left_out]):
        cut = cut_before(*overridden, manifests)
    while misleading := _first_misleading(_before(cut, managed), templates, left_out, cut):
        cut = cut_before(*misleading, manifests)
    return cut


def cut_before(cause: Manifest, reason: str, manifests: Sequence[Manifest]) -> Cut:
    """Return the cut that leaves the wave of `cause`, and all later waves, to TALM."""
    rest = sorted((each for each in manifests if each.wave >= cause.wave), key=lambda each: each.wave)
    policies = dict.fromkeys(origin.name for manifest in rest for origin in origins_of(manifest))
    return Cut(cause.wave, reason, tuple(policies), cause)


def _before(cut: Cut | None, manifests: list[Manifest]) -> list[Manifest]:
    return [manifest for manifest in manifests if cut is None or manifest.wave < cut.wave]


def _first_override(
    manifests: list[Manifest], templates: Sequence[ObjectTemplate]
) -> tuple[Manifest, str] | None:
    """Return the first manifest that makes a Policy NonCompliant after the Job has applied it, and why."""
    demands = Demands(templates)
    for manifest in manifests:
        for demand in demands.affected_by_manifest(manifest):
            if _is_applied_by_then(demand, manifest) and violates(ObjectChange.by_the_job(manifest), demand):
                return manifest, (
                    f"{_describe_write(manifest)}, "
                    f"which would leave Policy {demand.policy} (wave {demand.wave}) NonCompliant"
                )
    return None


def _is_applied_by_then(demand: ObjectTemplate, manifest: Manifest) -> bool:
    if demand.wave == manifest.wave:
        # One wave's templates for one object are combined into the manifest, so only others can suffer.
        return manifest.options.deletes and ObjectName.of_object(demand.obj) != ObjectName.of_manifest(
            manifest
        )
    return demand.wave is not None and demand.wave < manifest.wave


def _first_breach(
    shipped: list[Manifest], everything: list[ObjectTemplate], fresh_cluster: FreshCluster
) -> tuple[Manifest, str] | None:
    """Return the first manifest that makes a Policy NonCompliant which TALM might have skipped, and why."""
    unmet = {template.policy for template in everything if not fresh_cluster.may_meet(template)}
    demands = Demands(each for each in everything if each.talm_wave is not None and each.policy not in unmet)
    for manifest in filter(changes_anything, shipped):
        authors = {origin.name for origin in origins_of(manifest)}
        for demand in demands.affected_by_manifest(manifest):
            is_anothers = authors and demand.policy not in authors
            if is_anothers and violates(ObjectChange.by_the_job(manifest), demand):
                return manifest, (
                    f"{_describe_write(manifest)}, which would make TALM enforce Policy {demand.policy} "
                    f"(wave {demand.talm_wave}); alone it skips that Policy if the fresh cluster meets it"
                )
    return None


def _first_overridden(
    shipped: list[Manifest], everything: list[ObjectTemplate]
) -> tuple[Manifest, str] | None:
    """Return the first manifest that meets a Policy for whose enforcement TALM must wait, and why."""
    overrides = find_overrides(everything)
    demands = Demands(each.earlier for each in overrides)
    for manifest in filter(changes_anything, shipped):
        for demand in demands.affected_by_manifest(manifest):
            if origins_of(manifest) and not violates(ObjectChange.by_the_job(manifest), demand):
                later = next(each.later for each in overrides if each.earlier is demand)
                return manifest, (
                    f"with {manifest.title} in place, TALM might not wait for Policy {demand.policy}, "
                    f"which would then undo Policy {later.policy} (wave {later.talm_wave})"
                )
    return None


def _first_misleading(
    shipped: list[Manifest],
    templates: Sequence[ObjectTemplate],
    left_out: Sequence[ObjectTemplate],
    cut: Cut | None,
) -> tuple[Manifest, str] | None:
    """Return the first manifest through which TALM might skip a Policy that it will need, and why."""
    left_to_talm = [each for each in templates if cut and each.wave is not None and each.wave >= cut.wave]
    everything = [*templates, *left_out]
    needed = _needed_later([*left_to_talm, *left_out], everything)
    if not needed:
        return None
    demands = Demands(template for template in everything if template.policy in needed)
    writes = [
        (manifest, demand)
        for manifest in filter(changes_anything, shipped)
        for demand in demands.affected_by_manifest(manifest)
    ]
    # TALM cannot skip a Policy that the Job leaves NonCompliant.
    kept = {
        demand.policy for manifest, demand in writes if violates(ObjectChange.by_the_job(manifest), demand)
    }
    for manifest, demand in writes:
        if demand.policy not in kept and origins_of(manifest):
            earlier = needed[demand.policy]
            return manifest, (
                f"with {manifest.title} in place, TALM might skip Policy {demand.policy} as Compliant, and "
                f"then undo it by enforcing Policy {earlier.policy} on {title_of(earlier.obj)}"
            )
    return None


def _needed_later(
    enforced: list[ObjectTemplate], everything: list[ObjectTemplate]
) -> dict[str, ObjectTemplate]:
    """Return each Policy that TALM may skip although it overrides one of `enforced`, with that template."""
    needed: dict[str, ObjectTemplate] = {}
    for earlier, later in Demands(everything).later_than(enforced):
        if violates(ObjectChange.by_acm(earlier), later):
            needed.setdefault(later.policy, earlier)
    return needed


def _describe_write(manifest: Manifest) -> str:
    names = [origin.name for origin in origins_of(manifest)]
    author = f"Policy {listing(names)}" if names else "a plain manifest"
    verb = "deletes" if manifest.options.deletes else "sets"
    return f"{author} {verb} {manifest.title}"
