"""What the Job will do with each manifest of a bundle's payload, and which Policies ask for it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from ztp_apply.model.objects import GroupKind, Json, name_of, namespace_of
from ztp_apply.model.options import Management, OnExisting, OnMissing, Options, Wait
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.sources import Source
from ztp_apply.tools.formats import packing
from ztp_apply.tools.policies.rules.external import has_content
from ztp_apply.tools.policies.rules.origin import PolicyState, PolicySummary, origins_of
from ztp_apply.tools.shipping.handover import Cut
from ztp_apply.tools.site import Site

# This finds a manifest again after it has been packed and read back.
_Key = tuple[GroupKind, str, str, int]


def plan(site: Site) -> Json:
    """Return the site's plan.

    The payload is read back with the Job's own loader, so the plan cannot differ from the run.
    """
    settings = site.settings
    texts = packing.payload_texts(site.split.payload, settings.waves)
    sources = [Source(key, text.encode(), is_key=True) for key, text in texts.items()]
    rules = LoadRules(settings.default_options, settings.namespace or "", settings.waves)
    manifests = load(sources, rules).manifests
    policies: dict[_Key, list[Json]] = defaultdict(list)
    for manifest in site.manifests:
        policies[_key_of(manifest)] += _policies_behind(manifest)
    rendered = {
        (manifest.kind, manifest.name): _policies_behind(manifest) for manifest in site.split.rendered
    }

    def wave_of(manifest: Manifest) -> int:
        return manifest.wave if settings.waves else 0

    return {
        "site": site.cluster.name if site.cluster else None,
        "policies": [summary._asdict() for summary in _after_the_cut(site)],
        "installer": [
            _identity(obj) | {"policies": rendered.get((obj["kind"], name_of(obj)), [])}
            for obj in site.split.installer
        ],
        "waves": [
            {"wave": number, "objects": [_step(member, policies[_key_of(member)]) for member in members]}
            for number, members in groupby(sorted(manifests, key=wave_of), key=wave_of)
        ],
        "leftToTALM": _cut(site.cut) if site.cut else None,
    }


def _cut(cut: Cut) -> Json:
    return {"fromWave": cut.wave, "reason": cut.reason, "policies": list(cut.policies)}


def _after_the_cut(site: Site) -> Iterator[PolicySummary]:
    """Yield the site's Policies, with what the end of its bundle means for each."""
    shipped = {origin.name for manifest in site.manifests for origin in origins_of(manifest)}
    for summary in site.policies:
        if not site.cut or summary.name not in site.cut.policies:
            yield summary
        elif summary.name in shipped:
            yield summary._replace(state=PolicyState.PARTLY_BUNDLED)
        else:
            yield summary._replace(state=PolicyState.LEFT_TO_ACM)


def _key_of(manifest: Manifest) -> _Key:
    name = manifest.name or json.dumps([manifest.body(), manifest.declared_status()], sort_keys=True)
    return manifest.group_kind, manifest.namespace, name, manifest.wave


def _policies_behind(manifest: Manifest) -> list[Json]:
    keys = dict.fromkeys((origin.namespace, origin.name) for origin in origins_of(manifest))
    return [{"namespace": namespace, "name": name} for namespace, name in keys]


def _identity(obj: Json) -> Json:
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "namespace": namespace_of(obj),
        "name": name_of(obj),
    }


def _step(manifest: Manifest, policies: list[Json]) -> Json:
    chosen = manifest.options
    body = manifest.body()
    return _identity(body) | {
        "action": _action(chosen, body),
        "wait": f"condition={chosen.wait_condition}" if chosen.wait_condition else chosen.wait.value,
        "status": manifest.declared_status() if chosen.wait is Wait.STATUS else {},
        "approvesUpgrades": chosen.approves_upgrades,
        "soakSeconds": chosen.soak,
        "clusterVersion": chosen.versions.text if chosen.versions else "",
        "policies": policies,
    }


def _action(chosen: Options, body: Json) -> str:
    if chosen.deletes:
        return "delete"
    if chosen.management is Management.UNMANAGED:
        return "skip"
    if chosen.on_missing is OnMissing.WAIT:
        is_written = has_content(body) or "labels" in body["metadata"]
        return "merge" if chosen.on_existing.merges and is_written else "await"
    return "create" if chosen.on_existing in (OnExisting.KEEP, OnExisting.FAIL) else "create or merge"
