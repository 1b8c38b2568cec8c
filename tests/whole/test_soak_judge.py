"""The soak's judge, on made-up clusters: it passes what is right and objects to each thing that is wrong."""

import ast
import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.lab import objects as o
from tests.lab.soak import creates, judge
from tests.lab.soak.judge import ABSENT, MARK, Claim

MANIFEST = o.configmap("a", "ns")
OWNER = o.configmap("boss", "ns")
REFERENCE = {"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": "1"}
TYPO = {"reason": "UnknownField", "message": 'unknown field "data.key"'}


def stored(obj=MANIFEST, data=None, **metadata):
    return obj | {"metadata": obj["metadata"] | {"uid": "1"} | metadata} | ({"data": data} if data else {})


def made(**changes):
    return stored(annotations={MARK: "ns/payload"}, **changes)


def result_of(row, verdict="Succeeded", copies=1, **counts):
    row = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "ns", "name": "a", "source": "a.yaml"} | row
    row = {"message": "", "warnings": []} | row
    states = (
        "pending",
        "waiting",
        "created",
        "unchanged",
        "differs",
        "merged",
        "deleted",
        "skipped",
        "failed",
    )
    right = dict.fromkeys(states, 0) | {"total": 1, row["state"].lower(): 1, "warnings": len(row["warnings"])}
    status = {"result": verdict, "counts": right | counts, "warnings": [], "objects": [row] * copies}
    return {"result": verdict, "status.json": json.dumps(status)}


def objections(state, live, row=(), result=None, others=(), was_disturbed=False, manifest=MANIFEST, **claim):
    cluster = {obj["metadata"]["name"]: obj for obj in (live, *others) if obj}
    claims = [Claim(manifest, state, source="a.yaml", **claim)]
    result = result_of({"state": state, **dict(row)}) if result is None else result

    def look(obj):
        return cluster.get(obj["metadata"]["name"])

    return "\n".join(judge.judge_success(claims, look, result, Counter(), was_disturbed))


@pytest.mark.parametrize(
    ("state", "live", "more"),
    [
        ("Created", made(), {}),
        ("Created", made(), {"row": {"state": "Unchanged"}, "was_disturbed": True}),
        ("Created", made(data={"other": "1"}), {"row": {"warnings": [TYPO]}, "unknown": ["data.key"]}),
        ("Created", made(ownerReferences=[REFERENCE]), {"owner": OWNER, "others": [stored(OWNER)]}),
        ("Unchanged", stored(), {"before": stored()}),
        ("Differs", stored(data={"key": "old"}), {"before": stored(data={"key": "old"})}),
        ("Merged", stored(), {"before": stored(data={"old": "1"}), "also": {"data": {"old": ABSENT}}}),
        ("Deleted", None, {"before": stored()}),
        ("Skipped", None, {}),
    ],
)
def test_what_is_right_passes(state, live, more):
    assert objections(state, live, **more) == ""


@pytest.mark.parametrize(
    ("state", "live", "more", "expected"),
    [
        ("Created", None, {}, "it is missing"),
        ("Created", made(deletionTimestamp="now"), {}, "it is being deleted"),
        ("Created", made(data={"key": "other"}), {}, "it lacks data.key"),
        ("Created", made(), {"row": {"warnings": [TYPO]}}, "it has no unknown field"),
        ("Created", made(data={"other": "1"}), {"unknown": ["data.key"]}, "it lacks data.key"),
        ("Created", stored(), {}, "mark does not agree"),
        ("Created", made(), {"before": made()}, "still the old object"),
        ("Created", made(), {"owner": OWNER}, "its owners are []"),
        ("Created", made(ownerReferences=[REFERENCE]), {"owner": OWNER}, "it will be deleted"),
        (
            "Created",
            made(ownerReferences=[REFERENCE]),
            {"owner": OWNER, "others": [stored(OWNER, uid="2")]},
            "it will be deleted",
        ),
        ("Created", made(), {"row": {"state": "Unchanged"}}, "the status says Unchanged"),
        ("Created", made(), {"row": {"state": "Differs"}, "was_disturbed": True}, "the status says Differs"),
        ("Created", made(), {"row": {"namespace": "other"}}, "about another object"),
        ("Created", made(), {"result": {}}, "no status ConfigMap"),
        ("Created", made(), {"result": result_of({"state": "Created"}, "Running")}, "says Running"),
        (
            "Created",
            made(),
            {"result": result_of({"state": "Created"}, copies=0)},
            "lacks rows for ['a.yaml']",
        ),
        ("Created", made(), {"result": result_of({"state": "Created"}, copies=2)}, "adds ['a.yaml']"),
        ("Created", made(), {"result": result_of({"state": "Created"}, merged=1)}, "counts.merged is 1"),
        ("Created", made(), {"result": result_of({"state": "Created"}, warnings=1)}, "counts.warnings is 1"),
        ("Unchanged", stored(labels={"new": "1"}), {"before": stored()}, "left alone"),
        ("Differs", stored(), {"before": stored(data={"key": "old"})}, "left alone"),
        ("Merged", stored(uid="2"), {"before": stored()}, "deleted and made again"),
        ("Merged", stored(), {"before": stored(), "also": {"data": {"theirs": "1"}}}, "it lacks data.theirs"),
        ("Deleted", stored(deletionTimestamp="now"), {}, "still there"),
        ("Skipped", made(), {}, "left alone"),
        ("Failed", None, {}, "cannot succeed"),
    ],
)
def test_what_is_wrong_is_objected_to(state, live, more, expected):
    assert expected in objections(state, live, **more)


@pytest.mark.parametrize(
    ("state", "said", "live", "count"),
    [
        ("Failed", "Failed", None, 0),
        ("Failed", "Failed", made(), 1),
        ("Created", "Failed", None, 1),
        ("Failed", "Pending", None, 1),
    ],
)
def test_a_failed_run_fails_just_what_is_hopeless_and_stores_none_of_it(state, said, live, count):
    claims, result = [Claim(MANIFEST, state, source="a.yaml")], result_of({"state": said}, "Failed")
    assert len(list(judge.judge_failure(claims, lambda _: live, result))) == count


@pytest.mark.parametrize(
    ("wanted", "live", "paths"),
    [
        ({"a": [{"b": 1}]}, {"a": [{"b": 1, "default": 2}], "c": 3}, []),
        ({"a": [{"b": 1}]}, {"a": [{"b": 2}]}, ["a[0].b"]),
        ({"a": [1, 2]}, {"a": [2, 1]}, ["a[0]", "a[1]"]),
        ({"a": [1]}, {"a": [1, 2]}, ["a"]),
        ({"a": True, "b": "1", "c": {}, "d": ""}, {"a": 1, "b": 1}, ["a", "b", "c", "d"]),
    ],
)
def test_missing_fields(wanted, live, paths):
    assert list(judge.missing_fields(wanted, live)) == paths


def post(name, code=201, query="", **ref):
    ref = {"resource": "jobs", "namespace": "ns"} | ({"name": name} if name else {}) | ref
    return {"objectRef": ref, "responseStatus": {"code": code}, "requestURI": f"/jobs?{query}"}


@pytest.mark.parametrize(
    ("requests", "options", "names"),
    [
        ([post("a"), post("a")], {}, ["a"]),
        ([post("once-x1"), post("once-y2")], {"generated": ["once-"]}, ["once-"]),
        ([post(""), post("")], {}, [""]),
        ([post("a")] * 3, {"excused": ["a"]}, ["a"]),
        ([post("a")] * 2, {"excused": ["a"]}, []),
        ([post("a"), post("a", 409), post("a", query="dryRun=All"), post("a", namespace="other")], {}, []),
    ],
)
def test_created_twice(requests, options, names):
    assert [key.name for key in creates.created_twice(requests, **options)] == names


@pytest.mark.parametrize("module", [judge, creates])
def test_the_judge_imports_only_the_standard_library(module):
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert imported
    assert imported <= sys.stdlib_module_names
