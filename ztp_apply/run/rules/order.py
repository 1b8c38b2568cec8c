"""Which rows may start, and which must first see others succeed: waves, removals, CRD upgrades. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from ztp_apply.model.objects import CRD, NAMESPACE, OPERATOR_GROUP, SUBSCRIPTION, GroupKind
from ztp_apply.model.options import Management, OnExisting
from ztp_apply.payload.manifest import Manifest, Payload

Key = TypeVar("Key", int, tuple[int, int])

# Others need these, so they are queued first and removed last.
_RANK = {NAMESPACE: 0, CRD: 1}
_OPERATOR_STARTERS = (OPERATOR_GROUP, SUBSCRIPTION)
_REMOVAL_STEPS = ("Namespaces", "CRDs", "objects")


@dataclass
class _Barrier:
    unfinished: int
    holds: list[int]


def is_removal(manifest: Manifest) -> bool:
    return manifest.options.management is Management.REMOVED


class Order:
    def __init__(self, payload: Payload, waves: bool, barriers: bool) -> None:
        self._manifests = payload.manifests
        self._barriers: dict[int, list[_Barrier]] = defaultdict(list)  # by the rows they wait for
        self._holds: Counter[int] = Counter()
        self.held: dict[int, str] = {}  # row: what it waits for
        rows = sorted((row for row, m in enumerate(self._manifests) if not m.verdict), key=self._rank)
        applies = [row for row in rows if not is_removal(self._manifests[row])]
        removals = [row for row in reversed(rows) if is_removal(self._manifests[row])]
        # Operators take minutes to install, so what starts them goes ahead of the rest.
        applies.sort(
            key=lambda row: (self._rank(row), self._manifests[row].group_kind not in _OPERATOR_STARTERS)
        )
        if barriers:
            self._order_steps(applies, removals, waves)
            self._order_crd_upgrades(applies, waves)
        self.first = [row for row in applies + removals if row not in self.held]

    def succeeded(self, row: int) -> list[int]:
        """The rows that may start now. After a failure, those that it held never do."""
        released = []
        for barrier in self._barriers.pop(row, ()):
            barrier.unfinished -= 1
            for follower in () if barrier.unfinished else barrier.holds:
                self._holds[follower] -= 1
                if not self._holds[follower]:
                    del self.held[follower]
                    released.append(follower)
        return released

    def _rank(self, row: int) -> int:
        return _RANK.get(self._manifests[row].group_kind, len(_RANK))

    def _order_steps(self, applies: list[int], removals: list[int], waves: bool) -> None:
        def wave(row: int) -> int:
            return self._manifests[row].wave if waves else 0

        steps = [(f"wave {number}", rows) for number, rows in _grouped(applies, wave)] if waves else []
        for (number, rank), rows in reversed(_grouped(removals, lambda row: (wave(row), self._rank(row)))):
            steps.append((f"the removal of {_REMOVAL_STEPS[rank]}" + (f" in wave {number}" * waves), rows))
        broken = [row for row, m in enumerate(self._manifests) if m.verdict and not m.verdict.state.succeeded]
        if waves and broken:  # its wave is unknown, so no wave is known to be whole
            self._hold("the payload, which has unreadable parts,", broken, applies + removals)
        for (label, earlier), (_, later) in pairwise(steps):
            self._hold(label, earlier, later)

    def _order_crd_upgrades(self, applies: list[int], waves: bool) -> None:
        """Under the old schema, a resource would silently lose its new fields."""
        users: dict[tuple[GroupKind | None, int], list[int]] = defaultdict(list)
        for row in applies:
            users[self._manifests[row].group_kind, self._manifests[row].wave * waves].append(row)
        for row in applies:
            crd = self._manifests[row]
            if crd.defines and crd.options.on_existing is OnExisting.MERGE:
                self._hold(crd.title, [row], users[crd.defines, crd.wave * waves])

    def _hold(self, label: str, awaited: list[int], followers: list[int]) -> None:
        barrier = _Barrier(len(awaited), followers)
        for row in awaited:
            self._barriers[row].append(barrier)
        for follower in followers:
            self._holds[follower] += 1
            self.held.setdefault(follower, label)


def _grouped(rows: Iterable[int], key: Callable[[int], Key]) -> list[tuple[Key, list[int]]]:
    groups: dict[Key, list[int]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return sorted(groups.items())
