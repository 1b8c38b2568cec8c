"""The rules for pools, played against recordings of the real controllers (../shared/data/node-states)."""

from datetime import UTC, datetime

import pytest

from tests.lab import objects as o
from tests.lab.site import SHARED_DATA
from tests.lab.stand_ins import machine_config as mco
from ztp_apply.done.rules import pools, render
from ztp_apply.done.rules.verdict import READY
from ztp_apply.existing.rules.managers import changed_at, last_written
from ztp_apply.model.objects import kind_of, with_metadata

# The words with which the wait has to stay to the end. The others end once the node has its last change.
NEVER_DONE = {
    "failed-render": "RenderDegraded",
    "failed-render-declared-status": "RenderDegraded",
    "refused-kubelet-config": "while KubeletConfig refused is refused",
}
# In these the node gets nothing: its pool is paused, or the payload's object is left alone.
NO_UPDATE = {"paused-pool", "removed-kubelet-config"}
NAMES = sorted({path.stem for path in SHARED_DATA.glob("node-states/*.yaml")} - NO_UPDATE)


class Replay:
    def __init__(self, text):
        head, *self.events = o.from_yaml(text)
        self.payload = head["payload"] or []
        written = (
            e for e in self.events if e["event"] != "BEFORE" and e["object"]["kind"] == "MachineConfigPool"
        )
        offsets = [last_written(event["object"]) - event["at"] for event in written]
        self.epoch = max(offsets, default=max(changed_at(event["object"]) for event in self.events))

    def objects_at(self, at):
        found = {}
        for event in (event for event in self.events if event["at"] <= at):
            obj = event["object"]
            found[obj["kind"], obj["metadata"]["name"]] = None if event["event"] == "DELETED" else obj
        return [obj for obj in found.values() if obj]

    def obstacle(self, at, deadlines):
        """In words. An input whose write the recording lacks counts as written at its start."""
        objects, now = self.objects_at(at), self.epoch + at

        def of_kind(kind):
            return [obj for obj in objects if obj["kind"] == kind]

        pool = pools.read_pool(
            next(p for p in of_kind("MachineConfigPool") if p["metadata"]["name"] == "master")
        )
        if pool.verdict != READY:
            return pool.verdict.message
        recorded = {event["object"]["kind"] for event in self.events}
        unrecorded = [obj for obj in self.payload if obj["kind"] not in recorded]
        inputs = [x for x in objects + unrecorded if kind_of(x) in pools.INPUTS - {pools.MACHINE_CONFIG}]
        deleted = [
            event["object"] for event in self.events if event["event"] == "DELETED" and event["at"] <= at
        ]
        declared = frozenset(obj["metadata"]["name"] for obj in deleted if obj["kind"] == "MachineConfig")
        around = render.RenderInputs(inputs, of_kind("Profile"), {}, of_kind("MachineConfig"), declared, now)
        was_blocked = any(obj["kind"] == "KubeletConfig" for obj in deleted)
        for verdict, seconds, change in render.obstacles(pool, around, was_blocked):
            if deadlines.setdefault(change, at + seconds) > at:
                return verdict.message
        return ""


@pytest.mark.parametrize("name", NAMES)
def test_a_pool_is_done_no_sooner_than_the_node_and_soon_after(shared_data, name):
    replay, deadlines = Replay((shared_data / f"node-states/{name}.yaml").read_text()), {}
    if name == "refused-kubelet-config-deleted":  # the change that is still to be rendered was made before it
        pool = replay.events[0]["object"]
        at = datetime.fromtimestamp(last_written(pool, "f:spec", "f:configuration") + 1, UTC).isoformat()
        written = {"generation": 2, "managedFields": [{"time": at, "fieldsV1": {"f:spec": {".": {}}}}]}
        config = mco.machine_config("00-master", "master")
        replay.events.insert(0, {"at": 0, "event": "BEFORE", "object": with_metadata(config, **written)})
    changes = [event for event in replay.events if event["event"] != "BEFORE"]
    if name == "du-install":  # until the profile is Available, the wait for the profile itself goes on
        changes = [event for event in changes if event["at"] > 97.8]
    start, end = changes[0]["at"], max(e["at"] for e in changes if e["object"]["kind"] != "Node")
    moments = [start + step / 2 for step in range(int(2 * (end - start)) + 60)]
    said = {at: replay.obstacle(at, deadlines) for at in moments}
    if name in NEVER_DONE:
        assert all(said.values())
        assert NEVER_DONE[name] in said[moments[-1]]
    else:
        assert end - 1 <= next(at for at in moments if not said[at]) <= end + 1, said
