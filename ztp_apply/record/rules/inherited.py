"""Migrates a status of release 0.2 or earlier, which has no record but only waves and rows.

It takes two steps, as a try may end before it has read the payload. `summarise` keeps what matters of the
old status, and the record stores that. Once the payload is known, `marks_for` turns it into marks.

An old status does not know a manifest's content. If the payload has changed too, a copy counts as done if
its object was in the old payload and its wave had ended. That errs towards not repeating a write.
"""

import json
from collections.abc import Iterator

from ztp_apply.model.objects import JOB, Json, entries_at
from ztp_apply.model.outcome import Reason, State
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Plan
from ztp_apply.record.rules.marks import Keys, Mark, Stage, digest

_SUCCEEDED = [state for state in State if state.succeeded]
_ON_THE_CLUSTER = (State.CREATED, State.UNCHANGED, State.DIFFERS, State.MERGED)
_AFTER_THE_CREATE = (
    Reason.DEGRADED,
    Reason.DISAPPEARED,
    Reason.NOT_AS_DECLARED,
    Reason.NOT_READY,
    Reason.SOAKING,
)
_MAY_HIDE_A_CREATE = (Reason.IN_FLIGHT, Reason.SERVER_ERROR, Reason.SERVER_UNREACHABLE)


def summarise(status_json: str) -> Json | None:
    """Return what an old status says of the payload's progress, or None if the text is no status."""
    try:
        status = json.loads(status_json)
        rows = status["objects"]
        waves = entries_at(status, "waves")
        was_killed = status["result"] == "Running"
        runs = ((_object_key(row), _run_stage(row, was_killed)) for row in rows if row["kind"] == JOB.kind)
        return {
            "payloadHash": status["payloadHash"],
            "settingsHash": status.get("settingsHash", ""),
            "succeeded": status["result"] == "Succeeded",
            "begun": max((int(wave["wave"]) for wave in waves), default=None),
            "ended": max((int(wave["wave"]) for wave in waves if wave.get("endTime")), default=None),
            "isComplete": not status.get("omittedObjects"),
            "objects": " ".join(_object_key(row) for row in rows),
            "rows": " ".join(_row_key(row) for row in rows if row["state"] in _SUCCEEDED),
            "runs": {key: stage for key, stage in runs if stage},
        }
    except (KeyError, TypeError, ValueError):
        return None


def marks_for(inherited: Json, plan: Plan, keys: Keys, settings_hash: str) -> dict[str, Mark]:
    old = _OldStatus(inherited, plan, settings_hash)
    marks = {}
    for manifest in plan.manifests:
        if manifest.verdict or not plan.is_recorded(manifest):
            continue
        if old.is_done(manifest):
            marks[keys.of_write(manifest)] = marks[keys.of_wait(manifest)] = Mark(Stage.DONE)
        elif old.has_begun(manifest):
            marks[keys.of_write(manifest)] = Mark(Stage.BEGUN)
        if manifest.group_kind == JOB and not manifest.options.deletes:
            stage = old.run_stage(manifest)
            if stage:
                marks.setdefault(keys.of_run(manifest), Mark(stage))
    return marks


class _OldStatus:
    def __init__(self, inherited: Json, plan: Plan, settings_hash: str) -> None:
        self._old = inherited
        self._plan = plan
        self._objects = set(inherited["objects"].split())
        self._rows = set(inherited["rows"].split())
        has_same_settings = inherited["settingsHash"] in ("", settings_hash)
        self._is_same_payload = has_same_settings and inherited["payloadHash"] == plan.digest

    def is_done(self, manifest: Manifest) -> bool:
        if not self._knows(manifest):
            return False
        has_succeeded = any(_row_key(row) in self._rows for row in self._as_rows(manifest))
        return has_succeeded or self._old["succeeded"] or self._is_up_to("ended", manifest)

    def has_begun(self, manifest: Manifest) -> bool:
        if manifest.is_removal:  # Removals begin once the last wave has ended.
            return self._knows(manifest) and self._old["ended"] == max(self._plan.waves, default=0)
        return self._knows(manifest) and self._is_up_to("begun", manifest)

    def run_stage(self, manifest: Manifest) -> Stage | None:
        keys = [_object_key(row) for row in self._as_rows(manifest)]
        stage = next((Stage(self._old["runs"][key]) for key in keys if key in self._old["runs"]), None)
        if self.is_done(manifest):
            return Stage.CREATED
        if not self.has_begun(manifest) and self._old["begun"] is not None:
            return None
        is_omitted = self._knows(manifest) and self._objects.isdisjoint(keys)
        return Stage.SENT if is_omitted else stage

    def _knows(self, manifest: Manifest) -> bool:
        """Return True if the old payload had this manifest's object, as far as the status tells."""
        if self._is_same_payload:
            return True
        if manifest.is_removal:
            return False
        is_listed = any(_object_key(row) in self._objects for row in self._as_rows(manifest))
        # A status that was cut to fit has left out successes first. A new Job must not pass for one.
        return is_listed or not (self._old["isComplete"] or manifest.group_kind == JOB)

    def _is_up_to(self, limit: str, manifest: Manifest) -> bool:
        return self._old[limit] is not None and self._plan.turn_of(manifest) <= self._old[limit]

    def _as_rows(self, manifest: Manifest) -> Iterator[Json]:
        """Yield the manifest as an old status listed it, if its kind is namespaced and if it is not."""
        for namespace in (self._plan.namespace_of(manifest), ""):
            identity = {"kind": manifest.kind, "namespace": namespace, "name": manifest.name}
            yield identity | {"source": manifest.place.source, "line": manifest.place.line}


def _object_key(row: Json) -> str:
    return digest(row["kind"], row["namespace"], row["name"])


def _row_key(row: Json) -> str:
    return digest(_object_key(row), row["source"], row["line"])


def _run_stage(row: Json, was_killed: bool) -> Stage | None:
    if row["reason"] == Reason.JOB_FAILED:
        return Stage.FAILED
    if row["state"] in _ON_THE_CLUSTER or row["reason"] in _AFTER_THE_CREATE:
        return Stage.CREATED
    # A killed pod may have created the Job after its last write of the status.
    may_be_behind = was_killed and row["state"] == State.PENDING
    return Stage.SENT if may_be_behind or row["reason"] in _MAY_HIDE_A_CREATE else None
