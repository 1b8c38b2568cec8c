"""Manifests for the tests of retries, and the controllers' part in a payload's Job."""

from datetime import UTC, datetime

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.soak.plan import instruct
from tests.lab.waiting import eventually
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.plan import Plan
from ztp_apply.payload.sources import SourceReader

WAVES = {"ZTP_WAVES": "true"}
STATUS_READS = "^GET .*ztp-apply-status"
STATUS_WRITES = "^PATCH .*ztp-apply-status"
SERVER_ERROR = faults.refuse(500, "InternalError", "no leader")
FORBIDDEN = faults.refuse(403, "Forbidden", 'it is forbidden: User "job" cannot do that')
FOR_EVER = 10**6


def in_wave(number, manifest, **instructions):
    return instruct(manifest, wave=str(number), **instructions)


def latch(ns, name="latch"):
    """The run waits until the test creates this object."""
    return instruct(o.configmap(name, ns), on_missing="wait")


def replaced_claim(ns, **fields):
    """Wave 1 deletes an old object, wave 2 creates the new one, and wave 3 waits."""
    claim = o.configmap("claim", ns, **fields)
    return in_wave(1, claim, on_existing="delete"), in_wave(2, claim), in_wave(3, latch(ns))


def task(ns, name="task", ttl=0, **instructions):
    spec = {} if ttl is None else {"ttlSecondsAfterFinished": ttl}
    return instruct(o.batch_job(name, ns, spec), **instructions)


def finish(api, job, result="Complete"):
    eventually(lambda: api.get(job))
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    first = "SuccessCriteriaMet" if result == "Complete" else "FailureTarget"
    status = {"startTime": now, "conditions": [{"type": name, "status": "True"} for name in (first, result)]}
    api.set_status(job, status | ({"completionTime": now} if result == "Complete" else {}))


def end(api, job, result="Complete"):
    """Ends the Job, and removes it as its TTL would."""
    finish(api, job, result)
    api.delete(job)


def uid(api, obj):
    return (api.get(obj) or {}).get("metadata", {}).get("uid")


def plan_of(*manifests):
    sources = SourceReader().configmap({"data": {"all.yaml": o.to_yaml(*manifests)}})
    return Plan(load(sources, LoadRules(waves=True)), "", has_waves=True)
