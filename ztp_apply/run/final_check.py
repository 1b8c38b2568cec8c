"""The final check: that the whole end state is still in place, and that the Subscriptions can install."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ztp_apply.attempt.verify import Finding, follow_up, recheck
from ztp_apply.attempt.worker import locate, presentable
from ztp_apply.done.wait import is_awaited
from ztp_apply.model.duration import backoff
from ztp_apply.model.outcome import Cause, Mode, Outcome, Reason, State
from ztp_apply.olm.diagnosis import subscription_warnings
from ztp_apply.payload.manifest import Manifest
from ztp_apply.run.fanout import Fanout
from ztp_apply.run.intake import Intake
from ztp_apply.run.rules.single_pass import TRIES
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target
from ztp_apply.status import StatusMap

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 4
_PATIENCE_AFTER_DEADLINE = 2
_MOST_AT_ONCE = 4  # one more connection costs more CPU than several of these small requests


class _Question(NamedTuple):
    ask: Callable[[], Any]  # on a thread of its own; an Outcome is no answer
    take: Callable[[Any], object]
    give_up: Callable[[Outcome], object] | None = None  # without it, the run cannot end unanswered
    tries: int = 0


class FinalCheck:
    def __init__(self, context: Context, status: StatusMap, fanout: Fanout, intake: Intake) -> None:
        self._context, self._status, self._fanout, self._intake = context, status, fanout, intake
        self._loop, self._manifests = context.loop, context.plan.manifests
        self._queue: deque[_Question] = deque()
        self._open = self._running = 0
        self._again: list[int] = []

    def run(self) -> None:
        """Returns once a pass has found nothing to mend, or something has failed."""
        is_real = self._context.mode is Mode.APPLY
        relies_on_others = self._context.settings.owner or any(map(is_awaited, self._manifests))
        took_a_while = self._fanout.had_to_wait or len(self._context.plan.turns) > 1
        may_be_stale = is_real and (took_a_while or relies_on_others)
        while True:
            self._again = []
            self._context.cache.clear()
            if self._context.mode is not Mode.DRY_RUN:  # first, as it may take several requests
                ask = partial(subscription_warnings, self._context)
                self._add(_Question(ask, self._warn_of_subscriptions, self._warn_of_unseen_subscriptions))
            if may_be_stale and self._status.all_succeeded:
                self._ask_about_objects()
            if may_be_stale:
                self._add(_Question(self._intake.change, self._warn_of_change, lambda _: None))
            self._loop.run_until(lambda: not self._open)
            if not self._again:
                break
            self._check_until_nothing_more_is_found()
            self._fanout.run_again(self._again)
        self._status.obstacle, self._status.is_confirmed = None, True

    def after_deadline(self) -> None:
        """A run that has run out of time still says which of its Subscriptions cannot install."""
        ask = partial(subscription_warnings, self._context)
        if isinstance(warnings := self._loop.try_within(_PATIENCE_AFTER_DEADLINE, 0, ask), list):
            self._warn_of_subscriptions(warnings)

    def _check_until_nothing_more_is_found(self) -> None:
        """An owner may go just after its own check. Its dependent would then wait for it in vain."""
        found = 0
        while found < len(self._again):
            found = len(self._again)
            self._context.cache.clear()
            self._ask_about_objects()
            self._loop.run_until(lambda: not self._open)

    def _ask_about_objects(self) -> None:
        by_kind: dict[Hashable, list[Manifest]] = defaultdict(list)
        for manifest in filter(self._can_be_undone, self._manifests):
            by_kind[manifest.api_version, manifest.kind, not manifest.name].append(manifest)
        for manifests in by_kind.values():
            self._add(_Question(partial(self._recheck, manifests), self._take_findings))

    def _can_be_undone(self, manifest: Manifest) -> bool:
        """What is back after a removal is another's, and a Job that has finished stays so."""
        state, result = self._context.state(manifest), self._status.rows[manifest.row].state
        if manifest.options.deletes:
            return result is State.DELETED and not manifest.is_removal
        if not manifest.name:
            return result is State.UNCHANGED and bool(state.search and state.search.uid) and not state.has_run
        return result.succeeded and state.written is not None

    def _recheck(self, manifests: list[Manifest]) -> list[tuple[Target, Finding]] | Outcome:
        targets = []
        for manifest in manifests:
            target = locate(self._context, manifest)
            if isinstance(target, Target):
                targets += [target] if target.resource.can_be_read else []
            elif not target.state.succeeded:  # its kind has gone
                return target
        findings = recheck(targets) if targets else []
        return findings if isinstance(findings, Outcome) else list(zip(targets, findings, strict=True))

    def _take_findings(self, findings: list[tuple[Target, Finding]]) -> None:
        for target, finding in findings:
            row = target.manifest.row
            before = self._status.outcome(row)
            if (outcome := follow_up(target, finding, before)) is not before:
                self._status.record(row, presentable(outcome, target.manifest))
                if outcome.state is State.PENDING:
                    self._again.append(row)

    def _warn_of_change(self, change: Cause | None) -> None:
        if change:
            self._status.warn(change)

    def _warn_of_subscriptions(self, warnings: list[tuple[Manifest, Cause]]) -> None:
        for manifest, warning in warnings:
            before = self._status.outcome(manifest.row)
            is_said = warning.reason is Reason.APPROVAL_REQUIRED and warning.reason in dict(before.warnings)
            if not is_said:  # for want of the right to approve
                outcome = presentable(replace(before, warnings=(*before.warnings, warning)), manifest)
                self._status.record(manifest.row, outcome)

    def _warn_of_unseen_subscriptions(self, failure: Outcome) -> None:
        message = f"cannot tell whether the payload's Subscriptions will install: {failure.message}"
        self._status.warn(Cause(failure.reason, message))

    def _add(self, question: _Question) -> None:
        self._open += 1
        self._start(question)

    def _start(self, *questions: _Question) -> None:
        self._queue += questions
        while self._queue and self._running < min(_MOST_AT_ONCE, self._context.settings.max_workers):
            self._running += 1
            question = self._queue.popleft()
            on_bug = partial(self._on_bug, question) if question.give_up else None
            self._loop.spawn(question.ask, partial(self._on_answer, question), on_bug)

    def _on_bug(self, question: _Question, bug: str) -> None:
        self._on_answer(question._replace(tries=TRIES), Outcome(State.FAILED, Reason.INTERNAL_ERROR, bug))

    def _on_answer(self, question: _Question, answer: Any) -> None:
        self._running -= 1
        if not isinstance(answer, Outcome):
            self._open -= 1
            question.take(answer)
        elif question.tries < TRIES or self._cannot_do_without(question):
            self._ask_again(question, answer)
        else:
            self._open -= 1
            if question.give_up:
                question.give_up(answer)
        self._start()

    def _cannot_do_without(self, question: _Question) -> bool:
        """If something has to be mended first, that may be why there is no answer."""
        return not question.give_up and self._status.all_succeeded

    def _ask_again(self, question: _Question, failure: Outcome) -> None:
        if not question.give_up and not failure.is_tentative:
            self._status.obstacle = Cause(failure.reason, f"the final check has no answer: {failure.message}")
        again = question._replace(tries=question.tries + 1)
        pause = max(failure.retry_after, backoff(again.tries, _FIRST_PAUSE, _LONGEST_PAUSE))
        self._loop.after(pause, partial(self._start, again))
