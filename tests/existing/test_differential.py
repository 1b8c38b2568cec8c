"""Merge, judged by the server: random live objects and partial manifests. MERGE_SEED picks another sample.

Which lists are keyed is read from the server's managedFields, which the Job does not use.
"""

import json
import os
from collections import Counter
from random import Random

import pytest

from tests.existing.random_objects import Dice
from tests.lab import objects as o
from tests.lab.api import ApiError

SEED = int(os.environ.get("MERGE_SEED", "1"))
BOOKKEEPING = ("managedFields", "resourceVersion", "generation")
COUNTER = "deprecated.daemonset.template.generation"  # which the server moves on with the template
EXTEND = {"ztp-apply/on-existing": "extend"}
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def mapping(properties, **extra):
    return {"type": "object", "properties": properties, **extra}


def array(items, list_type="atomic", *keys):
    keyed = {"x-kubernetes-list-map-keys": list(keys)} if keys else {}
    return {"type": "array", "items": items, "x-kubernetes-list-type": list_type, **keyed}


OWN_SPEC = {
    "plain": array(mapping({"name": TEXT, "size": NUMBER | {"default": 7}})),
    "tags": array(TEXT, "set"),
    "keyed": array(mapping({"id": TEXT, "count": NUMBER, "args": array(TEXT)}, required=["id"]), "map", "id"),
    "atomic": mapping(
        {"note": TEXT, "modes": array(TEXT) | {"default": ["x"]}}, **{"x-kubernetes-map-type": "atomic"}
    ),
    "byName": {"type": "object", "additionalProperties": array(NUMBER, "set")},
    "free": o.OPEN_SCHEMA,
}


def holds(declared, live):
    if isinstance(declared, dict):
        return isinstance(live, dict) and all(holds(value, live.get(key)) for key, value in declared.items())
    if isinstance(declared, list):
        return isinstance(live, list) and all(
            any(holds(entry, other) for other in live) for entry in declared
        )
    return declared == live


def assert_rest_is_kept(before, after, declared, fields, path):
    if isinstance(before, dict) and isinstance(declared, dict):
        for key in before | after:
            if key not in declared:
                assert after.get(key) == before.get(key), f"{path}.{key}"
            elif key in before:
                inner = fields.get(f"f:{key}", {})
                assert_rest_is_kept(before[key], after[key], declared[key], inner, f"{path}.{key}")
    elif isinstance(before, list):
        keyed = [(json.loads(step[2:]), inner) for step, inner in fields.items() if step[:2] in ("k:", "v:")]
        if not keyed:
            assert len(after) == len(declared), path
            assert all(map(holds, declared, after)), path
        for key, inner in keyed:
            (old,), (new,) = ([e for e in entries if holds(key, e)] for entries in (before, after))
            defaulted = ({"protocol": "TCP"} | e if isinstance(e, dict) else e for e in declared)
            ours = next((entry for entry in defaulted if holds(key, entry)), {})
            assert old == new or ours, f"{path}[{key}]"
            assert_rest_is_kept(old, new, ours, inner, f"{path}[{key}]")


def content(live):
    metadata = {key: value for key, value in live["metadata"].items() if key not in BOOKKEEPING}
    metadata["annotations"] = {k: v for k, v in metadata.get("annotations", {}).items() if k != COUNTER}
    return {key: value for key, value in live.items() if key != "status"} | {"metadata": metadata}


def with_metadata(dice, frame, fields):
    metadata = dice.some(labels=dice.texts(), annotations=dice.texts())
    return frame | fields | {"metadata": frame["metadata"] | metadata}


def pair(dice, api, frame, make):
    """A live object, and a manifest that is part of it or of another. None if no valid one turns up."""
    for attempt in range(20):
        whole = with_metadata(dice, frame, make(attempt))
        try:
            live = api.create(whole)
        except ApiError as error:
            if error.status not in (422, 500):
                raise
            continue
        source = dice.pick(whole, *[with_metadata(dice, frame, make(attempt))] * 3)
        fields = dice.part({key: value for key, value in source.items() if key not in frame})
        metadata = frame["metadata"] | dice.some(**source["metadata"])
        return live, frame | fields | {"metadata": metadata}
    return None


def run(site, policy):
    job = site.start(ZTP_ON_EXISTING=policy, ZTP_REJECT_TIMEOUT="1ms")
    job.wait()
    rows = job.status["objects"]
    return {(row["kind"], row["namespace"], row["name"]): row for row in rows}, job.writes()


def assert_merge_is_exact(site, api, pairs):
    site.payload(all=o.to_yaml(*(manifest for _, manifest in pairs)))
    (kept, _), (compared, _) = run(site, "keep"), run(site, "fail")
    assert [api.get(before) for before, _ in pairs] == [before for before, _ in pairs]
    (merged, _), (again, writes) = run(site, "merge"), run(site, "merge")
    assert [write for write in writes if write[0] != "create"] == []
    for before, manifest in pairs:
        key = (manifest["kind"], manifest["metadata"]["namespace"], manifest["metadata"]["name"])
        after, state, case = api.get(before), merged[key]["state"], (SEED, merged[key], manifest)
        case = json.dumps([*case, content(before), content(after)])  # pytest would shorten a tuple
        assert state == ("Merged" if after != before else "Unchanged") or state == "Failed", case
        assert again[key]["state"] == ("Failed" if state == "Failed" else "Unchanged"), case
        assert compared[key]["state"] == ("Unchanged" if state == "Unchanged" else "Failed"), case
        assert kept[key]["state"] == ("Unchanged" if state == "Unchanged" else "Differs"), case
        if state == "Failed":
            assert merged[key]["reason"] in ("Invalid", "ImmutableField"), case
            assert after == before, case
            assert merge_patch_is_refused(api, manifest) or "ztp-apply/replace" in merged[key]["message"], (
                case
            )
        else:
            assert holds(manifest, after), case
            fields = before["metadata"]["managedFields"][0]["fieldsV1"]
            assert_rest_is_kept(content(before), content(after), manifest, fields, str(key))
    return Counter(row["state"] for row in merged.values())


def merge_patch_is_refused(api, manifest):
    try:
        api.request("PATCH", f"{api.path(manifest)}?dryRun=All", manifest, "application/merge-patch+json")
    except ApiError as error:
        return error.status == 422
    return False


def custom_pairs(site, api, crds, rounds):
    """Each CRD moves to the site's group and into namespaces, as some allow no name but `cluster`."""
    dice, pairs = Dice(Random(SEED)), []
    namespaces = [api.create(o.namespace(o.unique("round")))["metadata"]["name"] for _ in range(rounds)]
    for crd in crds:
        version = next(version for version in crd["spec"]["versions"] if version["storage"])
        kind, schema = crd["spec"]["names"]["kind"], version["schema"]["openAPIV3Schema"]
        api.create(o.crd(site.group, kind, schema=schema))
        spec = schema["properties"]["spec"]

        def make(attempt, spec=spec):
            return {"spec": dice.from_schema(spec, 0.8 * 0.9**attempt) or {}}

        pairs += (pair(dice, api, o.obj(f"{site.group}/v1", kind, "cluster", ns), make) for ns in namespaces)
    return list(filter(None, pairs))


@pytest.fixture
def own_crds(site, api):
    yield
    for crd in api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition"):
        if crd["spec"]["group"] == site.group:
            api.delete(crd)


def built_in_pairs(api, ns, rounds):
    dice = Dice(Random(SEED))
    return [
        pair(dice, api, o.obj(*kind.split(), f"n{n}", ns), lambda _, kind=kind: dice.built_in()[kind])
        for kind in dice.built_in()
        for n in range(rounds)
    ]


def test_built_in_kinds_and_a_crd_with_every_type_of_list(site, api, ns):
    pairs = built_in_pairs(api, ns, rounds=6)
    pairs += custom_pairs(site, api, [o.crd(site.group, schema=o.spec_schema(OWN_SPEC))], rounds=12)
    counts = assert_merge_is_exact(site, api, pairs)
    assert counts["Merged"] > len(pairs) / 3
    assert counts.keys() == {"Merged", "Unchanged", "Failed"}


def loses_no_entry(before, after):
    if isinstance(before, dict):
        return isinstance(after, dict) and all(loses_no_entry(v, after.get(k)) for k, v in before.items())
    if isinstance(before, list):
        has_each = all(any(loses_no_entry(old, new) for new in after or ()) for old in before)
        return has_each and len(after or ()) >= len(before)
    return True


def test_extend(site, api, ns):
    pairs = built_in_pairs(api, ns, rounds=4)
    for _, manifest in pairs:
        manifest["metadata"]["annotations"] = manifest["metadata"].get("annotations", {}) | EXTEND
    site.payload(all=o.to_yaml(*(manifest for _, manifest in pairs)))
    (rows, _), (_, writes) = run(site, "keep"), run(site, "keep")
    assert [write for write in writes if write[0] != "create"] == []
    assert Counter(row["state"] for row in rows.values())["Merged"] > len(pairs) / 3
    for before, manifest in pairs:
        after, row = api.get(before), rows[manifest["kind"], ns, manifest["metadata"]["name"]]
        assert loses_no_entry(content(before), content(after)), (SEED, row, manifest)
        assert after == before if row["state"] == "Failed" else holds(manifest | {"metadata": {}}, after), (
            SEED,
            row,
            manifest,
        )


@pytest.mark.usefixtures("own_crds")
def test_published_crds(site, api, shared_data):
    files = sorted((shared_data / "crds").rglob("*.yaml"))
    # The largest takes the server longer to compile than all the others together.
    crds = [o.from_yaml(file.read_text())[0] for file in files if "clusterserviceversions" not in file.name]
    pairs = custom_pairs(site, api, crds, rounds=3)
    assert len({manifest["kind"] for _, manifest in pairs}) >= 20
    assert assert_merge_is_exact(site, api, pairs)["Merged"] > len(pairs) / 3
