"""How far the payload has got: in this try, and by the status ConfigMap in earlier ones."""

from ztp_apply.model.objects import JOB, POD
from ztp_apply.model.outcome import Mode
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import REMOVALS, Plan
from ztp_apply.status import Record


def needs_record(plan: Plan) -> bool:
    """A payload that only creates, in one wave, is retried alike with a record or without."""
    return len(plan.turns) > 1 or any(
        manifest.options.on_existing.merges or manifest.options.deletes or manifest.group_kind in (JOB, POD)
        for manifest in plan.manifests
    )


class Progress:
    """Only the main thread changes `begun`, and only between waves."""

    def __init__(self, plan: Plan, record: Record, mode: Mode) -> None:
        self._plan, self._record = plan, record
        waves = [turn for turn in plan.turns if turn != REMOVALS]
        self._begun_earlier = max(record.begun, default=-REMOVALS)
        self.begun = self._begun_earlier  # the latest turn that has begun
        if mode is Mode.VERIFY_ONLY or (record.ended and record.ended.issuperset(waves)):
            self.begun = REMOVALS

    def had_ended(self, turn: float) -> bool:
        return turn in self._record.ended

    def had_begun(self, manifest: Manifest) -> bool:
        return self._plan.turn_of(manifest) <= self._begun_earlier

    def had_succeeded(self, manifest: Manifest) -> bool:
        return manifest.row in self._record.succeeded or self.had_ended(self._plan.turn_of(manifest))
