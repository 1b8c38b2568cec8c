"""Finds out what a deletion would take along.

A survey starts from each object that the payload wants to stay, and follows it up to whatever its life
depends on: its namespace, its CRD, its owners, a token's ServiceAccount, and theirs in turn.
`rules/collateral.py` then says which of the payload's deletions would reach it. One survey serves all
deletions of a wave. A Job that removes itself is not to stay, so a deletion only waits for it to end.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ztp_apply.attempt.owners import Referent
from ztp_apply.attempt.rules.collateral import CONTAINERS, Identity, Ties, costs
from ztp_apply.done import jobs
from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA
from ztp_apply.kube.watches import short_metadata
from ztp_apply.model import names, objects
from ztp_apply.model.objects import Json, text_at
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import Blocked, Pace, Reason, waiting
from ztp_apply.payload.manifest import Manifest
from ztp_apply.record.rules.undoing import changes_match
from ztp_apply.state.context import Context
from ztp_apply.state.target import Target


class Cost(NamedTuple):
    """An object that is to stay, and that a deletion would take along."""

    title: str
    lacks_annotation: bool  # It stays only because it is not itself annotated Removed.


class _Consequences(NamedTuple):
    """What each deletion of one wave would take along."""

    costs: dict[Identity, Cost]
    passing_jobs: dict[Identity, list[Manifest]]


class _Place(NamedTuple):
    identity: Identity
    resource: paths.Resource


def needs_annotation(manifest: Manifest) -> bool:
    """Return True for a Namespace or a CRD that only the run-wide Removed would delete, which it must not."""
    options = manifest.options
    is_run_wide = options.management is Management.REMOVED and not options.removed_by_annotation
    return is_run_wide and manifest.group_kind in CONTAINERS


def cost_of_deleting(target: Target) -> Cost | None:
    return _consequences(target).costs.get(_identity(target))


def await_passing_jobs(target: Target) -> None:
    """Wait for the end of the payload's self-removing Jobs that would go with the target."""
    context = target.context
    for job in _consequences(target).passing_jobs.get(_identity(target), ()):
        key = context.plan.key_of(job)
        live = target.client.get(paths.JOBS.path(*key)).body_or_none
        has_ended = objects.is_true(live, "Complete") or objects.is_true(live, "Failed")
        if not has_ended and (live or context.state(job).phase.has_writes_left):
            message = f"it would take along {objects.title(job.kind, *key)}, which has not ended yet"
            raise Blocked(waiting(Reason.NOT_READY, message, paths.JOBS.topic(*key))).amended(
                pace=Pace.BACKOFF
            )


def _identity(target: Target) -> Identity:
    return Identity(target.manifest.group_kind, target.namespace, target.manifest.name)


def _consequences(target: Target) -> _Consequences:
    context = target.context
    is_in_a_wave = context.settings.waves and not target.manifest.is_removal
    wave = target.manifest.wave if is_in_a_wave else float("inf")
    survey = _Survey(context, wave, target.resource.namespaced)
    return context.cache.get(("consequences", wave, target.resource.namespaced), survey.run)


def may_lose_its_match(target: Target) -> bool:
    """Return True if a later wave could take away some object that a manifest without a name would match."""
    plan = target.context.plan
    pattern = target.manifest
    later = (m for m in plan.manifests if not m.verdict and plan.turn_of(m) > plan.turn_of(pattern))
    return any(
        m.options.deletes or (m.group_kind == pattern.group_kind and changes_match(m, pattern)) for m in later
    )


def is_taken_away_later(target: Target, live: Json) -> bool:
    """Return True if a later wave deletes or changes the object that a manifest without a name has found."""
    context = target.context
    plan = context.plan
    turn = plan.turn_of(target.manifest)
    if turn == plan.turns[-1]:
        return False
    kind = target.manifest.group_kind
    namespace = target.namespace if target.resource.namespaced else None
    copies = context.for_this_version(plan.namesakes(kind, objects.name_of(live), namespace))
    if any(plan.turn_of(copy) > turn and changes_match(copy, target.manifest) for copy in copies):
        return True
    later = (m for m in plan.manifests if m.options.deletes and not m.verdict and plan.turn_of(m) > turn)
    found = _Place(Identity(kind, target.namespace, objects.name_of(live)), target.resource)
    return _Survey(context, turn, is_within_namespaces=False).takes_along(
        context.for_this_version(later), found
    )


@dataclass
class _Survey:
    context: Context
    wave: float
    # A namespaced object can own only its neighbours, so its deletion needs fewer requests and rights.
    is_within_namespaces: bool
    _read: dict[Identity, Json | None] = field(default_factory=dict)

    def run(self) -> _Consequences:
        staying, going = self._end_state()
        if self.is_within_namespaces:
            namespaces = {place.identity.namespace for place in going} - {""}
            staying = {place: m for place, m in staying.items() if place.identity.namespace in namespaces}
        ties = self._ties(staying)
        doomed = {place.identity for place, manifest in going.items() if self._may_go(place, manifest)}
        wanted = {place.identity: manifest for place, manifest in staying.items() if place.identity in ties}
        passing = {identity: m for identity, m in wanted.items() if self._removes_itself(m)}
        lasting = [identity for identity in wanted if identity not in passing]
        found = _Consequences({}, defaultdict(list))
        for threat, lost in costs(lasting, doomed, ties).items():
            title = objects.title(lost.kind.kind, lost.namespace, lost.name)
            found.costs[threat] = Cost(title, needs_annotation(wanted[lost]))
        for identity, job in passing.items():
            for threat in costs([identity], doomed, ties):
                found.passing_jobs[threat].append(self.context.progress.creator_of(job) or job)
        return found

    def _end_state(self) -> tuple[dict[_Place, Manifest], dict[_Place, Manifest]]:
        """Return the objects that are to stay, and those that some wave deletes."""
        staying: dict[_Place, Manifest] = {}
        going: dict[_Place, Manifest] = {}
        plan = self.context.plan
        whole = (m for m in plan.manifests if m.name and m.kind and names.is_api_version(m.api_version))
        for manifest in sorted(self.context.for_this_version(whole), key=lambda manifest: manifest.wave):
            place = self._place(Referent(manifest.api_version, manifest.kind, *plan.key_of(manifest)))
            if place is None:
                continue
            staying.pop(place, None)  # The last wave's copy counts.
            if manifest.options.deletes:
                going[place] = manifest
            if not manifest.options.deletes or needs_annotation(manifest):
                staying[place] = manifest
        return staying, going

    def _removes_itself(self, manifest: Manifest) -> bool:
        if manifest.group_kind != objects.JOB:
            return False
        creator = self.context.progress.creator_of(manifest)
        return creator is not None and jobs.removes_itself(creator)

    def takes_along(self, deletions: list[Manifest], place: _Place) -> bool:
        """Return True if the object would go with any of these."""
        referents = (Referent(m.api_version, m.kind, *self.context.plan.key_of(m)) for m in deletions)
        going = {other.identity for other in map(self._place, referents) if other}
        return bool(going and costs([place.identity], going, self._ties({place: None})))

    def _may_go(self, place: _Place, manifest: Manifest) -> bool:
        """Return False for an object that a removal leaves alone, as the payload did not create it."""
        live = self._read.get(place.identity)  # Only what was read on the way can matter.
        if not (manifest.is_removal and live):
            return True
        mark = text_at(live, "metadata", "annotations", objects.CREATED_BY)
        return mark == self.context.settings.payload_id

    def _ties(self, staying: Mapping[_Place, Manifest | None]) -> dict[Identity, Ties]:
        """Return what the life of each of these objects depends on, and of those in turn."""
        ties: dict[Identity, Ties] = {}
        queue = list(staying)
        while queue:
            place = queue.pop()
            if place.identity in ties:
                continue
            live = self._metadata(place)
            references = objects.owners_of(live) if live else self._future_owners(staying.get(place))
            if references is not None:
                containers = [] if self.is_within_namespaces else _containers(place)
                containers += _account_of(place, staying.get(place))
                owners = self._owners(place, references)
                ties[place.identity] = Ties(*(tuple(p.identity for p in ps) for ps in (containers, owners)))
                queue += containers + owners
        return ties

    def _future_owners(self, manifest: Manifest | None) -> list[Json] | None:
        """Return the owners that an absent object will get before the deletion; None if it stays absent."""
        if manifest is None or manifest.verdict or manifest.options.management is not Management.MANAGED:
            return None
        if self.context.settings.waves and manifest.wave > self.wave:
            return None
        if manifest.group_kind in (objects.JOB, objects.POD) and self.context.progress.has_succeeded(
            manifest
        ):
            return None  # It has run, and is not created again.
        references = objects.owners_of(manifest.body())
        owner = self.context.settings.owner
        if owner:
            references.append({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name})
        return [reference | {"uid": ""} for reference in references]

    def _owners(self, place: _Place, references: list[Json]) -> list[_Place]:
        """Return the owners that exist. A reference with another UID names an object that has gone."""
        owners = []
        for reference in references:
            referent = Referent.of(reference, place.identity.namespace)
            owner = self._place(referent) if referent else None
            live = self._metadata(owner) if owner else None
            if owner and live and reference.get("uid") in (objects.uid_of(live), ""):
                owners.append(owner)
        return owners

    def _place(self, referent: Referent) -> _Place | None:
        discover = partial(self.context.cluster.discovery.in_any_version, *referent[:2])
        resource = self.context.cache.get(("survey", self.wave, referent[:2]), discover)
        if resource is None or (resource.namespaced and not referent.namespace):
            return None
        namespace = referent.namespace if resource.namespaced else ""
        return _Place(Identity(referent.group_kind, namespace, referent.name), resource)

    def _metadata(self, place: _Place) -> Json | None:
        """Return the object's metadata, cached so that one failed request does not waste the others."""
        identity, resource = place

        def fetch() -> Json | None:
            live = self.context.client.get(resource.path(*identity[1:]), accept=METADATA).body_or_none
            return live and short_metadata(live)

        key = "survey", self.wave, identity
        self._read[identity] = self.context.cache.get(key, fetch) if resource.can_be_read else None
        return self._read[identity]


def _containers(place: _Place) -> list[_Place]:
    (_, namespace, _), resource = place
    found = [_Place(Identity(objects.NAMESPACE, "", namespace), paths.NAMESPACES)] if namespace else []
    if resource.crd_name:
        found.append(_Place(Identity(objects.CRD, "", resource.crd_name), paths.CRDS))
    return found


def _account_of(place: _Place, manifest: Manifest | None) -> list[_Place]:
    """Return a token Secret's ServiceAccount, as the token controller deletes the Secret with it."""
    secret = manifest.body() if manifest and manifest.group_kind == objects.SECRET else {}
    name = text_at(objects.account_of(secret), "name")
    account = Identity(objects.SERVICE_ACCOUNT, place.identity.namespace, name)
    return [_Place(account, paths.SERVICE_ACCOUNTS)] if name else []
