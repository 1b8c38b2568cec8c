"""What waiting for a payload's Job takes: its verdict even after its TTL, and its pods' last words."""

from ztp_apply.done.rules.workloads import container_statuses
from ztp_apply.done.waiter import StatusWaiter
from ztp_apply.kube import paths
from ztp_apply.kube.transport import TEXT
from ztp_apply.kube.watches import Phase, Scope
from ztp_apply.model import objects, redact
from ztp_apply.model.objects import JOB, GroupKind, Json, entries_at, text_at
from ztp_apply.model.options import OnMissing, Wait
from ztp_apply.model.outcome import Blocked, Mode, Outcome, Pace, Reason, State, tentative, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

RAN_BEFORE = Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS, "it has run in an earlier try, and gone since")

_WATCH_LAG = 5
_PODS = 2
_LINES = 20
_BYTES_FETCHED = 32 * 1024
_CHARACTERS_SHOWN = 1200


class PodWaiter(StatusWaiter):
    """A Pod that has succeeded stays done when it is cleaned up."""

    failure_reason = Reason.POD_FAILED

    def await_state(self, target: Target, live: Json) -> None:
        target.state.has_run = False
        super().await_state(target, live)
        target.state.has_run = has_finished(target.manifest.group_kind, live)

    def failure_details(self, target: Target, live: Json) -> str:
        return pod_log_tail(target, live)


class JobWaiter(PodWaiter):
    """A Job's TTL starts deleting it as soon as it has ended, so its last state has the verdict."""

    failure_reason = Reason.JOB_FAILED

    def failure_details(self, target: Target, live: Json) -> str:
        return log_tail(target, live)

    def when_gone(self, target: Target, uid: str, last_state: Json | None) -> None:
        job = last_state or _last_state(target, uid)
        try:
            self.await_state(target, job)
        except Blocked as obstacle:
            if obstacle.outcome.state is not State.WAITING:
                raise
            super().when_gone(target, uid, job)
        if target.manifest.options.soak and not objects.is_true(job, "Complete"):
            super().when_gone(target, uid, job)
        target.state.has_run = True


def scopes(context: Context) -> list[Scope]:
    """A Job's TTL can remove it before anybody has read it; its last event still has the verdict."""
    names = set(map(context.plan.key_of, context.plan.of_kind(JOB)))

    def last_status(job: Json) -> Json | None:
        return {"status": job.get("status")} if objects.key_of(job) in names else None

    return [Scope(paths.JOBS.collection, full=True, keep_deleted=last_status)]


def removes_itself(manifest: Manifest) -> bool:
    spec = objects.mapping_at(manifest.body(), "spec") if manifest.group_kind == JOB else {}
    return spec.get("ttlSecondsAfterFinished") is not None


def has_finished(kind: GroupKind, live: Json) -> bool:
    """Successfully. That is final: such an object stays done when it is cleaned up."""
    if kind == JOB:
        return objects.is_true(live, "Complete")
    return kind == objects.POD and text_at(live, "status", "phase") == "Succeeded"


def has_run_before(target: Target) -> bool:
    """For one that is absent. An earlier try has seen it done, and it has rightly gone since."""
    manifest = target.manifest
    if manifest.group_kind not in (JOB, objects.POD) or not target.context.progress.had_succeeded(manifest):
        return False
    is_anothers = manifest.options.on_missing is OnMissing.WAIT and manifest.options.wait is not Wait.NONE
    awaits_its_end = manifest.group_kind == JOB or manifest.declared_status().get("phase") == "Succeeded"
    return removes_itself(manifest) or (is_anothers and awaits_its_end)


def await_job_watch(target: Target) -> None:
    """A Job that removes itself is created only once the watch that will see its end is running."""
    is_awaited = target.manifest.options.wait is not Wait.NONE and target.context.mode is Mode.APPLY
    if is_awaited and removes_itself(target.manifest):
        watch = target.context.cluster.watches.ensure(paths.JOBS.collection)
        if not watch.listed and watch.phase is not Phase.POLLING:
            raise Blocked(tentative("starting the watch on Jobs", paths.JOBS.topic()))


def _last_state(target: Target, uid: str) -> Json:
    """Of a Job that is gone; empty if the watch did not see it go."""
    context = target.context
    watch = context.cluster.watches.ensure(paths.JOBS.collection)
    if uid not in watch.deleted and context.loop.now() < context.deadline(("gone", uid), _WATCH_LAG):
        outcome = waiting(Reason.NOT_READY, "it is gone; waiting for its last event", target.topic)
        raise Blocked(outcome).amended(pace=Pace.BACKOFF)
    return {**watch.deleted.get(uid, {}), "metadata": {"uid": uid}}


def log_tail(target: Target, job: Json) -> str:
    """Best effort: the verdict stands without it."""
    selector = {"labelSelector": f"batch.kubernetes.io/controller-uid={objects.uid_of(job)}"}
    listing = target.client.get(paths.PODS.path(target.namespace), selector, timeout=5)
    pods = listing.items if listing.found else []
    pods.sort(key=lambda pod: text_at(pod, "metadata", "creationTimestamp"))
    pods.sort(key=lambda pod: text_at(pod, "status", "phase") == "Failed")
    return "".join(pod_log_tail(target, pod) for pod in reversed(pods[-_PODS:]))


def pod_log_tail(target: Target, pod: Json) -> str:
    container = _failed_container(pod)
    query: dict[str, str | int] = {"container": container, "tailLines": _LINES, "limitBytes": _BYTES_FETCHED}
    path = f"{paths.PODS.path(target.namespace, objects.name_of(pod))}/log"
    reply = target.client.get(path, query, TEXT, timeout=5).reply
    text = reply.text if reply.ok else ""
    if len(text.encode()) >= _BYTES_FETCHED:
        text = text.rpartition("\n")[0]  # a secret that is cut in two would not be recognised
    tail = redact.scrub(text).strip()[-_CHARACTERS_SHOWN:]
    return f"; log of pod {objects.name_of(pod)}, container {container}: {tail}" if tail else ""


def _failed_container(pod: Json) -> str:
    failing = [c for c in container_statuses(pod) if objects.dig(c, "state", "terminated", "exitCode")]
    return text_at(next(iter(failing + entries_at(pod, "spec", "containers")), {}), "name")
