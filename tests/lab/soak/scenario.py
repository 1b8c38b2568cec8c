"""Plays one plan against the Job, retries it as Kubernetes would, and has each ending judged."""

import json
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.lab.job import COMMAND
from tests.lab.site import Site
from tests.lab.soak import judge, payload, trouble
from tests.lab.soak.creates import created_twice, creates
from tests.lab.soak.plan import store
from tests.lab.soak.thrifty_proxy import ThriftyProxy

_PATIENCE = 80  # less than the Job's own safety timer, so that a lost wake-up shows
_POLL = 0.02
_ARRIVALS_WITHIN = 0.8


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


def soak_once(stage, seed):
    """Returns a tally. The seed fixes the payload and the conditions; thread timing still varies."""
    rng, site = Random(seed), Site(stage.plane, stage.account)
    (disaster,) = rng.choices(list(trouble.DISASTERS), list(trouble.DISASTERS.values()))
    rate, strikes_at = rng.choice([0, 0.05, 0.15, 0.15, 0.3]), rng.randint(5, 60)
    conditions = Conditions(rate, disaster, strikes_at, rng.random() < 0.4, rng.random() < 0.15)
    with ThriftyProxy(stage.plane) as proxy:
        return Scenario(stage, payload.draw(rng, site), proxy, conditions).play()


class Scenario:
    def __init__(self, stage, plan, proxy, conditions, command=COMMAND):
        self._stage, self._plan, self._proxy = stage, plan, proxy
        self._conditions, self._command, self._api = conditions, command, stage.plane.api
        self._faults = proxy.choose = trouble.PassingFaults(Random(plan.rng.random()), conditions.fault_rate)
        self._audit_start = stage.plane.audit_position()
        self._generated = [claim.name for claim in plan.claims if claim.is_generated]
        self._events = []  # (seconds after the Job's start, action), the next one last
        self._scripts = {}  # script: what it waits for
        self._has_struck = False
        self._tally = Counter()

    def play(self):
        try:
            self._prepare()
            code = self._run()
            was_ended = self._has_struck and self._conditions.disaster in ("kill -9", "SIGTERM")
            self._judge(code, must_finish=not was_ended)
            if self._conditions.starts_late:
                self._start_late(must_succeed=code == 0)
            if was_ended and code != 0:
                self._judge(self._run(), must_finish=True)
        finally:
            self._clean_up()
        self._tally[f"disaster: {self._conditions.disaster if self._has_struck else 'none'}"] += 1
        self._tally.update(f"fault: {name}" for name, _ in self._faults.dealt)
        self._tally.update(f"fault on {line.split()[0]}" for _, line in self._faults.dealt)
        return self._tally

    def _prepare(self):
        plan, install = self._plan, self._stage.install
        for claim in plan.claims:
            claim.before = claim.before and store(self._api, claim.before)
        self._scripts = {script: next(script) for script in (make(self._api) for make in plan.scripts)}
        actions = [partial(self._api.create, obj) for obj in plan.arrivals]
        deliver = partial(plan.site.store, {"data": plan.render()})
        install.begin()
        install.packageserver(str(not self._conditions.is_gated))
        if self._conditions.is_gated:
            actions += [install.packageserver, deliver]
        else:
            deliver()
        self._events = [(plan.rng.uniform(0, _ARRIVALS_WITHIN), action) for action in actions]
        self._events.sort(key=lambda event: -event[0])

    def _start(self):
        settings = self._plan.settings | {"ZTP_REJECT_TIMEOUT": "0s", "ZTP_LOG_FORMAT": "json"}
        job = self._plan.site.start_gated(via=self._proxy, command=self._command, **settings)
        job.says("ztp-apply")
        return job

    def _run(self):
        self._faults.start_spell()
        job, reasons, lines_read = self._start(), {}, 0
        started = time.monotonic()
        while job.is_running:
            self._object(["it is stuck"] if time.monotonic() > started + _PATIENCE else [])
            if not self._has_struck and len(self._proxy.seen) >= self._conditions.strikes_at:
                self._has_struck = True
                trouble.strike(self._conditions.disaster, self._stage.plane, self._proxy, job)
                started = time.monotonic()
            if self._events and time.monotonic() > started + self._events[-1][0]:
                self._events.pop()[1]()
            for entry in map(json.loads, job.lines[lines_read:]):
                lines_read += 1
                if "state" in entry:
                    reasons[entry["name"]] = entry["reason"]
                    self._follow_scripts(reasons)  # the next line may be about another copy of that name
            self._follow_scripts(reasons)
            time.sleep(_POLL)
        return job.wait()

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
        self._proxy.choose = self._faults

    def _judge(self, code, must_finish):
        """Exit 0 is always judged. A run that nothing has ended must also give the right exit code."""
        plan, jobs = self._plan, self._plan.site.jobs
        requests = self._stage.plane.requests_by(self._stage.account, self._audit_start)
        objections = list(self._repeats(requests, runs=len(jobs)))
        if code == 0:
            created = Counter(key.name for key in creates(requests, self._generated))
            created.update(self._completed_jobs())
            was_disturbed = bool(self._faults.dealt) or len(jobs) > 1 or self._conditions.disaster != "none"
            objections += judge.judge_success(
                plan.claims, self._api.get, jobs[-1].result, created, was_disturbed
            )
            self._tally["objects proved"] += len(plan.claims)
        elif code != 1 and (must_finish or self._conditions.disaster != "kill -9"):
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

    def _repeats(self, requests, runs):
        excused = []
        for claim in self._plan.claims:
            excused += [claim.name] * (runs - 1 if claim.removes_itself else claim.deletions)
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
