"""Proves from the cluster what a run has claimed. It knows the manual, and nothing of the Job's code.

Each function yields its objections, as sentences. `look` gives the live twin of an object, or None.
"""

import json
from base64 import b64encode
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass

MARK = "ztp-apply/created-by"
WAVE = "ran.openshift.io/ztp-deploy-wave"
ABSENT = "(absent)"  # in `Claim.also`, a field that must not be there
_ACCOUNT = "kubernetes.io/service-account"
_STATES = ("Pending", "Waiting", "Created", "Unchanged", "Differs", "Merged", "Deleted", "Skipped", "Failed")


@dataclass
class Claim:
    """What is to become of one manifest."""

    manifest: dict
    state: str  # what an undisturbed first run says of it. Of a Copy only the end state, `also`, is judged
    before: dict | None = None  # the object as the run finds it
    also: dict | None = None  # what else it has afterwards; a list here stands in for the declared one
    owner: dict | None = None  # ZTP_OWNER, where that may own it
    source: str = ""  # its key in the payload
    deletions: int = 0  # how often somebody else deletes it during the run
    unknown: tuple = ()  # the paths of fields that the server does not know
    has_earlier_copy: bool = False  # an earlier wave creates it
    writes: Counter | None = None  # by verb, what an unbroken run writes to its object, through all copies

    @property
    def is_made_by_the_job(self):
        return self.state == "Created" or self.has_earlier_copy

    @property
    def name(self):
        return self.manifest["metadata"].get("name") or self.manifest["metadata"].get("generateName", "")

    @property
    def is_generated(self):
        return "generateName" in self.manifest["metadata"] and "name" not in self.manifest["metadata"]

    @property
    def removes_itself(self):
        return self.manifest["kind"] == "Job" and "ttlSecondsAfterFinished" in self.manifest["spec"]


def judge_success(claims, look, result, created, was_disturbed):
    """After exit 0. `result` is the status ConfigMap's data, and `created` counts creates by name."""
    yield from _judge_document(claims, result, "Succeeded")
    rows = rows_by_source(result)
    for claim in claims:
        title = f"{claim.manifest['kind']} {claim.name}"
        row = rows.get(claim.source)
        if row and not claim.name:  # A wait without a name has no object of its own.
            yield from (f"{title}: {objection}" for objection in _judge_row(claim, row, was_disturbed))
        elif row:
            live = look(_named(claim.manifest, row["name"]) if claim.is_generated else claim.manifest)
            objections = [
                *_judge_row(claim, row, was_disturbed),
                *_judge_object(claim, row, live, look, created),
            ]
            yield from (f"{title}: {objection}" for objection in objections)


def judge_failure(claims, look, result):
    """After a run that has failed by itself, over the manifests that cannot succeed."""
    yield from _judge_document(claims, result, "Failed")
    rows = rows_by_source(result)
    if not any(row["state"] == "Failed" for row in rows.values()):
        yield "no object has failed"
    for claim in claims:
        title, row = f"{claim.manifest['kind']} {claim.name}", rows.get(claim.source)
        if row and row["state"] != "Pending" and (row["state"] == "Failed") != (claim.state == "Failed"):
            yield f"{title}: the status says {row['state']} ({row['message']}), not {claim.state}"
        if claim.state == "Failed" and claim.manifest["kind"] != "Job":  # a Job fails once it is stored
            yield from (f"{title}: {objection}" for objection in _untouched(claim, look(claim.manifest)))


def judge_writes(claims, stored, corrections=0):
    """However it was broken off, the Job writes no more than an unbroken run does.

    `stored` counts what the server has carried out, by verb and name. A corrected payload may take one more
    update, and a retry fewer, as it makes several merges in one.
    """
    for claim in (claim for claim in claims if claim.writes is not None):
        for verb in ("create", "update", "delete"):
            most = claim.writes[verb] + (corrections if verb == "update" else 0)
            if stored[verb, claim.name] > most:
                yield f"{claim.name}: {stored[verb, claim.name]} {verb}s, where an unbroken run makes {most}"


def rows_by_source(result):
    return {row["source"]: row for row in json.loads(result["status.json"])["objects"]} if result else {}


def missing_fields(wanted, live, path=""):
    """The paths at which `live` lacks what is wanted. It may have more keys, but no more list entries."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        for key, value in wanted.items():
            yield from missing_fields(value, live.get(key, ABSENT), f"{path}.{key}" if path else key)
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, pair in enumerate(zip(wanted, live, strict=True)):
            yield from missing_fields(*pair, f"{path}[{index}]")
    elif wanted != live or isinstance(wanted, bool) != isinstance(live, bool):
        yield path


def _judge_document(claims, result, verdict):
    if not result:
        yield "there is no status ConfigMap"
        return
    status = json.loads(result["status.json"])
    if {result["result"], status["result"]} != {verdict}:
        yield f"the status says {result['result']} and {status['result']}, not {verdict}"
    rows = status["objects"]
    listed, expected = Counter(row["source"] for row in rows), Counter(claim.source for claim in claims)
    if listed != expected:
        yield f"the status lacks rows for {sorted(expected - listed)}, and adds {sorted(listed - expected)}"
    states = Counter(row["state"] for row in rows)
    counts = {state.lower(): states[state] for state in _STATES} | {
        "total": len(claims),
        "warnings": len(status["warnings"]) + sum(len(row["warnings"]) for row in rows),
    }
    for key in missing_fields(counts, status["counts"]):
        yield f"counts.{key} is {status['counts'].get(key)}, not {counts[key]}"


def _judge_row(claim, row, was_disturbed):
    manifest = claim.manifest
    identity = {key: manifest[key] for key in ("apiVersion", "kind")}
    if row["namespace"] or row["state"] != "Skipped":  # skipped before its kind's scope was known
        identity["namespace"] = manifest["metadata"].get("namespace", "")
    is_named = row["name"].startswith(claim.name) if claim.is_generated else row["name"] == claim.name
    if any(missing_fields(identity, row)) or not is_named:
        yield f"its row is about another object: {row}"
    states = {claim.state} if claim.state != "Copy" else set(_STATES) - {"Pending", "Waiting", "Failed"}
    if was_disturbed and claim.state in ("Created", "Merged"):  # by a lost reply, or by an earlier run
        states.add("Unchanged")
        if claim.unknown:
            states.add("Differs")
    if row["state"] not in states:
        yield f"the status says {row['state']} ({row['message']}), not {claim.state}"


def _judge_object(claim, row, live, look, created):
    if claim.state == "Failed":
        yield "it cannot succeed"
    elif claim.state == "Copy" and claim.also:
        if missing := list(missing_fields(claim.also, live)):
            yield f"its end state lacks {missing}: {live}"
    elif claim.state in ("Deleted", "Copy"):
        if live:
            yield "it is still there"
    elif claim.state in ("Skipped", "Differs"):
        yield from _untouched(claim, live)
    elif not live or "deletionTimestamp" in live["metadata"]:
        if not (claim.removes_itself and created[claim.name]):
            yield "it is being deleted" if live else "it is missing"
    else:
        yield from _has_its_fields(claim, row, live)
        yield from _has_its_history(claim, live)
        yield from _will_survive(claim, live, look)


def _untouched(claim, live):
    if _content(live) != _content(claim.before):
        yield f"it was to be left alone, but {_content(claim.before)} became {_content(live)}"


def _has_its_fields(claim, row, live):
    missing = set(missing_fields(_overlay(_as_stored(claim.manifest), claim.also or {}), live))
    words = [warning["message"] for warning in row["warnings"] if warning["reason"] == "UnknownField"]
    if words and not claim.unknown:
        yield f"it has no unknown field, but the status warns: {words}"
    if row["state"] == "Differs":  # a late start sends nothing that the server could warn of
        words.append(row["message"])
    reported = {path for path in claim.unknown if any(path in text for text in words)}
    if silent := sorted(missing - reported):
        yield f"it lacks {', '.join(silent)}: {_content(live)}"


def _has_its_history(claim, live):
    is_same = claim.before is not None and claim.before["metadata"]["uid"] == live["metadata"]["uid"]
    if claim.before and is_same == (claim.state == "Created"):
        yield "it is still the old object" if is_same else "it was deleted and made again"
    if claim.before and claim.state == "Unchanged":
        yield from _untouched(claim, live)
    if (MARK in live["metadata"].get("annotations", {})) != claim.is_made_by_the_job:
        yield f"its {MARK} mark does not agree with {claim.state}"


def _will_survive(claim, live, look):
    """The controllers may not have got to it yet, so this asks what they would."""
    metadata = live["metadata"]
    references = metadata.get("ownerReferences", [])
    wanted = [(r["kind"], r["name"]) for r in claim.manifest["metadata"].get("ownerReferences", [])]
    if claim.owner and claim.is_made_by_the_job:
        wanted.append((claim.owner["kind"], claim.owner["metadata"]["name"]))
    if sorted(wanted) != (owners := sorted((r["kind"], r["name"]) for r in references)):
        yield f"its owners are {owners}, not {wanted}"
    if live.get("type") == f"{_ACCOUNT}-token":
        name, uid = (metadata["annotations"].get(f"{_ACCOUNT}.{key}") for key in ("name", "uid"))
        references = [*references, {"apiVersion": "v1", "kind": "ServiceAccount", "name": name, "uid": uid}]
    for reference in references:
        other = look(
            reference | {"metadata": {"name": reference["name"], "namespace": metadata.get("namespace")}}
        )
        if not other or reference["uid"] not in (None, other["metadata"]["uid"]):
            yield f"it will be deleted, as its {reference['kind']} {reference['name']} is not there"


def _as_stored(manifest):
    """Without what the manual says is not written, and with `stringData` as the server keeps it."""
    stored = deepcopy(manifest)
    metadata = stored["metadata"]
    for key in ("generateName", "ownerReferences", "uid", "resourceVersion"):
        metadata.pop(key, None)
    annotations = metadata.pop("annotations", {})
    if annotations.get("ztp-apply/wait") != "status":
        stored.pop("status", None)
    unwritten = ("ztp-apply/", WAVE, f"{_ACCOUNT}.uid")
    if kept := {key: value for key, value in annotations.items() if not key.startswith(unwritten)}:
        metadata["annotations"] = kept
    for key, text in stored.pop("stringData", {}).items():
        stored.setdefault("data", {})[key] = b64encode(text.encode()).decode()
    return stored


def _overlay(lower, upper):
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: _overlay(lower.get(key), value) for key, value in upper.items()}


def _content(obj):
    """Without what controllers change."""
    if obj is None:
        return None
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("resourceVersion", "managedFields")}
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def _named(manifest, name):
    return manifest | {"metadata": manifest["metadata"] | {"name": name}}
