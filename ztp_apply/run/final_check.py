"""The final check: that the whole end state is still in place, and that the Subscriptions can install.

A pass asks a list of questions on a few threads: one for each kind, one about the payload's source, and one
about OLM. A question without an answer is asked again. Rows that have lapsed go back to the fan-out, and
another pass follows, until one finds nothing to mend.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tenacity import RetryCallState, Retrying, retry_if_result

from ztp_apply.attempt.locate import locate
from ztp_apply.attempt.recheck import Lapse, follow_up, recheck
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

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 4
_PATIENCE_AFTER_DEADLINE = 2
_MOST_AT_ONCE = 4  # One more connection costs more CPU than several of these small requests.


class _Question(NamedTuple):
    ask: Callable[[], Any]  # This runs on another thread.
    take: Callable[[Any], object]
    give_up: Callable[[Outcome], object] | None = None  # Without this, the run cannot end unanswered.

    def answer(self) -> Any:
        """Return the answer, or an Outcome that says why there is none."""
        try:
            return or_outcome(self.ask)
        except Exception as bug:
            if not self.give_up:
                raise
            return failed(Reason.INTERNAL_ERROR, describe_bug(bug))


class FinalCheck:
    def __init__(self, context: Context, status: StatusMap, fanout: Fanout, intake: Intake) -> None:
        self._context = context
        self._status = status
        self._fanout = fanout
        self._intake = intake
        self._loop = context.loop
        self._threads = min(_MOST_AT_ONCE, context.settings.max_workers)
        self._lapsed: list[int] = []

    def run(self) -> None:
        """Return once a pass has found nothing to mend, or something has failed."""
        may_be_stale = self._may_be_stale()
        while True:
            self._lapsed = []
            if not self._context.settings.dry_run:
                ask = partial(subscription_warnings, self._context)
                self._ask([_Question(ask, self._warn_of_subscriptions, self._warn_of_unseen_subscriptions)])
            if may_be_stale:
                about_objects = self._about_objects() if self._status.all_succeeded else []
                self._ask(
                    [*about_objects, _Question(self._intake.change, self._warn_of_change, lambda _: None)]
                )
            if not self._lapsed:
                break
            self._check_until_nothing_more_is_found()
            self._fanout.run_again(self._lapsed)
        # The manifests that the payload has now have not succeeded, so a retry has to apply them.
        self._status.obstacle = self._intake.unapplied_change
        self._status.is_confirmed = not self._intake.unapplied_change

    def after_deadline(self) -> None:
        """Say which Subscriptions cannot install, even though the run is out of time."""
        ask = partial(or_outcome, subscription_warnings, self._context)
        warnings = self._loop.try_within(_PATIENCE_AFTER_DEADLINE, 0, ask)
        if isinstance(warnings, list):
            self._warn_of_subscriptions(warnings)

    def _may_be_stale(self) -> bool:
        """Return False if every result is fresh: there was one wave, and no row has had to wait."""
        context = self._context
        relies_on_others = context.settings.owner or any(m.is_awaited for m in context.plan.manifests)
        took_a_while = self._fanout.had_to_wait or len(context.plan.turns) > 1
        return context.mode is Mode.APPLY and bool(took_a_while or relies_on_others)

    def _check_until_nothing_more_is_found(self) -> None:
        """Look again, as an owner may go just after its own check, and its dependent would wait in vain."""
        found = 0
        while found < len(self._lapsed):
            found = len(self._lapsed)
            self._ask(self._about_objects())

    def _about_objects(self) -> list[_Question]:
        self._context.cache.clear()
        by_kind: dict[Hashable, list[Manifest]] = defaultdict(list)
        for manifest in filter(self._can_lapse, self._context.plan.manifests):
            by_kind[manifest.api_version, manifest.kind, not manifest.name].append(manifest)
        return [_Question(partial(self._recheck, each), self._take_lapses) for each in by_kind.values()]

    def _can_lapse(self, manifest: Manifest) -> bool:
        """Return False for a row that was skipped, and for a removal: what is back after it is another's."""
        result = self._status.rows[manifest.row].state
        if manifest.options.deletes:
            return result is State.DELETED and not manifest.is_removal
        if not manifest.name:
            return result is State.UNCHANGED
        return result.succeeded and self._context.state(manifest).written is not None

    def _recheck(self, manifests: list[Manifest]) -> list[tuple[Target, Lapse]]:
        targets = []
        for manifest in manifests:
            with suppress(NothingToDo):  # A later wave has superseded it.
                targets.append(locate(self._context, manifest, only_to_read=True))
        targets = [target for target in targets if target.resource.can_be_read]
        return list(zip(targets, recheck(targets), strict=True)) if targets else []

    def _take_lapses(self, lapses: list[tuple[Target, Lapse]]) -> None:
        for target, lapse in lapses:
            row = target.manifest.row
            before = self._status.outcome(row)
            outcome = follow_up(target, lapse, before)
            if outcome is not before:
                self._status.record(row, presentable(outcome, target.manifest))
            if outcome.state is State.PENDING:
                self._lapsed.append(row)

    def _warn_of_change(self, change: Cause | None) -> None:
        if change:
            self._status.warn(change)

    def _warn_of_subscriptions(self, warnings: list[tuple[Manifest, Cause]]) -> None:
        for manifest, warning in warnings:
            before = self._status.outcome(manifest.row)
            outcome = replace(before, warnings=(*before.warnings, warning))
            self._status.record(manifest.row, presentable(outcome, manifest))

    def _warn_of_unseen_subscriptions(self, failure: Outcome) -> None:
        message = f"cannot tell whether the payload's Subscriptions will install: {failure.message}"
        self._status.warn(Cause(failure.reason, message))

    def _ask(self, questions: list[_Question]) -> None:
        """Ask the questions, and after a pause those that have got no answer."""

        def ask_the_open_ones() -> list[tuple[_Question, Outcome]]:
            tries = retrying.statistics["attempt_number"]
            answers = self._loop.wait_for_all([question.answer for question in questions], self._threads)
            failures = []
            for question, answer in zip(questions, answers, strict=True):
                if isinstance(answer, Outcome):
                    failures.append((question, answer))
                else:
                    question.take(answer)
            still_open = [
                (each, failure) for each, failure in failures if self._persists(each, failure, tries)
            ]
            questions[:] = [question for question, _ in still_open]
            return still_open

        def pause(state: RetryCallState) -> float:
            still_open = state.outcome.result() if state.outcome else []
            asked: float = max(failure.retry_after for _, failure in still_open)
            return max(asked, backoff(state.attempt_number, _FIRST_PAUSE, _LONGEST_PAUSE))

        retrying = Retrying(retry=retry_if_result(bool), wait=pause, sleep=self._loop.run_for)
        retrying(ask_the_open_ones)

    def _persists(self, question: _Question, failure: Outcome, tries: int) -> bool:
        """Return True if a question that has got no answer is to be asked again."""
        if question.give_up:
            has_given_up = tries > TRIES or failure.reason is Reason.INTERNAL_ERROR
            if has_given_up:
                question.give_up(failure)
            return not has_given_up
        if not failure.is_tentative:
            self._status.obstacle = Cause(failure.reason, f"the final check has no answer: {failure.message}")
        # If something has to be mended first, that may be why there is no answer.
        return tries <= TRIES or self._status.all_succeeded
