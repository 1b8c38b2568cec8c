"""What the ztp-apply/ annotations make of a manifest, and the warnings that reading carries."""

import json

import pytest

from tests.lab import objects as o
from tests.payload.test_loader import HEAD, ONLY_WARNS, read
from ztp_apply.model.options import Options, Wait
from ztp_apply.payload import limits

STATUS = {"phase": "Ready"}
SPEC = {"strategy": {"type": "Recreate"}, "ports": [{"name": "a"}]}


def widget(instructions, name="w", **fields):
    annotations = {f"ztp-apply/{key}": value for key, value in instructions.items()}
    metadata = {"namespace": "ns", "annotations": annotations} | ({"name": name} if name else {})
    return o.to_yaml({"apiVersion": "a.b/v1", "kind": "Widget", "metadata": metadata, **fields})


def only(text, **rules):
    (manifest,) = read(text, **rules).manifests
    return manifest


def test_instructions_are_read_and_never_stored():
    given = {
        "on-existing": "extend",
        "wait": "status",
        "soak": "1m30s",
        "replace": "spec.strategy, spec.ports",
    }
    manifest = only(widget(given, spec=SPEC, status=STATUS))
    paths = (("spec", "strategy"), ("spec", "ports"))
    assert manifest.options == Options("extend", "status", replace=paths, soak=90)
    assert manifest.body() == o.obj("a.b/v1", "Widget", "w", "ns", spec=SPEC)
    assert manifest.declared_status() == STATUS


@pytest.mark.parametrize(
    ("given", "fields", "words"),
    [
        ({"wait": "status"}, {"status": {}}, "no status block"),
        ({"soak": "30"}, {}, "with a unit"),
        ({"soak": "-1s"}, {}, "not negative"),
        ({"on-missing": "Wait"}, {"status": STATUS, "name": None}, "one of: create, wait"),
        ({"replace": "spec..a"}, {"spec": SPEC}, "dotted paths"),
        ({"replace": "spec.strategy.other"}, {"spec": SPEC}, "spec.strategy.other, which the manifest lacks"),
        ({"replace": "spec.ports.name"}, {"spec": SPEC}, "through a list"),
        ({"replace": "metadata"}, {"spec": SPEC}, "never replaces"),
        ({"on-existing": "delete", "on-missing": "wait"}, {}, "contradicts on-existing: delete"),
        ({"on-existing": "delete", "wait": "ready"}, {}, "contradicts on-existing: delete"),
        ({"on-missing": "create", "wait": "status"}, {"status": STATUS}, "nothing to create"),
    ],
)
def test_a_malformed_or_contradictory_instruction_fails_its_object(given, fields, words):
    verdict = only(widget(given, **fields)).verdict
    assert verdict.reason == "BadAnnotation"
    assert words in verdict.message


@pytest.mark.parametrize(
    ("given", "default", "expected"),
    [
        ({}, Wait.READY, "StatusOnly"),
        ({"wait": "none"}, Wait.STATUS, "StatusOnly"),
        ({}, Wait.STATUS, Options(wait="status", on_missing="wait")),
        ({"wait": "status"}, Wait.NONE, Options(wait="status", on_missing="wait")),
        ({"on-missing": "wait"}, Wait.NONE, Options(on_missing="wait")),
        ({"on-existing": "delete"}, Wait.STATUS, Options("delete")),
    ],
)
def test_a_manifest_with_only_a_status_is_never_created(given, default, expected):
    manifest = only(widget(given, status=STATUS), defaults=Options(wait=default))
    assert (manifest.verdict.reason if manifest.verdict else manifest.options) == expected


def test_the_setting_awaits_only_a_status_that_is_declared():
    assert only(HEAD, defaults=Options(wait=Wait.STATUS)).options.wait is Wait.NONE


@pytest.mark.parametrize("given", [{}, {"wait": "status"}])
@pytest.mark.parametrize(
    ("status", "is_awaited"),
    [
        ({"acceptedNames": {"kind": "", "plural": ""}, "conditions": [], "storedVersions": None}, False),
        ({"conditions": [], "replicas": 0}, True),
        ({"paused": False}, True),
    ],
)
def test_a_blank_status_declares_nothing(given, status, is_awaited):
    manifest = only(widget(given, spec=SPEC, status=status), defaults=Options(wait=Wait.STATUS))
    assert (manifest.verdict, manifest.options.wait is Wait.STATUS) == (None, is_awaited)


def test_an_awaited_manifest_may_have_no_name():
    text = widget({"on-missing": "wait", "on-existing": "merge"}, name=None, status=STATUS)
    payload = read(text, text, offline=True)
    assert payload.findings == []
    assert [(m.name, m.title, m.declared_status(), m.options.on_existing) for m in payload.manifests] == [
        ("", "any Widget in ns", STATUS, "keep")
    ] * 2
    assert "metadata.name is missing" in only(widget({"on-existing": "delete"}, name=None)).verdict.message


def test_a_generated_name_is_the_one_that_the_first_release_derived():
    text = HEAD.replace("name: c", "generateName: c-")
    annotated = text + "  annotations: {ztp-apply/wait: ready, ran.openshift.io/ztp-deploy-wave: '2'}\n"
    assert only(text).name == only(annotated).name == "c-7f88765d9a"


def test_copies_whose_instructions_differ_are_duplicates():
    payload = read(widget({"wait": "ready"}), widget({}))
    assert [m.verdict.reason for m in payload.manifests] == ["Duplicate"]


@pytest.mark.parametrize("rule", ["waves", "offline"])
def test_one_object_in_two_waves_is_kept_twice(rule):
    texts = [f"{HEAD}  annotations: {{ran.openshift.io/ztp-deploy-wave: '{wave}'}}\n" for wave in (1, 2)]
    payload = read(*texts, **{rule: True})
    assert [(m.wave, m.verdict, m.rival) for m in payload.manifests] == [(1, None, None), (2, None, None)]
    assert "ZTP_WAVES=true" in read(*texts).manifests[0].verdict.message


def test_a_repeated_key_concerns_only_its_own_object():
    items = [o.configmap("a", "ns"), o.configmap("b", "ns", data={"k": "1", "twin": "2"})]
    text = json.dumps({"kind": "List", "items": items}, indent=1).replace("twin", "k")
    line = text.splitlines().index('    "k": "2"') + 1
    for prefix in ("", "--- "):  # as JSON, and as YAML
        assert [m.verdict and m.verdict.reason for m in read(prefix + text).manifests] == [
            None,
            "UnknownField",
        ]
        first, second = read(prefix + text, defaults=ONLY_WARNS).manifests
        assert first.warnings == ()
        assert second.warnings == (
            ("UnknownField", f"f0.yaml:{line}: the key 'k' appears twice; the last one wins"),
        )


def test_what_yields_no_object_is_a_warning_on_the_payload():
    assert read(HEAD, "# failed render\n").warnings == (("EmptyFile", "f1.yaml: it holds no object"),)
    assert read().warnings == (("EmptyPayload", "the payload is empty"),)
    assert len(read(*[""] * 100).warnings) == limits.PAYLOAD_WARNINGS


def test_the_cap_on_warnings_keeps_those_about_lost_data():
    text = HEAD + "data:\n" + "".join(f"  k{n}: $name\n" for n in range(30)) + "  k0: again\n"
    (manifest,) = read(text, defaults=ONLY_WARNS).manifests
    assert [w.reason for w in manifest.warnings] == ["UnknownField", *["PayloadWarning"] * 9]
