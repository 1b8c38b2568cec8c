"""The final check: that the whole end state is still in place, and that the Subscriptions can install."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from ztp_apply.attempt.locate import locate
from ztp_apply.attempt.verify import Finding, follow_up, recheck
from ztp_apply.attempt.worker import presentable
from ztp_apply.loop import describe_bug
from ztp_apply.model.duration import backoff
from ztp_apply.model.outcome import Cause, Mode, NothingToDo, Outcome, Reason, State, failed, or_outcome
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
    ask: Callable[[], Any]  # on another thread
    take: Callable[[Any], object]
    give_up: Callable[[Outcome], object] | None = None  # without it, the run cannot end unanswered

    def answer(self) -> Any:
        """An Outcome if there is none."""
        try:
            return or_outcome(self.ask)
        except Exception as bug:
            if not self.give_up:
                raise
            return failed(Reason.INTERNAL_ERROR, describe_bug(bug))


class FinalCheck:
    def __init__(self, context: Context, status: StatusMap, fanout: Fanout, intake: Intake) -> None:
        self._context, self._status, self._fanout, self._intake = context, status, fanout, intake
        self._loop, self._manifests = context.loop, context.plan.manifests
        self._threads = min(_MOST_AT_ONCE, context.settings.max_workers)
        self._again: list[int] = []

    def run(self) -> None:
        """Returns once a pass has found nothing to mend, or something has failed."""
        is_real = self._context.mode is Mode.APPLY
        relies_on_others = self._context.settings.owner or any(m.is_awaited for m in self._manifests)
        took_a_while = self._fanout.had_to_wait or len(self._context.plan.turns) > 1
        may_be_stale = is_real and (took_a_while or relies_on_others)
        while True:
            self._again = []
            if self._context.mode is not Mode.DRY_RUN:
                ask = partial(subscription_warnings, self._context)
                self._ask([_Question(ask, self._warn_of_subscriptions, self._warn_of_unseen_subscriptions)])
            if may_be_stale:
                change = _Question(self._intake.change, self._warn_of_change, lambda _: None)
                self._ask([*(self._about_objects() if self._status.all_succeeded else ()), change])
            if not self._again:
                break
            self._check_until_nothing_more_is_found()
            self._fanout.run_again(self._again)
        # The manifests that the payload has now have not succeeded, so a retry has to apply them.
        self._status.obstacle = self._intake.unapplied_change
        self._status.is_confirmed = not self._intake.unapplied_change

    def after_deadline(self) -> None:
        """A run that has run out of time still says which of its Subscriptions cannot install."""
        ask = partial(or_outcome, subscription_warnings, self._context)
        if isinstance(warnings := self._loop.try_within(_PATIENCE_AFTER_DEADLINE, 0, ask), list):
            self._warn_of_subscriptions(warnings)

    def _check_until_nothing_more_is_found(self) -> None:
        """An owner may go just after its own check. Its dependent would then wait for it in vain."""
        found = 0
        while found < len(self._again):
            found = len(self._again)
            self._ask(self._about_objects())

    def _about_objects(self) -> list[_Question]:
        self._context.cache.clear()
        by_kind: dict[Hashable, list[Manifest]] = defaultdict(list)
        for manifest in filter(self._can_be_undone, self._manifests):
            by_kind[manifest.api_version, manifest.kind, not manifest.name].append(manifest)
        return [_Question(partial(self._recheck, each), self._take_findings) for each in by_kind.values()]

    def _can_be_undone(self, manifest: Manifest) -> bool:
        """What is back after a removal is another's, and a Job that has finished stays so."""
        state, result = self._context.state(manifest), self._status.rows[manifest.row].state
        if manifest.options.deletes:
            return result is State.DELETED and not manifest.is_removal
        if not manifest.name:
            return result is State.UNCHANGED
        return result.succeeded and state.written is not None

    def _recheck(self, manifests: list[Manifest]) -> list[tuple[Target, Finding]]:
        targets = []
        for manifest in manifests:
            with suppress(NothingToDo):  # A later wave has superseded it.
                targets.append(locate(self._context, manifest))
        targets = [target for target in targets if target.resource.can_be_read]
        return list(zip(targets, recheck(targets), strict=True)) if targets else []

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

    def _ask(self, questions: list[_Question]) -> None:
        """Asks again, after a pause, those that get no answer."""
        for tries in count(1):
            answers = self._loop.wait_for_all([question.answer for question in questions], self._threads)
            failures = []
            for question, answer in zip(questions, answers, strict=True):
                if isinstance(answer, Outcome):
                    failures.append((question, answer))
                else:
                    question.take(answer)
            questions = [each for each, failure in failures if self._persists(each, failure, tries)]
            if not questions:
                return
            asked = max(failure.retry_after for _, failure in failures)
            self._loop.run_for(max(asked, backoff(tries, _FIRST_PAUSE, _LONGEST_PAUSE)))

    def _persists(self, question: _Question, failure: Outcome, tries: int) -> bool:
        if question.give_up:
            if has_given_up := tries > TRIES or failure.reason is Reason.INTERNAL_ERROR:
                question.give_up(failure)
            return not has_given_up
        if not failure.is_tentative:
            self._status.obstacle = Cause(failure.reason, f"the final check has no answer: {failure.message}")
        # If something has to be mended first, that may be why there is no answer.
        return tries <= TRIES or self._status.all_succeeded
