"""Follows each object that the payload wants to stay up to whatever its life hangs on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from ztp_apply.attempt.owners import Referent
from ztp_apply.attempt.rules.collateral import CONTAINERS, Identity, Ties, costs
from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.model import names, objects
from ztp_apply.model.objects import Json, entries_at, text_at
from ztp_apply.model.options import Management
from ztp_apply.model.outcome import Outcome, Reason
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context, not_served, outside_version_range
from ztp_apply.state.target import Target

T = TypeVar("T")


class Cost(NamedTuple):
    """An object that a deletion would take along."""

    title: str
    lacks_annotation: bool  # it stays only because it is not itself annotated Removed


class _Metadata(NamedTuple):
    uid: str
    mark: str
    owners: list[Json]


class _Place(NamedTuple):
    identity: Identity
    resource: paths.Resource


class _NoAnswerError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def needs_annotation(manifest: Manifest) -> bool:
    """A run-wide Removed does not reach what holds other objects."""
    options = manifest.options
    is_run_wide = options.management is Management.REMOVED and not options.removed_by_annotation
    return is_run_wide and manifest.group_kind in CONTAINERS


def cost_of_deleting(target: Target) -> Cost | Outcome | None:
    """One survey serves all deletions of a wave, and one all removals, which follow the last wave."""
    context, manifest = target.context, target.manifest
    is_in_a_wave = context.settings.waves and manifest.options.management is not Management.REMOVED
    wave = manifest.wave if is_in_a_wave else float("inf")
    scope = wave, target.resource.namespaced
    found = context.cache.get(("costs", scope), _Survey(context, *scope).run)
    if isinstance(found, Outcome):
        return found
    return found.get(Identity(manifest.group_kind, target.namespace, manifest.name))


@dataclass
class _Survey:
    context: Context
    wave: float
    # A namespaced object can own only its neighbours, so its deletion needs fewer requests and rights.
    is_within_namespaces: bool
    _read: dict[Identity, _Metadata | None] = field(default_factory=dict)

    def run(self) -> dict[Identity, Cost] | Outcome:
        try:
            return self._costs()
        except _NoAnswerError as error:
            return error.outcome

    def _costs(self) -> dict[Identity, Cost]:
        staying: dict[_Place, Manifest] = {}
        going: dict[_Place, Manifest] = {}
        for manifest in sorted(self._manifests(), key=lambda manifest: manifest.wave):
            referent = Referent(
                manifest.api_version, manifest.kind, self.context.plan.namespace_of(manifest), manifest.name
            )
            if place := self._place(referent):
                staying.pop(place, None)  # the last wave has the last word
                if manifest.options.deletes:
                    going[place] = manifest
                if not manifest.options.deletes or needs_annotation(manifest):
                    staying[place] = manifest
        if self.is_within_namespaces:
            namespaces = {place.identity.namespace for place in going} - {""}
            staying = {place: m for place, m in staying.items() if place.identity.namespace in namespaces}
        ties = self._ties(staying)
        doomed = {place.identity for place, manifest in going.items() if self._may_go(place, manifest)}
        wanted = {place.identity: manifest for place, manifest in staying.items() if place.identity in ties}
        return {
            threat: Cost(
                objects.title(lost.kind.kind, lost.namespace, lost.name), needs_annotation(wanted[lost])
            )
            for threat, lost in costs(list(wanted), doomed, ties).items()
        }

    def _manifests(self) -> list[Manifest]:
        found = []
        for manifest in self.context.plan.manifests:
            if manifest.name and manifest.kind and names.is_api_version(manifest.api_version):
                gate = outside_version_range(self.context, manifest)
                if gate and gate.reason is not Reason.OUTSIDE_VERSION_RANGE:
                    raise _NoAnswerError(gate)
                if not gate:
                    found.append(manifest)
        return found

    def _may_go(self, place: _Place, manifest: Manifest) -> bool:
        """Removal leaves what it did not create. Only what has been read on the way can matter."""
        metadata = self._read.get(place.identity)
        if metadata is None or manifest.options.management is not Management.REMOVED:
            return True
        return metadata.mark == self.context.settings.payload_id

    def _ties(self, staying: dict[_Place, Manifest]) -> dict[Identity, Ties]:
        ties: dict[Identity, Ties] = {}
        queue = list(staying)
        while queue:
            place = queue.pop()
            if place.identity in ties:
                continue
            metadata = self._metadata(place)
            references = metadata.owners if metadata else self._future_owners(staying.get(place))
            if references is not None:
                containers = [] if self.is_within_namespaces else _containers(place)
                containers += _account_of(place, staying.get(place))
                owners = self._owners(place, references)
                ties[place.identity] = Ties(*(tuple(p.identity for p in ps) for ps in (containers, owners)))
                queue += containers + owners
        return ties

    def _future_owners(self, manifest: Manifest | None) -> list[Json] | None:
        """Of an absent object that the Job may create before the deletion; None for any other."""
        if manifest is None or manifest.verdict or manifest.options.management is not Management.MANAGED:
            return None
        if self.context.settings.waves and manifest.wave > self.wave:
            return None
        references = entries_at(manifest.body(), "metadata", "ownerReferences")
        if owner := self.context.settings.owner:
            api_version, kind, _, name = owner
            references.append({"apiVersion": api_version, "kind": kind, "name": name})
        return [reference | {"uid": ""} for reference in references]

    def _owners(self, place: _Place, references: list[Json]) -> list[_Place]:
        """Those that exist. A reference with another UID names an object that has gone."""
        owners = []
        for reference in references:
            referent = Referent.of(reference, place.identity.namespace)
            owner = self._place(referent) if referent else None
            if owner and (metadata := self._metadata(owner)) and reference.get("uid") in (metadata.uid, ""):
                owners.append(owner)
        return owners

    def _place(self, referent: Referent) -> _Place | None:
        resource = self._cached(referent[:2], partial(in_any_version, self.context, *referent[:2]))
        if resource is None or (resource.namespaced and not referent.namespace):
            return None
        namespace = referent.namespace if resource.namespaced else ""
        return _Place(Identity(referent.group_kind, namespace, referent.name), resource)

    def _metadata(self, place: _Place) -> _Metadata | None:
        identity, resource = place

        def fetch() -> _Metadata | Outcome | None:
            response = self.context.client.get(resource.path(*identity[1:]), accept=METADATA)
            if not response.found:
                return None if response.absent else response.wait()
            live = response.body
            mark = text_at(live, "metadata", "annotations", objects.CREATED_BY)
            return _Metadata(objects.uid_of(live), mark, entries_at(live, "metadata", "ownerReferences"))

        self._read[identity] = self._cached(identity, fetch) if resource.can_be_read else None
        return self._read[identity]

    def _cached(self, key: Hashable, fetch: Callable[[], T | Outcome]) -> T:
        """So that one failed request does not cost the survey all the others."""
        answer = self.context.cache.get(("survey", self.wave, key), fetch)
        if isinstance(answer, Outcome):
            raise _NoAnswerError(answer)
        return answer


def _containers(place: _Place) -> list[_Place]:
    (_, namespace, _), resource = place
    found = [_Place(Identity(objects.NAMESPACE, "", namespace), paths.NAMESPACES)] if namespace else []
    if resource.crd_name:
        found.append(_Place(Identity(objects.CRD, "", resource.crd_name), paths.CRDS))
    return found


def _account_of(place: _Place, manifest: Manifest | None) -> list[_Place]:
    """The token controller deletes a token Secret with its ServiceAccount."""
    if manifest is None or manifest.group_kind != objects.SECRET:
        return []
    name = text_at(manifest.body(), "metadata", "annotations", objects.ACCOUNT_NAME)
    account = Identity(objects.SERVICE_ACCOUNT, place.identity.namespace, name)
    return [_Place(account, paths.SERVICE_ACCOUNTS)] if name else []


def in_any_version(context: Context, api_version: str, kind: str) -> Resource | Outcome | None:
    """None if the server says that there is no such kind."""
    discovery, group = context.cluster.discovery, objects.group_of(api_version)
    if isinstance(answer := discovery.peek(api_version, kind), Resource):
        return answer
    response = context.client.get(f"/apis/{group}" if group else "/api")
    if not (response.found or response.absent):
        return response.wait()
    versions = [text_at(entry, "groupVersion") for entry in entries_at(response.reply.body, "versions")]
    for version in versions if group else ["v1"]:
        answer = discovery.lookup(version, kind, fresh=True)
        if not isinstance(answer, Unserved):
            return answer
        if answer.error:
            return not_served(version, kind, answer)
    return None
