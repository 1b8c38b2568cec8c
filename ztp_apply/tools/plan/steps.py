"""What the Job will do with each manifest of a bundle's payload."""

from itertools import groupby

from ztp_apply.model.objects import Json, name_of, namespace_of
from ztp_apply.model.options import Management, OnExisting, OnMissing, Options, Wait
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.sources import Source
from ztp_apply.settings import Settings
from ztp_apply.tools.bundle.rules import packing
from ztp_apply.tools.bundle.rules.node import Split
from ztp_apply.tools.policies.rules.external import has_content


def plan(site: str | None, split: Split, settings: Settings) -> Json:
    """The payload is read back with the Job's own loader, so the plan cannot differ from the run."""
    texts = packing.payload_texts(split.payload, settings.waves)
    rules = LoadRules(settings.default_options, settings.namespace or "", settings.waves)
    manifests = load(
        [Source(key, text.encode(), is_key=True) for key, text in texts.items()], rules
    ).manifests

    def wave(manifest: Manifest) -> int:
        return manifest.wave if settings.waves else 0

    waves = groupby(sorted(manifests, key=wave), key=wave)
    return {
        "site": site,
        "installer": [_identity(obj) for obj in split.installer],
        "waves": [{"wave": number, "objects": list(map(_step, members))} for number, members in waves],
    }


def _identity(obj: Json) -> Json:
    identity = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
    return identity | {"namespace": namespace_of(obj), "name": name_of(obj)}


def _step(manifest: Manifest) -> Json:
    chosen, body = manifest.options, manifest.body()
    return _identity(body) | {
        "action": _action(chosen, body),
        "wait": f"condition={chosen.wait_condition}" if chosen.wait_condition else chosen.wait.value,
        "status": manifest.declared_status() if chosen.wait is Wait.STATUS else {},
        "approvesUpgrades": chosen.approves_upgrades,
        "soakSeconds": chosen.soak,
        "clusterVersion": chosen.versions.text if chosen.versions else "",
    }


def _action(chosen: Options, body: Json) -> str:
    if chosen.deletes:
        return "delete"
    if chosen.management is Management.UNMANAGED:
        return "skip"
    if chosen.on_missing is OnMissing.WAIT:
        is_written = has_content(body) or body["metadata"].keys() & {"labels"}
        return "merge" if chosen.on_existing.merges and is_written else "await"
    return "create" if chosen.on_existing in (OnExisting.KEEP, OnExisting.FAIL) else "create or merge"
