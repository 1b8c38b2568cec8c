"""From a command line's paths to what each site gets. `check`, `plan` and `bundle` share this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import resources
from importlib.util import find_spec
from typing import TYPE_CHECKING

import yaml

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import Json, listing
from ztp_apply.payload import duplicates, limits
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level, Place, RefusedError, errors_in
from ztp_apply.payload.loader import LoadRules
from ztp_apply.payload.manifest import Manifest
from ztp_apply.settings import Settings, read_settings
from ztp_apply.tools.bundle.rules import node, packing, shipping
from ztp_apply.tools.bundle.rules.frame import Frame
from ztp_apply.tools.bundle.rules.handover import Cut
from ztp_apply.tools.check.check import Checker
from ztp_apply.tools.check.rules.prerequisites import Surroundings
from ztp_apply.tools.check.rules.relations import ahead_of_every_operator, ignored_waves
from ztp_apply.tools.hub.hub import Hub
from ztp_apply.tools.hub.rules.clusters import Cluster
from ztp_apply.tools.inputs import opting, own_output, paths
from ztp_apply.tools.inputs.clusters import Inventory
from ztp_apply.tools.inputs.exclusions import Exclusions
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.rules.origin import PolicySummary
from ztp_apply.tools.policies.unwrap import PolicyUnwrapper, is_policy

if TYPE_CHECKING:
    from ztp_apply.tools.check.crds import Definitions

_NO_CRD_THERE = (Code.SCHEMAS_UNAVAILABLE, Level.WARNING)
# In bundle/deploy/, each is a link to the file at the top of the repository.
_FRAME_FILES = ("00-namespace.yaml", "10-service-account.yaml", "20-cluster-admin.yaml", "job.yaml")


def read_frame() -> Frame:
    deploy = resources.files(__package__) / "bundle" / "deploy"
    return Frame(*(yaml.safe_load((deploy / name).read_bytes()) for name in _FRAME_FILES))


@dataclass(frozen=True)
class Request:
    paths: Sequence[str]
    clusters: Sequence[str] = ()
    exclusions: Sequence[str] = ()
    crds: Sequence[str] = ()
    # The Job's variables. Those that its Policies need come between these two.
    defaults: Mapping[str, str] = field(default_factory=dict)
    chosen: Mapping[str, str] = field(default_factory=dict)
    is_for_bundle: bool = False  # no template may be left, and the installer gets its share
    image_based: bool = False
    has_hub: bool = True  # the bundle goes to a hub, and not straight into an installer's folder
    allows_secrets: bool = True  # if not, a Secret's values in the bundle are an error


@dataclass
class Site:
    cluster: Cluster | None
    variables: dict[str, str]
    settings: Settings
    is_image_based: bool
    findings: list[Finding] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)  # the installer's too
    split: node.Split = field(default_factory=node.Split)
    secrets: list[Manifest] = field(default_factory=list)  # those of its manifests that show one
    cut: Cut | None = None  # where its bundle ends, if waves are left to TALM
    policies: list[PolicySummary] = field(default_factory=list)


class Sites:
    """Reads the input once. `findings` has what concerns every site."""

    def __init__(self, request: Request) -> None:
        if "" in (*request.paths, *request.clusters):  # as from an unset variable; it would mean this folder
            raise RefusedError("a path is empty")
        self._request, self.findings = request, list[Finding]()
        self.exclusions = Exclusions(request.exclusions)
        settings, _ = read_settings({**request.defaults, **request.chosen}, {})
        self.frame = read_frame().moved_to(settings.configmap_namespace)
        named = {
            packing.NAMESPACE_FILE: self.frame.namespace,
            packing.ACCOUNT_FILE: self.frame.account,
            packing.BINDING_FILE: self.frame.binding,
        }
        self.frame_files = {name: obj for name, obj in named.items() if not self.exclusions.matches(obj)}
        if request.clusters:
            self.input = paths.read_payload(request.paths, None, limits.HUB)
        else:
            self.input = paths.read_payload(request.paths, settings.configmap_name, limits.PAYLOAD)
        self._hub: Hub | None = None
        self.inventory = Inventory(request.clusters)
        self.clusters = self.inventory.clusters
        if request.clusters:
            self.refuse_own_output()
            self._hub = Hub(self.input.items)
            self.findings += (*self._hub.findings, *self.inventory.findings)
            self.findings += self._hub.on_unplaced(self.clusters.values())
            if not self.clusters and not errors_in(self.inventory.findings):
                message = "there is no ClusterInstance or ManagedCluster in these paths"
                self.findings.append(Finding(Place("--clusters"), Level.ERROR, message, Code.BAD_CLUSTER))
        self._schemas = self._read_schemas() if request.crds else None

    def refuse_own_output(self) -> None:
        if self.input.own_output:
            self.findings.append(_own_output(self.input.own_output))

    def choose(self, name: str | None) -> list[Cluster | None]:
        """Return the cluster of that name, else all that opt in. Without --clusters, there is one site."""
        if not self._hub:
            return [None]
        return list(self.opted_in() if name is None else self.named([name]))

    def choose_one(self, name: str | None) -> Cluster | None:
        """Return the cluster of that name, else the only one, whether or not it opts in."""
        if not self._hub:
            return None
        cluster, *others = self.named(list(self.clusters) if name is None else [name])
        if others:
            raise RefusedError(f"--clusters has {listing(list(self.clusters))}; pick one with --site")
        return cluster

    def named(self, names: Sequence[str]) -> list[Cluster]:
        """Return the clusters that --site asks for, each once and in order of name."""
        for name in names:
            if name not in self.clusters:
                hint = suggestion(name, self.clusters)
                raise RefusedError(f"--site: --clusters has no cluster {name!r}{hint}")
        return [self.clusters[name] for name in sorted(set(names))]

    def opted_in(self) -> list[Cluster]:
        """Return the clusters that want a bundle, and add to `findings` a note on the others."""
        self.findings += self.inventory.on_opting_out()
        return [cluster for cluster in self.clusters.values() if opting.wants_bundle(cluster)]

    def on_exclusions(self, has_seen_all: bool) -> list[Finding]:
        """After the chosen sites. A pattern may be meant for another, so that one set of flags serves all."""
        notes = self.exclusions.notes()
        for cluster in self.clusters.values():
            if self.exclusions.all_matched:
                break
            if not (has_seen_all and opting.wants_bundle(cluster)):
                self._unwrapped(cluster, {})
        return [*notes, *self.exclusions.on_unmatched()]

    def site(self, cluster: Cluster | None) -> Site:
        request, statuses = self._request, node.Statuses()
        items, policies = self._unwrapped(cluster, statuses)
        variables = {**(self.input.variables or request.defaults), **policies.settings, **request.chosen}
        is_image_based = (
            request.image_based or self.input.is_image_based or bool(cluster and cluster.is_image_based)
        )
        site = Site(cluster, variables, read_settings(variables, {})[0], is_image_based)
        site.policies = policies.summaries
        try:
            self._check(site, items, policies, statuses)
        except limits.PayloadRefusedError as error:
            site.findings = [paths.refusal(self.input.place, error)]
        if site.settings.approve_install_plans:
            site.findings = [finding for finding in site.findings if finding.code is not Code.MANUAL_APPROVAL]
        site.findings = sorted(dict.fromkeys(site.findings), key=lambda finding: finding.place)
        return site

    def _unwrapped(
        self, cluster: Cluster | None, statuses: node.Statuses
    ) -> tuple[list[Document | Finding], PolicyUnwrapper]:
        """The site's documents, with its Policies' objects in their place, and what unwrapped those."""

        def is_excluded(part: Part) -> bool:
            statuses.update(node.wanted_status(part.value))
            # The unwrapper must see an excluded Policy, to leave out what depends on it.
            return not is_policy(part) and self.exclusions.matches(part.value)

        self.exclusions.begin_site()
        items: Iterator[Document | Finding]
        if self._hub and cluster:
            items, fill = self._hub.place(cluster, self.exclusions.matches), partial(self._hub.fill, cluster)
        else:
            items, fill = Part.sifted(self.input.items, is_excluded), None
        lacks = cluster.lacks if cluster else lambda _: False
        policies = PolicyUnwrapper(not self._request.is_for_bundle, self.exclusions.matches, fill, lacks)
        if cluster and cluster.errors:
            return list(cluster.errors), policies
        return list(policies.rewrite(items)), policies

    def _check(
        self, site: Site, items: list[Document | Finding], policies: PolicyUnwrapper, statuses: node.Statuses
    ) -> None:
        settings = site.settings
        rules = LoadRules(settings.default_options, settings.namespace or "", offline=True)
        checker = Checker(items, rules)
        site.manifests = checker.payload.manifests
        others, is_all_known = list[Json](), False
        if site.cluster:
            others, site.findings, is_all_known = self.inventory.extra_manifests(site.cluster)
        if self.input.variables:  # a bundle, which is split already
            installer = Checker(self.input.installer, rules)
            installer.check(self._schemas, Surroundings())
            site.findings += installer.findings
            site.split = node.all_in_payload(site.manifests)
            others = site.split.installer = [manifest.body() for manifest in installer.payload.manifests]
        elif self._request.is_for_bundle:
            self._split(site, policies, statuses, others)
        if site.cluster and self._request.has_hub:
            names = packing.file_names(self.frame_files, site.split.installer, site.is_image_based)
            site.findings += self.inventory.on_file_names(site.cluster, names)
        for manifest, fault in site.split.faults:
            checker.remark(manifest, [fault])
        around = Surroundings(
            site.cluster, others, is_all_known, site.is_image_based, settings.configmap_namespace
        )
        checker.check(self._schemas, around, site.split.rendered)
        site.findings += checker.findings
        if not checker.payload.manifests and not errors_in(site.findings):
            site.findings.append(
                Finding(self.input.place, Level.WARNING, "the payload is empty", Code.EMPTY_PAYLOAD)
            )
        if checker.payload.definitions:  # --crds may be given just to have these used
            self.findings = [f for f in self.findings if (f.code, f.level) != _NO_CRD_THERE]

    def _split(
        self, site: Site, policies: PolicyUnwrapper, statuses: node.Statuses, extra_manifests: list[Json]
    ) -> None:
        settings, namespace = site.settings, site.settings.namespace or ""
        # Loading allows one object in several waves, but this Job may not have waves.
        manifests, clashes = duplicates.resolve(site.manifests, namespace, settings.waves)
        site.manifests = [manifest for manifest in manifests if not manifest.verdict]
        site.findings += clashes
        site.findings += (_own_output(m.place) for m in site.manifests if _is_own_output(m))
        site.findings += (ahead_of_every_operator if settings.waves else ignored_waves)(site.manifests)
        circumstances = shipping.Circumstances(
            settings=settings,
            frame=self.frame,
            cluster=site.cluster,
            is_image_based=site.is_image_based,
            has_hub=self._request.has_hub,
            allows_secrets=self._request.allows_secrets,
            templates=policies.templates,
            left_out=policies.left_out,
            statuses=statuses,
            extra_manifests=extra_manifests,
        )
        shipment = shipping.decide(site.manifests, circumstances)
        site.manifests = shipment.manifests
        site.split = shipment.split
        site.secrets = shipment.secrets
        site.cut = shipment.cut
        site.findings += shipment.findings
        site.findings += self.exclusions.on_waits(site.manifests, policies.left_out)

    def _read_schemas(self) -> "Definitions | None":
        if not find_spec("jsonschema"):
            message = (
                "--crds needs the extra ztp-apply[schemas]: in its checkout, run pip install '.[schemas]'"
            )
            self.findings.append(
                Finding(Place(self._request.crds[0]), Level.ERROR, message, Code.SCHEMAS_UNAVAILABLE)
            )
            return None
        from ztp_apply.tools.check.crds import Definitions

        schemas = Definitions()
        for path in self._request.crds:
            self.findings += schemas.read(path)
        return schemas


def _is_own_output(manifest: Manifest) -> bool:
    return manifest.kind in ("ConfigMap", "Secret", "Job") and own_output.is_own_object(manifest.body())


def _own_output(place: Place) -> Finding:
    message = "bundle wrote this, and an old bundle must not ship in a new one; take it out of the input"
    return Finding(place, Level.ERROR, message, Code.OWN_OUTPUT)
