"""The waiters of a payload's Jobs and Pods, which see to it that none runs twice.

A create of a lasting object is safe to repeat, as the second one conflicts. But a Job with a TTL removes
itself, so one that is absent may have run. The record has one mark for the Job, shared by all its copies:

    SENT -> CREATED -> FINISHED or FAILED, and SENT -> REFUSED if the server has turned the create down

SENT is saved before the create goes out, with a resourceVersion from just before. If an attempt finds a
marked Job absent, the server replays the Job's events since then, which shows whether it was created and how
it ended. After a restart the server has forgotten them. The end is then unknown, and the row fails.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from ztp_apply.done import pod_logs
from ztp_apply.done.waiter import StatusWaiter
from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA_LIST
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.kube.watches import Phase, Scope
from ztp_apply.model import objects
from ztp_apply.model.objects import JOB, Json, is_terminating, is_true, resource_version_of, text_at
from ztp_apply.model.options import Wait
from ztp_apply.model.outcome import (
    Blocked,
    NothingToDo,
    Outcome,
    Pace,
    Reason,
    State,
    failed,
    tentative,
    waiting,
)
from ztp_apply.payload.manifest import Manifest
from ztp_apply.record.rules.marks import Mark, Stage
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target

RAN_BEFORE = Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS, "it has run already, and has gone since")

_NOT_AGAIN = "it is not run twice; to run it again, change its name or its spec"
_WATCH_LAG = 5
_REPLAYS = 2  # A busy server may end a replay before its first event, so an empty one is repeated.
_CLOCK_ROUNDING = 2  # The server's times are in whole seconds.
_MAY_HAVE_STORED = (Reason.SERVER_UNREACHABLE, Reason.SERVER_ERROR)


class _EventsLost(Exception):
    """The server cannot replay what has happened to the Job."""


@dataclass
class _Unsent:
    """Set from when this try marks the Job as SENT until it sends the create."""

    record_loads: int | None = None


class PodWaiter(StatusWaiter):
    """A Pod that has succeeded is not created again."""

    failure_reason = Reason.POD_FAILED

    def find_earlier(self, target: Target) -> Json | None:
        target.context.progress.record.await_first_answer()
        if not self.has_finished(target):
            return None
        live = target.live()
        if live is None or is_terminating(live):
            raise NothingToDo(RAN_BEFORE)
        return live

    def await_state(self, target: Target, live: Json) -> None:
        super().await_state(target, live)
        if self.is_complete(live) and not _is_a_namesake(target):
            target.context.progress.note_run(target.manifest, Mark(Stage.FINISHED))

    def has_finished(self, target: Target) -> bool:
        progress = target.context.progress
        run = progress.run_of(target.manifest)
        if run and run.stage in (Stage.FINISHED, Stage.REFUSED):
            return run.stage is Stage.FINISHED
        # An older release's status only says that the row has succeeded.
        return self.awaits_end(target.manifest) and progress.has_succeeded(target.manifest)

    def is_complete(self, live: Json) -> bool:
        return text_at(live, "status", "phase") == "Succeeded"

    def awaits_end(self, manifest: Manifest) -> bool:
        return self.is_complete({"status": manifest.declared_status()})

    def failure_details(self, target: Target, live: Json) -> str:
        return pod_logs.of_pod(target, live)


class JobWaiter(PodWaiter):
    failure_reason = Reason.JOB_FAILED

    def is_complete(self, live: Json) -> bool:
        return is_true(live, "Complete")

    def awaits_end(self, manifest: Manifest) -> bool:
        return manifest.options.wait is not Wait.NONE

    def failure_details(self, target: Target, live: Json) -> str:
        return pod_logs.of_job(target, live)

    def find_earlier(self, target: Target) -> Json | None:
        """Return the Job if it exists, and None if it has never run. Otherwise raise its verdict."""
        progress = target.context.progress
        if has_ttl(target):
            progress.record.await_loaded()
        else:
            progress.record.await_first_answer()
        run = progress.run_of(target.manifest)
        if run is None or run.stage is Stage.REFUSED or _is_unsent(target):
            return None
        live = target.live()
        if live and not is_terminating(live):
            return live
        self._judge_absent(target, run, live)
        return None

    def before_create(self, target: Target, body: Json) -> None:
        """For a Job that removes itself, start the watch that will see its end, and save its mark."""
        if target.context.settings.dry_run or not has_ttl(target):
            return
        progress = target.context.progress
        if any(copy.is_awaited for copy in (target.manifest, *target.copies.later, *target.copies.to_come)):
            _await_watch(target)
        if not _is_unsent(target):
            _mark_as_sent(target, body)
        progress.record.await_saved([progress.run_key(target.manifest)])

    def after_create(self, target: Target, reply: Reply) -> None:
        target.state.memo(_Unsent).record_loads = None
        may_be_stored = reply.ok or reason_for(reply) in _MAY_HAVE_STORED
        if not may_be_stored and has_ttl(target):
            target.context.progress.note_run(target.manifest, Mark(Stage.REFUSED))

    def finish_writing(self, target: Target, live: Json) -> None:
        progress = target.context.progress
        if _is_a_namesake(target):
            return
        run = progress.run_of(target.manifest)
        has_failed_before = run == Mark(Stage.FAILED) and is_true(live, "Failed")
        if not (has_failed_before or (run and run.stage is Stage.CREATED)):
            progress.note_run(target.manifest, Mark(Stage.CREATED, since=resource_version_of(live)))

    def await_state(self, target: Target, live: Json) -> None:
        if is_true(live, "Failed") and not _is_a_namesake(target):
            target.context.progress.note_run(target.manifest, Mark(Stage.FAILED))
        super().await_state(target, live)

    def when_gone(self, target: Target, uid: str, last_state: Json | None) -> None:
        """Judge the Job by its last state, as its TTL starts deleting it as soon as it has ended."""
        job = last_state or _last_event(target, uid)
        try:
            self.await_state(target, job)
        except Blocked as obstacle:
            if obstacle.outcome.state is not State.WAITING:
                raise
            super().when_gone(target, uid, job)
        if target.manifest.options.soak and not self.is_complete(job):  # One that is complete needs no soak.
            super().when_gone(target, uid, job)

    def _judge_absent(self, target: Target, run: Mark, last_state: Json | None) -> None:
        """Return if a Job that has a mark may be created. Otherwise raise its success or its failure."""
        manifest = target.manifest
        progress = target.context.progress
        needs_only_the_create = has_ttl(target) and not manifest.is_awaited
        if self.has_finished(target) or (needs_only_the_create and run.stage is not Stage.SENT):
            raise NothingToDo(RAN_BEFORE)
        is_ours = progress.creator_of(manifest) is not None
        if run.stage is not Stage.FAILED:
            try:
                last_state = last_state or _replay(target, run.since)
            except _EventsLost:
                if not is_ours or _is_too_soon_to_be_gone(target, run):
                    return
                message = f"it has gone, and how it ended cannot be known; {_NOT_AGAIN}"
                raise Blocked(failed(Reason.DISAPPEARED, message)) from None
            if last_state is None and run.stage is Stage.SENT:
                return
            run = self._note_end(target, run, last_state or {})
        if run.stage is Stage.FINISHED or needs_only_the_create:
            raise NothingToDo(RAN_BEFORE)
        if not is_ours or (run.stage is Stage.FAILED and not has_ttl(target)):
            return  # Somebody has deleted a Job that failed, which is how to ask for another run.
        if run.stage is Stage.FAILED:
            raise Blocked(failed(Reason.JOB_FAILED, f"it has failed, and has gone since; {_NOT_AGAIN}"))
        raise Blocked(failed(Reason.DISAPPEARED, f"it was deleted before it ended; {_NOT_AGAIN}"))

    def _note_end(self, target: Target, run: Mark, last_state: Json) -> Mark:
        end = Mark(Stage.CREATED, run.since)
        if self.is_complete(last_state):
            end = Mark(Stage.FINISHED)
        elif is_true(last_state, "Failed"):
            end = Mark(Stage.FAILED)
        target.context.progress.note_run(target.manifest, end)
        return end


def scopes(context: Context) -> list[Scope]:
    """Return how to watch Jobs: a TTL can remove one before it is read, but its last event has its status."""
    names = set(map(context.plan.key_of, context.plan.of_kind(JOB)))

    def last_status(job: Json) -> Json | None:
        return {"status": job.get("status")} if objects.key_of(job) in names else None

    return [Scope(paths.JOBS.collection, full=True, keep_deleted=last_status)]


def removes_itself(manifest: Manifest) -> bool:
    return manifest.group_kind == JOB and _declared_ttl(manifest) is not None


def has_ttl(target: Target) -> bool:
    """Return True for a Job that this copy or another tells to remove itself."""
    return target.manifest.group_kind == JOB and _ttl(target) is not None


def _declared_ttl(manifest: Manifest) -> object:
    return objects.dig(manifest.body(), "spec", "ttlSecondsAfterFinished")


def _ttl(target: Target) -> object:
    """Return the TTL that any of the Job's copies gives it, or None. A deletion begins another Job."""
    for copies in (reversed(target.copies.earlier), (*target.copies.later, *target.copies.to_come)):
        for copy in (target.manifest, *takewhile(lambda copy: not copy.options.deletes, copies)):
            if removes_itself(copy):
                return _declared_ttl(copy)
    return None


def _is_a_namesake(target: Target) -> bool:
    """Return True if the live object is another run of this name, such as the one before a correction."""
    written = target.state.written
    if written is None or written.state not in (State.DIFFERS, State.SKIPPED):
        return False
    run = target.context.progress.run_of(target.manifest)
    return run is None or run.stage is Stage.REFUSED


def _is_unsent(target: Target) -> bool:
    return target.state.memo(_Unsent).record_loads == target.context.progress.record.loads


def _await_watch(target: Target) -> None:
    """Wait until the watch on Jobs runs, or until it is known that the Job may not have one."""
    target.await_watches(paths.JOBS)
    watch = target.context.cluster.watches.ensure(paths.JOBS.collection)
    if watch.failure and not watch.listed and watch.phase is not Phase.POLLING:
        raise watch.failure.error().amended("cannot watch Jobs: ", topics=(paths.JOBS.topic(),))


def _mark_as_sent(target: Target, body: Json) -> None:
    progress = target.context.progress
    if progress.run_of(target.manifest) == Mark(Stage.REFUSED):
        # The Job stays marked as refused while it would be, so a reboot meanwhile leaves no doubt.
        trial = target.dry_run(writes.create(target.collection, body), target.refuses_loss)
        if not trial.ok and trial.status != 409:
            raise target.refused(trial)
    listing = target.client.get(target.collection, {"limit": 1}, METADATA_LIST)
    if listing.unknown:
        raise listing.error()
    since = resource_version_of(listing.body) if listing.found else ""
    progress.record.check_is_current(target.record_loads)
    progress.note_run(target.manifest, Mark(Stage.SENT, since, int(listing.reply.served_at)))
    target.state.memo(_Unsent).record_loads = target.record_loads


def _replay(target: Target, since: str) -> Json | None:
    """Return the Job's last state after that resourceVersion, or None if it has had none."""
    if not since:
        raise _EventsLost
    last_state = None
    for _ in range(_REPLAYS):
        for state in target.client.replay(target.collection, target.manifest.name, since):
            if isinstance(state, Reply):
                response = target.client.classify("WATCH", target.path, state)
                raise _EventsLost if state.status == 410 or response.denied else response.error()
            last_state = state
        if last_state and (is_true(last_state, "Complete") or is_true(last_state, "Failed")):
            break
    return last_state


def _is_too_soon_to_be_gone(target: Target, run: Mark) -> bool:
    """Return True if the create cannot have gone through, as the Job's TTL would not have passed yet."""
    ttl = _ttl(target)
    if run.stage is not Stage.SENT or not run.sent_at or not isinstance(ttl, int):
        return False
    response = target.get()
    if not response.reply.not_found:
        raise Blocked(tentative("it has just appeared")) if response.found else target.unanswered(response)
    return 0 <= response.reply.served_at - run.sent_at < ttl - _CLOCK_ROUNDING


def _last_event(target: Target, uid: str) -> Json:
    """Return the last state of a Job that was deleted during its wait, from the watch or else a replay."""
    context = target.context
    watch = context.cluster.watches.ensure(paths.JOBS.collection)
    if uid in watch.deleted:
        return watch.deleted[uid] | {"metadata": {"uid": uid}}
    if context.loop.now() < context.deadline(("gone", uid), _WATCH_LAG):
        outcome = waiting(Reason.NOT_READY, "it is gone; waiting for its last event", target.topic)
        raise Blocked(outcome).amended(pace=Pace.BACKOFF)
    run = context.progress.run_of(target.manifest)
    with suppress(_EventsLost):
        replayed = _replay(target, run.since if run else "")
        if replayed and objects.uid_of(replayed) == uid:
            return replayed
    return {"metadata": {"uid": uid}}
