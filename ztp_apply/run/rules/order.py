"""Which rows may start, and which must first see others tried or succeed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from ztp_apply.model.kinds import CLUSTER_SCOPED
from ztp_apply.model.objects import (
    CRD,
    NAMESPACE,
    OPERATOR_GROUP,
    SUBSCRIPTION,
    GroupKind,
    entries_at,
    text_at,
)
from ztp_apply.model.options import Management
from ztp_apply.payload.manifest import Manifest
from ztp_apply.run.rules import admission
from ztp_apply.run.rules.admission import reach_of

Key = TypeVar("Key", int, tuple[int, int])

# Others need these, so they are queued first and removed last.
_RANK = {NAMESPACE: 0, CRD: 1}
_OPERATOR_STARTERS = (OPERATOR_GROUP, SUBSCRIPTION)
_REMOVAL_STEPS = ("Namespaces", "CRDs", "objects")

Name = tuple[str, str, str]  # kind, namespace, name


@dataclass
class _Barrier:
    unfinished: int
    holds: list[int]


def is_removal(manifest: Manifest) -> bool:
    return manifest.options.management is Management.REMOVED


class Order:
    def __init__(
        self,
        manifests: Sequence[Manifest],
        rows: list[int],
        waves: bool,
        namespace: str,
        owner: Name | None = None,
    ) -> None:
        self._manifests, self._waves, self._namespace = manifests, waves, namespace
        # Barriers, by the rows that they wait for.
        self._on_success: dict[int, list[_Barrier]] = defaultdict(list)
        self._on_turn: dict[int, list[_Barrier]] = defaultdict(list)
        self._neighbours: dict[int, list[int]] = {}  # of each namespaced governor, in its wave
        self._holds: Counter[int] = Counter()
        self.held: dict[int, str] = {}  # row: what has to succeed first

        in_payload_order = [row for row in rows if not is_removal(self._manifests[row])]
        applies = sorted(in_payload_order, key=self._urgency)
        by_rank = sorted(rows, key=self._rank)
        removals = [row for row in reversed(by_rank) if is_removal(self._manifests[row])]
        self._order_steps(applies, removals)
        for _, wave in _grouped(in_payload_order, self._wave):
            self._order_crd_upgrades(wave)
            ordered = needs_first(wave, self._manifests, namespace, owner)
            self._order_namespaces(ordered, governed=self._order_admission(ordered))
        self.first = [row for row in applies + removals if not self._holds[row]]

    def _is_urgent(self, row: int) -> bool:
        """It starts an operator's install, or may be needed for that."""
        manifest = self._manifests[row]
        return manifest.group_kind in (*_RANK, *_OPERATOR_STARTERS) and not is_removal(manifest)

    def had_its_turn(self, row: int) -> list[int]:
        """The rows that may start now that the server has had its say on this one."""
        return self._release(self._on_turn.pop(row, []))

    def lacks_its_namespace(self, row: int) -> list[int]:
        """What a governor holds back in its missing namespace would have had the same answer."""
        return [follower for other in self._neighbours.pop(row, ()) for follower in self.had_its_turn(other)]

    def succeeded(self, row: int) -> list[int]:
        """The rows that may start now. After a failure, those that it held never do."""
        return self._release(self._on_success.pop(row, []))

    def _release(self, barriers: list[_Barrier]) -> list[int]:
        released = []
        for barrier in barriers:
            barrier.unfinished -= 1
            for follower in () if barrier.unfinished else barrier.holds:
                self._holds[follower] -= 1
                if not self._holds[follower]:
                    self.held.pop(follower, None)
                    released.append(follower)
        return released

    def _wave(self, row: int) -> int:
        return self._manifests[row].wave if self._waves else 0

    def _rank(self, row: int) -> int:
        return _RANK.get(self._manifests[row].group_kind, len(_RANK))

    def _urgency(self, row: int) -> tuple[int, bool]:
        return self._rank(row), not self._is_urgent(row)

    def _order_steps(self, applies: list[int], removals: list[int]) -> None:
        steps = [(f"wave {number}", rows) for number, rows in _grouped(applies, self._wave) if self._waves]
        for (number, rank), rows in reversed(
            _grouped(removals, lambda row: (self._wave(row), self._rank(row)))
        ):
            in_wave = f" in wave {number}" if self._waves else ""
            steps.append((f"the removal of {_REMOVAL_STEPS[rank]}{in_wave}", rows))
        broken = [row for row, m in enumerate(self._manifests) if m.verdict and not m.verdict.state.succeeded]
        if self._waves and broken:  # its wave is unknown, so no wave is known to be whole
            self._after_success("the payload, which has unreadable parts,", broken, applies + removals)
        for (label, earlier), (_, later) in pairwise(steps):
            self._after_success(label, earlier, later)

    def _order_crd_upgrades(self, rows: list[int]) -> None:
        """Under the old schema, a resource would silently lose its new fields."""
        users: dict[GroupKind, list[int]] = defaultdict(list)
        for row in rows:
            users[self._manifests[row].group_kind].append(row)
        for row in users[CRD]:
            crd = self._manifests[row]
            if crd.defines and crd.options.on_existing.merges:
                self._after_success(crd.title, [row], users[crd.defines])

    def _order_admission(self, rows: list[int]) -> set[int]:
        """What governs admission keeps its place in the payload. Returns the rows that this holds back."""
        latest: dict[admission.Reach, int] = {}
        since_last_governor: dict[str, list[int]] = defaultdict(list)  # by namespace, and for all
        inhabitants: dict[str, list[int]] = defaultdict(list)
        held = set()
        for row in rows:
            manifest = self._manifests[row]
            namespace = namespace_of(manifest, self._namespace)
            own_reach = admission.reach_of(manifest, namespace)
            # Governors of one reach follow each other, so it is enough to wait for the latest.
            reaches = [*admission.reaches_over(manifest, namespace), *own_reach] if latest else []
            for governor in {latest[reach] for reach in reaches if reach in latest}:
                self._after_success(self._manifests[governor].title, [governor], [row])
                held.add(row)
            if own_reach:
                scope = next(iter(own_reach)).namespace
                self._hold(self._on_turn, since_last_governor.pop(scope, []), [row])
                latest |= dict.fromkeys(own_reach, row)
                if scope != admission.ANY:
                    self._neighbours[row] = inhabitants[scope]
            inhabitants[namespace].append(row)
            for scope in (namespace, admission.ANY):
                since_last_governor[scope].append(row)
        return held

    def _order_namespaces(self, rows: list[int], governed: set[int]) -> None:
        """A create that overtook its own Namespace would only be sent again."""
        inhabitants: dict[str, list[int]] = defaultdict(list)
        for row in rows:
            if self._rank(row) == len(_RANK):
                inhabitants[namespace_of(self._manifests[row], self._namespace)].append(row)
        place = {row: index for index, row in enumerate(rows)}
        for row in rows:
            if self._manifests[row].group_kind == NAMESPACE:
                # If the Namespace waits for a governor, that in turn waits for all before it.
                followers = [
                    r
                    for r in inhabitants[self._manifests[row].name]
                    if place[r] > place[row] or row not in governed
                ]
                self._hold(self._on_turn, [row], followers)

    def _after_success(self, label: str, awaited: list[int], followers: list[int]) -> None:
        self._hold(self._on_success, awaited, followers)
        for follower in followers:
            self.held.setdefault(follower, label)

    def _hold(self, barriers: dict[int, list[_Barrier]], awaited: list[int], followers: list[int]) -> None:
        if awaited:
            barrier = _Barrier(len(awaited), followers)
            for row in awaited:
                barriers[row].append(barrier)
            self._holds.update(followers)


def _grouped(rows: Iterable[int], key: Callable[[int], Key]) -> list[tuple[Key, list[int]]]:
    groups: dict[Key, list[int]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return sorted(groups.items())


def namespace_of(manifest: Manifest, default: str) -> str:
    return "" if manifest.group_kind in CLUSTER_SCOPED else manifest.namespace or default


def needs_first(
    rows: list[int], manifests: Sequence[Manifest], default: str, owner: Name | None
) -> list[int]:
    """The payload's order, but with the Namespace, CRD and owners of a governor moved up before it."""
    named = {(manifests[r].kind, namespace_of(manifests[r], default), manifests[r].name): r for r in rows}
    crds = {manifests[row].defines: row for row in rows if manifests[row].defines}

    def needs(row: int) -> Iterator[int]:
        manifest = manifests[row]
        namespace = namespace_of(manifest, default)
        names = [(NAMESPACE.kind, "", namespace)]
        if owner:
            names += [owner] if owner[1] else [owner, (owner[0], default, owner[2])]
        if b'"ownerReferences"' in manifest.encoded:
            for reference in entries_at(manifest.body(), "metadata", "ownerReferences"):
                kind, name = text_at(reference, "kind"), text_at(reference, "name")
                names += [(kind, where, name) for where in (namespace, "", default)]
        yield from (named[name] for name in names if name in named)
        if manifest.group_kind in crds:
            yield crds[manifest.group_kind]

    def needs_that_could_block(row: int) -> Iterator[int]:
        crd = crds.get(manifests[row].group_kind)
        if reach_of(manifests[row], default):
            yield from needs(row)
        elif crd is not None and manifests[crd].options.on_existing.merges:  # its resources wait for it
            yield crd

    ordered, seen = [], set()
    for first in rows:
        stack = [] if first in seen else [(first, needs_that_could_block(first))]
        seen.add(first)
        while stack:
            if (needed := next((row for row in stack[-1][1] if row not in seen), None)) is None:
                ordered.append(stack.pop()[0])
            else:
                seen.add(needed)
                stack.append((needed, needs(needed)))
    return ordered
