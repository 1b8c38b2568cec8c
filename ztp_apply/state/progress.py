"""How far each manifest has got, in this try and in earlier ones. This reads and marks the record."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ztp_apply.model.objects import JOB, POD
from ztp_apply.model.options import Management, OnExisting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Plan
from ztp_apply.record.record import Record
from ztp_apply.record.rules import inherited
from ztp_apply.record.rules.marks import Keys, Mark, Select, Stage

_BEGUN = Mark(Stage.BEGUN)
_DONE = Mark(Stage.DONE)
_SPENT = Mark(Stage.SPENT)
_SENT = Mark(Stage.SENT)


class Progress:
    def __init__(self, plan: Plan, record: Record, settings_hash: str, is_late: bool, select: Select) -> None:
        self._plan = plan
        self._is_late = is_late  # A late start looks for the state after the last wave.
        self._select = select
        self._ended_creates: set[str] = set()  # The earlier tries' marks of these keys are out of date.
        self.record = record
        self.keys = Keys(plan)
        record.migrate_with(
            partial(inherited.marks_for, plan=plan, keys=self.keys, settings_hash=settings_hash)
        )

    def begin(self, manifests: Iterable[Manifest]) -> None:
        """Mark that the wave of these manifests has begun."""
        for manifest in filter(self._plan.is_recorded, manifests):
            if manifest.options.management is Management.UNMANAGED:
                continue
            for key in filter(None, (self.keys.of_position(manifest), self.keys.of_write(manifest))):
                self.record.put(key, _BEGUN)

    def succeed(self, manifest: Manifest) -> None:
        if self._plan.is_recorded(manifest):
            self.record.put(self.keys.of_write(manifest), _DONE)
            self.record.put(self.keys.of_wait(manifest), _DONE)
        if manifest.is_removal and manifest.group_kind in (JOB, POD):  # Applying it again is a new run.
            managed = replace(manifest.options, management=Management.MANAGED, on_existing=OnExisting.KEEP)
            self.record.put(self.keys.of_run(replace(manifest, options=managed)), Mark(Stage.REFUSED))

    def has_begun(self, manifest: Manifest) -> bool:
        """Return True if the manifest's wave has begun, in any try. The payload must have several."""
        return self._is_late or self.record.get(self.keys.of_write(manifest)) is not None

    def position_has_begun(self, manifest: Manifest) -> bool:
        """Return True if a merge in this one's place has begun, even if it was corrected since."""
        key = self.keys.of_position(manifest)
        return key is not None and self.record.get(key) is not None

    def began_in_earlier_try(self, manifest: Manifest) -> bool:
        return self.record.get_earlier(self.keys.of_write(manifest)) is not None

    def was_applied(self, manifest: Manifest) -> bool:
        """Return True if a manifest with this write has succeeded, whatever it waited for."""
        return self.record.get(self.keys.of_write(manifest)) == _DONE

    def has_succeeded(self, manifest: Manifest) -> bool:
        """Return True if a manifest with this write and this wait has succeeded."""
        is_recorded = self._plan.is_recorded(manifest)
        return is_recorded and self.record.get(self.keys.of_wait(manifest)) in (_DONE, _SPENT)

    def await_saved(self, manifests: Iterable[Manifest]) -> None:
        """Wait until the status ConfigMap says how far these manifests have got."""
        self.record.await_saved([self.keys.of_write(manifest) for manifest in manifests])

    def spend(self, manifest: Manifest) -> None:
        """End a wait for good, as a later wave takes away what it has found. Wait until that is saved."""
        self.record.put(self.keys.of_wait(manifest), _SPENT)
        self.await_spent(manifest)

    def await_spent(self, manifest: Manifest) -> None:
        """Wait until a retry would know that the wait is spent. Only then may the later wave start."""
        self.record.await_saved([self.keys.of_wait(manifest)])

    def is_spent(self, manifest: Manifest) -> bool:
        return self.record.get(self.keys.of_wait(manifest)) == _SPENT

    def begin_create(self, manifest: Manifest) -> None:
        """Mark that a create of the manifest's object is on its way."""
        self.record.put(self.keys.of_create(manifest), _SENT)

    def await_create_saved(self, manifest: Manifest) -> None:
        self.record.await_saved([self.keys.of_create(manifest)])

    def end_create(self, manifest: Manifest) -> None:
        """Mark that no create of the manifest's object is on its way any more."""
        key = self.keys.of_create(manifest)
        self._ended_creates.add(key)
        self.record.put(key, _DONE)

    def has_earlier_create_in_flight(self, manifest: Manifest) -> bool:
        key = self.keys.of_create(manifest)
        return self.record.get_earlier(key) == _SENT and key not in self._ended_creates

    def run_key(self, manifest: Manifest) -> str:
        return self.keys.of_run(manifest, self._select)

    def creator_of(self, manifest: Manifest) -> Manifest | None:
        return self.keys.creator_of(manifest, self._select)

    def run_of(self, manifest: Manifest) -> Mark | None:
        """Return what is known of a Job or a Pod, through any of its copies."""
        return self.record.get(self.run_key(manifest))

    def note_run(self, manifest: Manifest, mark: Mark) -> None:
        """Mark a Job or a Pod, and have that saved at once, as the object itself may soon be gone."""
        if self.record.put(self.run_key(manifest), mark):
            self.record.hurry()
