"""Decides what one site's bundle ships, so that the site is never worse off than with ACM alone.

`decide` passes the site's manifests through these steps, each of which has a module of its own:

1. What would disable the Job is left to ACM (`own_objects`).
2. On the way to a hub, the waves that would mislead TALM are left to it (`handover`).
   Policies whose outcome any bundle could make worse are refused (`races`).
3. A manifest that only deletes is reduced to a name, and one for a platform default is made to merge.
4. A Secret's values ship only where the user has allowed that (`secret_values`).
5. The installer gets the node configuration that is known to be safe there (`node`).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ztp_apply.model import objects, options
from ztp_apply.model.objects import Json, listing
from ztp_apply.model.options import Management, OnExisting, OnMissing
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.payload.manifest import Manifest
from ztp_apply.settings import Settings
from ztp_apply.tools.formats.frame import Frame
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.policies.rules import external
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate
from ztp_apply.tools.policies.rules.origin import origins_of
from ztp_apply.tools.shipping import handover, node, races, secret_values
from ztp_apply.tools.shipping.fresh_cluster import FreshCluster
from ztp_apply.tools.shipping.own_objects import OwnObjects

# What a manifest list must include, by a ClusterInstance's cpuArchitecture. An x86_64 site needs no note.
_PLATFORMS = {"aarch64": "linux/arm64", "multi": "both linux/amd64 and linux/arm64"}


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """Everything besides its manifests that decides what a site's bundle may ship."""

    place: Place  # The input as a whole, for a finding on objects that were left out.
    settings: Settings
    frame: Frame
    cluster: SiteCluster | None = None
    is_image_based: bool = False
    has_hub: bool = True  # ACM and TALM take over after the Job.
    allows_secrets: bool = False
    allows_races: bool = False
    templates: Sequence[ObjectTemplate] = ()  # What the site's Policies demand.
    left_out: Sequence[ObjectTemplate] = ()  # What ACM will enforce on the site, but the Job will not.
    statuses: node.Statuses = field(default_factory=dict)
    extra_manifests: Sequence[Json] = ()  # What else the site's installer gets.


@dataclass(frozen=True)
class Shipment:
    """What a site's bundle ships, and what the user should know about that."""

    manifests: list[Manifest]  # The installer's are among them.
    split: node.Split
    secrets: list[Manifest]  # Those of the manifests that show a Secret's values.
    cut: handover.Cut | None
    findings: list[Finding]


def decide(manifests: Sequence[Manifest], around: Circumstances) -> Shipment:
    """Return what ships of a site's manifests, which must be readable and free of duplicates."""
    own_objects = OwnObjects(around.frame, around.settings)
    findings: list[Finding] = []
    harmless: list[Manifest] = []
    left_to_acm: list[Manifest] = []
    for manifest in manifests:
        if harm := own_objects.harm_from(manifest):
            left_to_acm.append(manifest)
            findings.append(_on_harm(manifest, harm))
        else:
            harmless.append(_as_it_ships(manifest, around.cluster))
    findings += map(_on_upgrade, filter(_is_an_unasked_upgrade, manifests))

    cut = None
    if around.has_hub:
        dependents = _cut_before_dependents(harmless, left_to_acm)
        fresh_cluster = FreshCluster(around.extra_manifests, around.is_image_based)
        cut = handover.find_cut(harmless, around.templates, around.left_out, fresh_cluster, dependents)
        findings += _on_overrides(manifests, around, fresh_cluster)
    shipped = [manifest for manifest in harmless if cut is None or manifest.wave < cut.wave]
    if cut:
        findings += _on_cut(cut, harmless)

    secrets = list(filter(_shows_a_secret, shipped))
    if secrets:
        findings.append(_on_secrets(secrets, around.allows_secrets))

    split = _split(shipped, around)
    findings += split.notes
    findings += _on_architecture(around.cluster)
    return Shipment(shipped, split, secrets, cut, findings)


def _split(manifests: list[Manifest], around: Circumstances) -> node.Split:
    if around.is_image_based or around.settings.dry_run:  # Nothing is rendered, or nothing may be written.
        return replace(node.all_in_payload(manifests), faults=node.invalid_values(manifests, around.cluster))
    namespace = around.settings.namespace or ""
    return node.split(manifests, around.statuses, namespace, around.extra_manifests, around.cluster)


def _on_harm(manifest: Manifest, harm: str) -> Finding:
    if origins_of(manifest):
        policies = listing([origin.name for origin in origins_of(manifest)])
        message = f"Policy {policies}: {manifest.title}: left to ACM: {harm}"
        return Finding(manifest.place, Level.NOTE, message, Code.LEFT_TO_ACM)
    advice = "remove the manifest, or move the Job with --set CONFIGMAP_NAMESPACE=NAME"
    return Finding(manifest.place, Level.ERROR, f"{manifest.title}: {harm}; {advice}", Code.LEFT_TO_ACM)


def _cut_before_dependents(manifests: list[Manifest], left_to_acm: list[Manifest]) -> handover.Cut | None:
    """Return a cut before the first Policy that may depend on one that the Job leaves NonCompliant."""
    if not left_to_acm:
        return None
    first = min(left_to_acm, key=lambda manifest: manifest.wave)
    for manifest in sorted(manifests, key=lambda manifest: manifest.wave):
        dependents = [origin.name for origin in origins_of(manifest) if origin.has_dependencies]
        if dependents and manifest.wave > first.wave:
            reason = f"Policy {listing(dependents)} has dependencies, and {first.title} is left to ACM"
            return handover.cut_before(manifest, reason, manifests)
    return None


def _on_cut(cut: handover.Cut, manifests: list[Manifest]) -> Iterator[Finding]:
    """Yield the note on the cut, and an error for each plain manifest behind it, which TALM never sees."""
    message = f"the bundle ends before wave {cut.wave}, and leaves the rest to TALM: {cut.reason}"
    yield Finding(cut.cause.place, Level.NOTE, message, Code.LEFT_TO_ACM)
    for manifest in manifests:
        if manifest.wave >= cut.wave and not origins_of(manifest):
            message = (
                f"{manifest.title}: nothing would apply it, as the bundle ends before wave {cut.wave}; "
                "put it in a Policy, or give it an earlier wave"
            )
            yield Finding(manifest.place, Level.ERROR, message, Code.LEFT_TO_ACM)


def _on_overrides(
    manifests: Sequence[Manifest], around: Circumstances, fresh_cluster: FreshCluster
) -> Iterator[Finding]:
    """Yield a finding for each pair of Policies with which ACM has no single end state."""
    templates = [*around.templates, *around.left_out]
    level = Level.WARNING if around.allows_races else Level.ERROR
    way_out = "" if around.allows_races else ", or give bundle --allow-races"
    overrides = races.find_overrides(templates)
    for race in races.find_races(overrides, templates, fresh_cluster):
        place = race.override.place_among(manifests) or around.place
        yield Finding(place, level, races.describe_race(race) + way_out, Code.POLICY_RACE)
    for fight in races.find_fights(overrides):
        place = fight.place_among(manifests) or around.place
        yield Finding(place, level, races.describe_fight(fight) + way_out, Code.POLICY_RACE)


def _as_it_ships(manifest: Manifest, cluster: SiteCluster | None) -> Manifest:
    if manifest.options.deletes:
        return _only_named(manifest)
    if _is_a_plain_platform_default(manifest):
        return _merged_into_the_default(manifest, cluster)
    return manifest


def _only_named(manifest: Manifest) -> Manifest:
    """Return the manifest without its content, which a deletion does not need and which may be secret."""
    body = manifest.body()
    metadata = {key: value for key, value in body["metadata"].items() if key in ("name", "namespace")}
    annotations = objects.annotations_of(body)
    if options.DEPLOY_WAVE in annotations:
        metadata["annotations"] = {options.DEPLOY_WAVE: annotations[options.DEPLOY_WAVE]}
    named = {"apiVersion": manifest.api_version, "kind": manifest.kind, "metadata": metadata}
    return replace(manifest, encoded=objects.compact_json(named).encode(), encoded_status=b"{}")


def _is_a_plain_platform_default(manifest: Manifest) -> bool:
    """Return True for an object that the platform makes, if no annotation says what to do as it exists."""
    has_own_instruction = options.ON_EXISTING in dict(manifest.instructions)
    if has_own_instruction or manifest.options.management is not Management.MANAGED:
        return False
    metadata = {"name": manifest.name}
    return external.is_platform_default(
        {"apiVersion": manifest.api_version, "kind": manifest.kind, "metadata": metadata}
    )


def _is_an_unasked_upgrade(manifest: Manifest) -> bool:
    """Return True for a ClusterVersion that starts an upgrade, with no annotation that says to merge it."""
    is_unasked = manifest.group_kind == objects.CLUSTER_VERSION and _is_a_plain_platform_default(manifest)
    return is_unasked and bool(objects.dig(manifest.body(), "spec", "desiredUpdate"))


def _on_upgrade(manifest: Manifest) -> Finding:
    message = (
        f"{manifest.title}: spec.desiredUpdate would start an upgrade while the cluster installs; "
        f"if you mean that, annotate it {options.ON_EXISTING}: extend"
    )
    return Finding(manifest.place, Level.ERROR, message, Code.INVALID_VALUE)


def _merged_into_the_default(manifest: Manifest, cluster: SiteCluster | None) -> Manifest:
    """Return the manifest with the instructions that a Policy's copy of the object would get."""
    instructions = dict(manifest.instructions)
    chosen = manifest.options
    if not chosen.on_existing.merges:
        instructions[options.ON_EXISTING] = OnExisting.EXTEND.value
        chosen = replace(chosen, on_existing=OnExisting.EXTEND)
    will_be_made = not external.is_left_to_the_user(
        manifest.body(), cluster.lacks if cluster else _lacks_none
    )
    if will_be_made and options.ON_MISSING not in instructions:
        # Created first, a partial manifest would keep the platform from making its whole default.
        instructions[options.ON_MISSING] = OnMissing.WAIT.value
        chosen = replace(chosen, on_missing=OnMissing.WAIT)
    return replace(manifest, options=chosen, instructions=tuple(instructions.items()))


def _lacks_none(_capability: str | None) -> bool:
    return False


def _shows_a_secret(manifest: Manifest) -> bool:
    return b"Secret" in manifest.encoded and secret_values.holds_secret(manifest.body())


def _on_secrets(secrets: list[Manifest], is_allowed: bool) -> Finding:
    titles = listing([manifest.title for manifest in secrets])
    if is_allowed:
        message = (
            f"{titles}: the payload ships as a Secret, "
            "but the bundle itself shows it to whoever can read it, in Git or on the hub"
        )
        return Finding(secrets[0].place, Level.WARNING, message, Code.SECRET_IN_BUNDLE)
    message = (
        f"{titles}: the bundle would show the values to whoever can read Git or the hub's ConfigMap; "
        "leave each to ACM with --exclude or its Policy's annotation ztp-apply/exclude, "
        "or give --allow-secrets"
    )
    return Finding(secrets[0].place, Level.ERROR, message, Code.SECRET_IN_BUNDLE)


def _on_architecture(cluster: SiteCluster | None) -> Iterator[Finding]:
    if cluster and cluster.architecture in _PLATFORMS:
        message = (
            f"spec.cpuArchitecture is {cluster.architecture}, so the Job starts only if --image is a "
            f"manifest list, or an image, for {_PLATFORMS[cluster.architecture]}"
        )
        yield Finding(cluster.place, Level.NOTE, message, Code.IMAGE_ARCHITECTURE)
