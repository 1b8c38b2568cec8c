"""Plays one plan against the Job, retries it as Kubernetes would, and has each ending judged."""

import json
import signal
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.lab.job import COMMAND
from tests.lab.site import Site
from tests.lab.soak import judge, payload, trouble
from tests.lab.soak.creates import created_twice, creates, stored_writes
from tests.lab.soak.plan import store
from tests.lab.soak.thrifty_proxy import ThriftyProxy

_PATIENCE = 80  # less than the Job's own safety timer, so that a lost wake-up shows
_POLL = 0.02
_ARRIVALS_WITHIN = 0.8
_CORRECTION_WITHIN = 4  # a draft never ends by itself
_ENDS_THE_POD = ("kill -9", "SIGTERM", "correction")


class BrokenPromiseError(AssertionError):
    def __init__(self, objections, story):
        super().__init__("\n".join([*objections, story]))
        self.objections = objections


@dataclass(frozen=True)
class Conditions:
    fault_rate: float = 0
    disaster: str = "none"
    strikes_at: int = 0  # the number of requests before it
    is_gated: bool = False  # then the gate opens, and the payload arrives, only once the Job runs
    starts_late: bool = False  # a pod also starts after the install is over
    status_trouble: str = "none"  # in each try, until the Job has waited for the record, or has decided
    status_breaks_at: int = 0  # the number of requests before it


def soak_once(stage, seed):
    """Returns a tally. The seed fixes the payload and the conditions; thread timing still varies."""
    rng, site = Random(seed), Site(stage.plane, stage.account)
    (disaster,) = rng.choices(list(trouble.DISASTERS), list(trouble.DISASTERS.values()))
    rate, strikes_at = rng.choice([0, 0.05, 0.15, 0.15, 0.3]), rng.randint(5, 60)
    is_gated, starts_late = rng.random() < 0.4, rng.random() < 0.15
    status_trouble = rng.choice(list(trouble.STATUS_TROUBLES)) if rng.random() < 0.25 else "none"
    breaks_at = rng.choice([0, rng.randint(1, 50)])
    conditions = Conditions(rate, disaster, strikes_at, is_gated, starts_late, status_trouble, breaks_at)
    with ThriftyProxy(stage.plane) as proxy:
        return Scenario(stage, payload.draw(rng, site), proxy, conditions).play()


class Scenario:
    def __init__(self, stage, plan, proxy, conditions, command=COMMAND):
        self._stage, self._plan, self._proxy = stage, plan, proxy
        self._conditions, self._command, self._api = conditions, command, stage.plane.api
        self._faults = trouble.PassingFaults(Random(plan.rng.random()), conditions.fault_rate)
        self._audit_start = stage.plane.audit_position()
        self._generated = [claim.name for claim in plan.claims if claim.is_generated]
        self._events = []  # (seconds after the Job's start, action), the next one last
        self._scripts = {}  # script: what it waits for
        self._has_struck = False
        self._data = None  # of the payload, without typos
        self._older_pod = None
        # An older pod that only waits notices its successor at its next tick.
        self._tick = "5s" if conditions.disaster == "second pod" else None
        self._broken_status = None
        self._tally = Counter()

    def play(self):
        try:
            self._prepare()
            code = self._run()
            was_ended = self._has_struck and self._conditions.disaster in _ENDS_THE_POD
            if self._conditions.disaster == "correction":
                was_ended, self._has_struck = True, True
                self._plan.site.store({"data": self._data})
            if self._older_pod:
                code = self._outlive_older_pod()
            if self._is_status_lost():
                code, was_ended = 1, True  # Only its retry can be judged.
            else:
                self._judge(code, must_finish=not was_ended)
            if self._conditions.starts_late:
                self._start_late(must_succeed=code == 0)
            if was_ended and code != 0:
                code = self._run()
                self._judge(
                    self._run(is_status_whole=True) if self._is_status_lost() else code, must_finish=True
                )
        finally:
            self._clean_up()
        self._tally[f"disaster: {self._conditions.disaster if self._has_struck else 'none'}"] += 1
        self._tally[f"status: {self._conditions.status_trouble}"] += 1
        self._tally.update(f"fault: {name}" for name, _ in self._faults.dealt)
        self._tally.update(f"fault on {line.split()[0]}" for _, line in self._faults.dealt)
        return self._tally

    def _prepare(self):
        plan, install = self._plan, self._stage.install
        for claim in plan.claims:
            claim.before = claim.before and store(self._api, claim.before)
        self._scripts = {script: next(script) for script in (make(self._api) for make in plan.scripts)}
        actions = [partial(self._api.create, obj) for obj in plan.arrivals]
        self._data = plan.render()
        is_draft = self._conditions.disaster == "correction"
        deliver = partial(plan.site.store, {"data": plan.draft_of(self._data) if is_draft else self._data})
        install.begin()
        install.packageserver(str(not self._conditions.is_gated))
        if self._conditions.is_gated:
            actions += [install.packageserver, deliver]
        else:
            deliver()
        self._events = [(plan.rng.uniform(0, _ARRIVALS_WITHIN), action) for action in actions]
        self._events.sort(key=lambda event: -event[0])

    def _start(self):
        settings = self._plan.settings | {
            "ZTP_REJECT_TIMEOUT": "0s",
            "ZTP_ABORT_INTERVAL": self._tick,
            "ZTP_LOG_FORMAT": "json",
        }
        job = self._plan.site.start_gated(via=self._proxy, command=self._command, **settings)
        job.says("ztp-apply")
        return job

    def _run(self, is_status_whole=False):
        """Plays one try. Gives its exit code, or None if it is left running beside a second pod."""
        conditions = self._conditions
        self._faults.start_spell()
        status_trouble = "none" if is_status_whole else conditions.status_trouble
        self._broken_status = trouble.BrokenStatus(status_trouble, conditions.status_breaks_at, self._faults)
        self._proxy.choose = self._broken_status
        job, reasons, lines_read = self._start(), {}, 0
        started, mend_at = time.monotonic(), float("inf")
        while job.is_running:
            self._object(["it is stuck"] if time.monotonic() > started + _PATIENCE else [])
            if not self._has_struck and self._is_time_to_strike(started):
                self._has_struck = True
                if conditions.disaster == "second pod":
                    self._older_pod = job
                    return None
                trouble.strike(conditions.disaster, self._stage.plane, self._proxy, job)
                started = time.monotonic()
            if self._events and time.monotonic() > started + self._events[-1][0]:
                self._events.pop()[1]()
            for entry in map(json.loads, job.lines[lines_read:]):
                lines_read += 1
                if "state" in entry:
                    reasons[entry["name"]] = entry["reason"]
                    self._follow_scripts(reasons)  # the next line may be about another copy of that name
                if entry.get("reason") == "ProgressNotRecorded":
                    self._tally["waits for the record"] += 1
                    mend_at = min(mend_at, time.monotonic() + self._plan.rng.uniform(0, 2))
            if time.monotonic() > mend_at or job.has_decided:
                self._broken_status.mend()
            self._follow_scripts(reasons)
            time.sleep(_POLL)
        return job.wait()

    def _is_time_to_strike(self, started):
        is_overdue = (
            self._conditions.disaster == "correction" and time.monotonic() > started + _CORRECTION_WITHIN
        )
        is_due = is_overdue or len(self._proxy.seen) >= self._conditions.strikes_at
        # A draft that arrived after its correction would replace it.
        return is_due and not (self._conditions.disaster == "correction" and self._events)

    def _is_status_lost(self):
        """The Job gives up on a status that is refused, and may be quicker at that than the mending."""
        job = self._plan.site.jobs[-1]
        return self._conditions.status_trouble == "all is refused" and bool(
            job.said("cannot write the status")
        )

    def _outlive_older_pod(self):
        """Runs a second pod to its end, while the first goes on or is frozen. Gives the second's code."""
        if self._plan.rng.random() < 0.5:
            self._older_pod.process.send_signal(signal.SIGSTOP)
        code = self._run(is_status_whole=True)
        self._older_pod.process.send_signal(signal.SIGCONT)
        self._older_pod.wait()
        return code

    def _follow_scripts(self, reasons):
        for script, awaited in self._scripts.items():
            if awaited and all(reasons.get(name) in wanted for name, wanted in awaited.items()):
                self._scripts[script] = next(script, None)

    def _start_late(self, must_succeed):
        """It only looks, so it cannot know that a Job which has removed itself ever ran."""
        self._stage.install.finish()
        self._proxy.choose = trouble.PassingFaults(self._plan.rng, rate=0 if must_succeed else 0.15)
        job = self._start()
        code = job.wait()
        self._object([f"a late start wrote {writes}"] if must_succeed and (writes := job.writes()) else [])
        self._judge(code, must_succeed and not any(claim.removes_itself for claim in self._plan.claims))
        self._tally["late starts"] += 1
        self._stage.install.begin()

    def _judge(self, code, must_finish):
        """Exit 0 is always judged. A run that nothing has ended must also give the right exit code."""
        plan, jobs = self._plan, self._plan.site.jobs
        requests = self._stage.plane.requests_by(self._stage.account, self._audit_start)
        corrections = self._conditions.disaster == "correction"
        objections = [
            *self._repeats(requests),
            *judge.judge_writes(plan.claims, stored_writes(requests), corrections),
        ]
        if code == 0:
            created = Counter(key.name for key in creates(requests, self._generated))
            created.update(self._completed_jobs())
            was_disturbed = bool(self._faults.dealt) or len(jobs) > 1 or self._conditions.disaster != "none"
            objections += judge.judge_success(
                plan.claims, self._api.get, jobs[-1].result, created, was_disturbed
            )
            self._tally["objects proved"] += len(plan.claims)
        elif code != 1 and (must_finish or self._conditions.disaster not in ("kill -9", "correction")):
            objections.append(f"the exit code is {code}")
        elif must_finish and not self._could_not_know(jobs[-1].result):
            objections += judge.judge_failure(plan.claims, self._api.get, jobs[-1].result)
            objections += [] if plan.is_hopeless else ["it gave up on a valid payload"]
        self._tally[f"exit {code}"] += 1
        self._object(objections)

    def _completed_jobs(self):
        """By their controller's events: a server that is killed may store a Job, and not audit that."""
        if self._conditions.disaster != "restart":
            return []
        events = self._api.list("v1", "Event", query="fieldSelector=reason=Completed")
        return [event["involvedObject"]["name"] for event in events]

    def _repeats(self, requests):
        excused = []
        for claim in self._plan.claims:
            excused += [claim.name] * claim.deletions
        names = {"", *(claim.name for claim in self._plan.claims)}
        for key, count in created_twice(requests, self._generated, excused).items():
            if key.name in names:  # and not a scratch copy
                yield f"{key.resource} {key.name}: it was created {count} times"

    def _could_not_know(self, result):
        """Once the server has forgotten its events, nobody can tell how a Job that removed itself ended."""
        has_forgotten = self._conditions.disaster == "restart" or any(
            name == "410 in a watch" and "/jobs?" in line for name, line in self._faults.dealt
        )
        rows = judge.rows_by_source(result)
        return has_forgotten and any(
            claim.removes_itself and rows.get(claim.source, {}).get("reason") == "Disappeared"
            for claim in self._plan.claims
        )

    def _object(self, objections):
        if objections:
            entries = map(json.loads, self._plan.site.jobs[-1].lines)
            story = [
                f"{self._conditions}, {self._plan.settings}",
                *(f"  {name}: {line}" for name, line in self._faults.dealt),
                *(f"  {entry['time']} {entry['message']}" for entry in entries),
            ]
            raise BrokenPromiseError(objections, "\n".join(story))

    def _clean_up(self):
        """Only CRDs slow the server down. All else is cheaper to leave until the control plane goes."""
        self._plan.site.close()
        for obj in (*self._plan.arrivals, *(claim.manifest for claim in self._plan.claims)):
            if obj["kind"] == "CustomResourceDefinition":
                self._api.delete(obj)
