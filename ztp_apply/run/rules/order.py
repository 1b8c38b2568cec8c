"""The order within one wave says which rows may start, and which must first see others tried or written.

Most rows start at once. The others stand behind barriers, and start when their last barrier is lifted. A
barrier waits either for some rows to be written, or only for the server's first answer to them, which may be
a refusal. Four rules put up barriers. Removals go from the last wave to the first, and objects go before CRDs
and Namespaces. A resource waits for the merge of its CRD. An object waits for each earlier governor that
reaches it: a governor is a webhook, a quota, a class or the like, which changes how other objects are
admitted. Lastly, an object waits for the answer to its Namespace.

A write waits only for another write, never for an object to be done, so the Job cannot wait for itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from ztp_apply.model import objects
from ztp_apply.model.kinds import CLUSTER_SCOPED, likely_plurals
from ztp_apply.model.objects import (
    CRD,
    NAMESPACE,
    OPERATOR_GROUP,
    SUBSCRIPTION,
    GroupKind,
    Json,
    dig,
    entries_at,
    text_at,
)
from ztp_apply.model.options import OnMissing
from ztp_apply.payload.manifest import Manifest
from ztp_apply.payload.plan import Plan

ANY = "*"
_ADMISSION = "admissionregistration.k8s.io"
# Others need these, so they are queued first and removed last.
_RANK = {NAMESPACE: 0, CRD: 1}
_OPERATOR_STARTERS = (OPERATOR_GROUP, SUBSCRIPTION)
_REMOVAL_STEPS = ("Namespaces", "CRDs", "objects")

Name = tuple[str, str, str]  # A name is a kind, a namespace and the name itself.


class Reach(NamedTuple):
    """A reach is a set of objects whose admission a governor changes. Any field may be ANY."""

    namespace: str
    group: str
    plural: str


_EVERYTHING = Reach(ANY, ANY, ANY)
_PODS = Reach(ANY, "", "pods")
_CLAIMS = Reach(ANY, "", "persistentvolumeclaims")
# What is admitted before these exist lacks their default, or is bound to something else.
_FIXED_REACH = {
    GroupKind("", "PersistentVolume"): _CLAIMS,
    GroupKind("storage.k8s.io", "StorageClass"): _CLAIMS,
    GroupKind("networking.k8s.io", "IngressClass"): Reach(ANY, "networking.k8s.io", "ingresses"),
    GroupKind("scheduling.k8s.io", "PriorityClass"): _PODS,
    GroupKind("security.openshift.io", "SecurityContextConstraints"): _PODS,
    GroupKind("quota.openshift.io", "ClusterResourceQuota"): _EVERYTHING,
}
_OF_THEIR_NAMESPACE = (GroupKind("", "LimitRange"), GroupKind("", "ResourceQuota"))
# Their controllers make pods and claims at once.
_WORKLOADS = {
    *(GroupKind("apps", kind) for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")),
    *(GroupKind("batch", kind) for kind in ("CronJob", "Job")),
    GroupKind("", "ReplicationController"),
}


def reach_of(manifest: Manifest, namespace: str) -> set[Reach]:
    """Return what the object governs, which for most kinds is nothing.

    Selectors are not read, so the result may be too wide.
    """
    kind = manifest.group_kind
    # A row that follows an awaited object may be what makes it, so it must not be held back.
    if manifest.options.on_missing is OnMissing.WAIT:
        return set()
    if kind in _OF_THEIR_NAMESPACE:
        return {Reach(namespace, ANY, ANY)}
    if kind in _FIXED_REACH:
        return {_FIXED_REACH[kind]}
    if kind.group != _ADMISSION:
        return set()
    rules = [] if kind.kind.endswith("Binding") else _admission_rules(manifest.body())
    if not rules:
        return {_EVERYTHING}
    return {
        Reach(ANY, group, resource.partition("/")[0])
        for rule in rules
        for group in _texts(rule, "apiGroups")
        for resource in _texts(rule, "resources")
    }


def reaches_over(manifest: Manifest, namespace: str) -> list[Reach]:
    """Return every reach that includes this object."""
    return [Reach(namespace, ANY, ANY), *_reaches_over_kind(manifest.group_kind)]


@cache
def _reaches_over_kind(kind: GroupKind) -> tuple[Reach, ...]:
    resources = [(kind.group, plural) for plural in likely_plurals(kind.kind)]
    if kind in _WORKLOADS:
        resources += [_PODS[1:], _CLAIMS[1:]]
    reaches = {Reach(ANY, g, p) for group, plural in resources for g in (group, ANY) for p in (plural, ANY)}
    return tuple(reaches)


def _admission_rules(governor: Json) -> list[Json]:
    of_webhooks = [rule for hook in entries_at(governor, "webhooks") for rule in entries_at(hook, "rules")]
    return of_webhooks + entries_at(governor, "spec", "matchConstraints", "resourceRules")


def _texts(rule: Json, field: str) -> list[str]:
    found = dig(rule, field)
    return [entry for entry in found if isinstance(entry, str)] if isinstance(found, list) else []


@dataclass
class _Barrier:
    """A barrier holds its followers back until none of the rows that it awaits is unfinished."""

    unfinished: int
    followers: list[int]


class Order:
    """An order tracks the barriers among some rows. `first` lists the rows that are behind none."""

    def __init__(self, plan: Plan, rows: list[int], owner: Name | None = None) -> None:
        self._plan = plan
        self._manifests = plan.manifests
        # These two hold the barriers, by the rows that they wait for.
        self._on_write: dict[int, list[_Barrier]] = defaultdict(list)
        self._on_answer: dict[int, list[_Barrier]] = defaultdict(list)
        # For each namespaced governor, these are the rows in its namespace.
        self._neighbours: dict[int, list[int]] = {}
        self._barrier_count: Counter[int] = Counter()  # This counts the barriers that each row is behind.
        # For each row that waits for a write, this names what has to be written first.
        self.blocked: dict[int, str] = {}

        applies = [row for row in rows if not self._manifests[row].is_removal]
        removals = [row for row in sorted(rows, key=self._rank)[::-1] if self._manifests[row].is_removal]
        self._order_removals(removals)
        self._order_crd_upgrades(applies)
        ordered = needs_first(plan, applies, owner)
        self._order_namespaces(ordered, governed=self._order_admission(ordered))
        self.first = [
            row for row in sorted(applies, key=self._urgency) + removals if not self._barrier_count[row]
        ]

    def is_urgent(self, row: int) -> bool:
        """Return True if the row starts an operator's install, or may be needed for that."""
        manifest = self._manifests[row]
        return manifest.group_kind in (*_RANK, *_OPERATOR_STARTERS) and not manifest.is_removal

    def answered(self, row: int) -> list[int]:
        """Note that the server has answered this row, and return the rows that may now start."""
        return self._release(self._on_answer.pop(row, []))

    def lacks_its_namespace(self, row: int) -> list[int]:
        """Note that the row's namespace is missing, and return the rows that may now start.

        If the row is a governor, the rows behind it in that namespace would have had the same answer, so they
        count as answered.
        """
        return [follower for other in self._neighbours.pop(row, ()) for follower in self.answered(other)]

    def written(self, row: int) -> list[int]:
        """Note that the row is written, and return the rows that may now start.

        If its write fails, the rows behind it never start.
        """
        return self._release(self._on_write.pop(row, []))

    def _release(self, barriers: list[_Barrier]) -> list[int]:
        released = []
        for barrier in barriers:
            barrier.unfinished -= 1
            if barrier.unfinished:
                continue
            for follower in barrier.followers:
                self._barrier_count[follower] -= 1
                if not self._barrier_count[follower]:
                    self.blocked.pop(follower, None)
                    released.append(follower)
        return released

    def _rank(self, row: int) -> int:
        return _RANK.get(self._manifests[row].group_kind, len(_RANK))

    def _urgency(self, row: int) -> tuple[int, bool]:
        return self._rank(row), not self.is_urgent(row)

    def _order_removals(self, rows: list[int]) -> None:
        """Remove the last wave first, and within a wave the objects, then CRDs, then Namespaces."""

        def step(row: int) -> tuple[int, int]:
            return self._plan.wave_of(self._manifests[row]), self._rank(row)

        steps = [(key, list(members)) for key, members in groupby(sorted(rows, key=step, reverse=True), step)]
        for ((wave, rank), earlier), (_, later) in pairwise(steps):
            in_wave = f" in wave {wave}" if self._plan.has_waves else ""
            self._after_write(f"the removal of {_REMOVAL_STEPS[rank]}{in_wave}", earlier, later)

    def _order_crd_upgrades(self, rows: list[int]) -> None:
        """Hold resources until their CRD is merged, as the old schema would drop their new fields."""
        users: dict[GroupKind, list[int]] = defaultdict(list)
        for row in rows:
            users[self._manifests[row].group_kind].append(row)
        for row in users[CRD]:
            crd = self._manifests[row]
            if crd.defines and crd.options.on_existing.merges:
                self._after_write(crd.title, [row], users[crd.defines])

    def _order_admission(self, rows: list[int]) -> set[int]:
        """Apply governors in payload order, and return the rows that are behind one.

        A row waits for the write of each earlier governor that reaches it. A governor waits for the answers
        to the rows before it, so that it does not judge them.
        """
        latest: dict[Reach, int] = {}
        # The key is a namespace, or ANY for the rows of all namespaces.
        since_last_governor: dict[str, list[int]] = defaultdict(list)
        inhabitants: dict[str, list[int]] = defaultdict(list)
        governed = set()
        for row in rows:
            manifest = self._manifests[row]
            namespace = _namespace_of(self._plan, manifest)
            own_reach = reach_of(manifest, namespace)
            # Governors of one reach follow each other, so it is enough to wait for the latest.
            reaches = [*reaches_over(manifest, namespace), *own_reach] if latest else []
            for governor in {latest[reach] for reach in reaches if reach in latest}:
                self._after_write(self._manifests[governor].title, [governor], [row])
                governed.add(row)
            if own_reach:
                scope = next(iter(own_reach)).namespace
                self._add_barrier(self._on_answer, since_last_governor.pop(scope, []), [row])
                latest |= dict.fromkeys(own_reach, row)
                if scope != ANY:
                    self._neighbours[row] = inhabitants[scope]
            inhabitants[namespace].append(row)
            for scope in (namespace, ANY):
                since_last_governor[scope].append(row)
        return governed

    def _order_namespaces(self, rows: list[int], governed: set[int]) -> None:
        """Hold objects until their Namespace is answered, as an earlier create would only be sent again."""
        inhabitants: dict[str, list[int]] = defaultdict(list)
        for row in rows:
            if self._rank(row) == len(_RANK):
                inhabitants[_namespace_of(self._plan, self._manifests[row])].append(row)
        place = {row: index for index, row in enumerate(rows)}
        for row in rows:
            if self._manifests[row].group_kind == NAMESPACE:
                # If the Namespace waits for a governor, that in turn waits for all before it.
                inside = inhabitants[self._manifests[row].name]
                followers = [other for other in inside if place[other] > place[row] or row not in governed]
                self._add_barrier(self._on_answer, [row], followers)

    def _after_write(self, label: str, awaited: list[int], followers: list[int]) -> None:
        self._add_barrier(self._on_write, awaited, followers)
        for follower in followers:
            self.blocked.setdefault(follower, label)

    def _add_barrier(
        self, barriers: dict[int, list[_Barrier]], awaited: list[int], followers: list[int]
    ) -> None:
        if awaited:
            barrier = _Barrier(len(awaited), followers)
            for row in awaited:
                barriers[row].append(barrier)
            self._barrier_count.update(followers)


def _namespace_of(plan: Plan, manifest: Manifest) -> str:
    return "" if manifest.group_kind in CLUSTER_SCOPED else plan.namespace_of(manifest)


def needs_first(plan: Plan, rows: list[int], owner: Name | None) -> list[int]:
    """Return the rows in payload order, but put a write that others wait for after all that it needs."""
    manifests = plan.manifests
    default = plan.default_namespace
    named = {(manifests[r].kind, _namespace_of(plan, manifests[r]), manifests[r].name): r for r in rows}
    crds = {manifests[row].defines: row for row in rows if manifests[row].defines}
    upgrades = {kind: row for kind, row in crds.items() if manifests[row].options.on_existing.merges}

    def needs(row: int) -> Iterator[int]:
        manifest = manifests[row]
        names = _prerequisites(manifest, _namespace_of(plan, manifest), default, owner)
        yield from (named[name] for name in names if name in named)
        if manifest.group_kind in crds:
            yield crds[manifest.group_kind]

    # Others wait for governors and CRD upgrades, and so for whatever those need in turn.
    blocking = {row for row in rows if reach_of(manifests[row], default)} | {*upgrades.values()}
    queue = list(blocking)
    while queue:
        found = set(needs(queue.pop())) - blocking
        blocking |= found
        queue += found

    def goes_after(row: int) -> Iterator[int]:
        if row in blocking:
            yield from needs(row)
        elif manifests[row].group_kind in upgrades:
            yield upgrades[manifests[row].group_kind]

    # This depth-first walk has its own stack, as a chain of owners may be too long for recursion.
    ordered = []
    seen = set()
    for first in rows:
        stack = [] if first in seen else [(first, goes_after(first))]
        seen.add(first)
        while stack:
            needed = next((row for row in stack[-1][1] if row not in seen), None)
            if needed is None:
                ordered.append(stack.pop()[0])
            else:
                seen.add(needed)
                stack.append((needed, goes_after(needed)))
    return ordered


def _prerequisites(manifest: Manifest, namespace: str, default: str, owner: Name | None) -> Iterator[Name]:
    """Yield the object's Namespace, its owners and a token's ServiceAccount, under each possible name."""
    yield NAMESPACE.kind, "", namespace
    if owner:
        yield from (owner, (owner[0], owner[1] or default, owner[2]))
    if b'"ownerReferences"' in manifest.encoded or manifest.group_kind == objects.SECRET:
        body = manifest.body()
        for reference in (objects.account_of(body), *objects.owners_of(body)):
            kind = text_at(reference, "kind")
            name = text_at(reference, "name")
            yield from ((kind, where, name) for where in (namespace, "", default))
