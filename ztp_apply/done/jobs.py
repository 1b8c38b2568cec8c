"""What waiting for a payload's Job takes: its verdict even after its TTL, and its pods' last words."""

from dataclasses import replace

from ztp_apply.kube import paths
from ztp_apply.kube.transport import TEXT
from ztp_apply.kube.watches import Phase, Scope
from ztp_apply.model import redact
from ztp_apply.model.objects import JOB, Json, dig, entries_at, key_of, name_of, text_at, uid_of
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import Mode, Outcome, Pace, Reason, tentative, waiting
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

_WATCH_LAG = 5
_PODS = 2
_LINES = 20
_BYTES_FETCHED = 32 * 1024
_CHARACTERS_SHOWN = 1200


def scopes(context: Context) -> list[Scope]:
    """A Job's TTL can remove it before anybody has read it; its last event still has the verdict."""
    names = set(map(context.plan.key_of, context.plan.of_kind(JOB)))

    def last_status(job: Json) -> Json | None:
        return {"status": job.get("status")} if key_of(job) in names else None

    return [Scope(paths.JOBS.collection, full=True, keep_deleted=last_status)]


def await_job_watch(target: Target) -> Outcome | None:
    """A Job that removes itself is created only once the watch that will see its end is running."""
    if target.manifest.group_kind != JOB or target.manifest.options.wait is Wait.NONE:
        return None
    if (
        target.context.mode is not Mode.APPLY
        or dig(target.declared, "spec", "ttlSecondsAfterFinished") is None
    ):
        return None
    watch = target.context.cluster.watches.ensure(paths.JOBS.collection)
    if watch.listed or watch.phase is Phase.POLLING:
        return None
    return tentative("starting the watch on Jobs", paths.JOBS.topic())


def last_state(target: Target, uid: str) -> Json | Outcome:
    """Of a Job that is gone; empty if the watch did not see it go."""
    watch = target.context.cluster.watches.ensure(paths.JOBS.collection)
    context = target.context
    if uid not in watch.deleted and context.loop.now() < context.deadline(("gone", uid), _WATCH_LAG):
        return replace(
            waiting(Reason.NOT_READY, "it is gone; waiting for its last event", target.topic),
            pace=Pace.BACKOFF,
        )
    return {**watch.deleted.get(uid, {}), "metadata": {"uid": uid}}


def log_tail(target: Target, job: Json) -> str:
    """Best effort: the verdict stands without it."""
    selector = {"labelSelector": f"batch.kubernetes.io/controller-uid={uid_of(job)}"}
    listing = target.client.get(paths.PODS.path(target.namespace), selector, timeout=5)
    pods = listing.items if listing.found else []
    pods.sort(
        key=lambda pod: (
            text_at(pod, "status", "phase") == "Failed",
            text_at(pod, "metadata", "creationTimestamp"),
        )
    )
    return "".join(pod_log_tail(target, pod) for pod in reversed(pods[-_PODS:]))


def pod_log_tail(target: Target, pod: Json) -> str:
    container = _failed_container(pod)
    query: dict[str, str | int] = {"container": container, "tailLines": _LINES, "limitBytes": _BYTES_FETCHED}
    reply = target.client.get(f"{paths.PODS.path(target.namespace, name_of(pod))}/log", query, TEXT, 5).reply
    text = reply.text if reply.ok else ""
    if len(text.encode()) >= _BYTES_FETCHED:
        text = text.rpartition("\n")[0]  # a secret that is cut in two would not be recognised
    tail = redact.scrub(text).strip()[-_CHARACTERS_SHOWN:]
    return f"; log of pod {name_of(pod)}, container {container}: {tail}" if tail else ""


def _failed_container(pod: Json) -> str:
    statuses = entries_at(pod, "status", "initContainerStatuses") + entries_at(
        pod, "status", "containerStatuses"
    )
    failing = [status for status in statuses if dig(status, "state", "terminated", "exitCode")]
    return text_at(next(iter(failing + entries_at(pod, "spec", "containers")), {}), "name")
