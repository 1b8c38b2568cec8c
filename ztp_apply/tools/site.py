"""Leads from a command line's paths to what each site gets. `check`, `plan` and `bundle` share this.

`Sites` reads the input once. For each site, `_Assembly` then takes these steps:

1. The Policies that the hub would place on the site are unwrapped into plain objects.
2. The objects are loaded as the Job would load them.
3. For a bundle, `shipping` decides what ships, and what of that goes to the installer.
4. The objects are checked, each by itself and beside all else that the site has.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import resources
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import yaml

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import listing
from ztp_apply.payload import duplicates, limits
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding, Level, Place, RefusedError, errors_in
from ztp_apply.payload.loader import LoadRules
from ztp_apply.payload.manifest import Manifest
from ztp_apply.settings import Settings, read_settings
from ztp_apply.tools.formats import packing
from ztp_apply.tools.formats.frame import Frame
from ztp_apply.tools.hub.hub import Hub
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.inputs import opting, own_output, paths
from ztp_apply.tools.inputs.clusters import Inventory
from ztp_apply.tools.inputs.exclusions import Exclusions
from ztp_apply.tools.inputs.extra_manifests import ExtraManifests
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.rules.origin import PolicySummary
from ztp_apply.tools.policies.unwrap import PolicyUnwrapper, is_policy
from ztp_apply.tools.shipping import node, shipping
from ztp_apply.tools.shipping.handover import Cut
from ztp_apply.tools.validation.checker import Checker
from ztp_apply.tools.validation.rules.prerequisites import RestOfSite
from ztp_apply.tools.validation.rules.relations import ahead_of_every_operator, ignored_waves

if TYPE_CHECKING:
    from ztp_apply.tools.validation.crds import Definitions

_NO_CRD_THERE = (Code.SCHEMAS_UNAVAILABLE, Level.WARNING)
# In bundle/deploy/, each is a link to the file at the top of the repository.
_FRAME_FILES = ("00-namespace.yaml", "10-service-account.yaml", "20-cluster-admin.yaml", "job.yaml")


@cache
def read_frame() -> Frame:
    """Return the Job and its RBAC, as the package ships them. Callers share the result."""
    deploy = resources.files(__package__) / "bundle" / "deploy"
    return Frame(*(yaml.safe_load((deploy / name).read_bytes()) for name in _FRAME_FILES))


@dataclass(frozen=True)
class Request:
    """What a command asks for."""

    paths: Sequence[str]
    clusters: Sequence[str] = ()
    exclusions: Sequence[str] = ()
    crds: Sequence[str] = ()
    # These are the Job's variables. Those that its Policies need override `defaults`, but not `chosen`.
    defaults: Mapping[str, str] = field(default_factory=dict)
    chosen: Mapping[str, str] = field(default_factory=dict)
    is_for_bundle: bool = False  # No template may be left, and the installer gets its share.
    image_based: bool = False
    has_hub: bool = True  # The bundle goes to a hub, and not straight into an installer's folder.
    allows_secrets: bool = True  # Otherwise a Secret's values in the bundle are an error.
    allows_races: bool = True  # Otherwise Policies that race are an error.


@dataclass
class Site:
    """What one site gets, and the findings on that."""

    cluster: SiteCluster | None  # There is none without --clusters.
    variables: dict[str, str]  # The Job's environment, which `settings` is read from.
    settings: Settings
    is_image_based: bool
    policies: list[PolicySummary]
    findings: list[Finding] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)  # The installer's are among them.
    split: node.Split = field(default_factory=node.Split)
    secrets: list[Manifest] = field(default_factory=list)  # These manifests show a Secret's values.
    cut: Cut | None = None  # The bundle ends here, and leaves the later waves to TALM.


class Sites:
    """The input of one command, which is read once. `findings` has what concerns every site."""

    def __init__(self, request: Request) -> None:
        # An unset variable gives an empty path, and that would mean the current folder.
        if "" in (*request.paths, *request.clusters):
            raise RefusedError("a path is empty")
        self.request = request
        self.findings: list[Finding] = []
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
        self.schemas = self._read_schemas() if request.crds else None

    def refuse_own_output(self) -> None:
        """Add an error if the input holds a bundle."""
        if self.input.own_output:
            self.findings.append(_own_output(self.input.own_output))

    def choose(self, name: str | None) -> list[SiteCluster | None]:
        """Return the cluster of that name, else all that opt in. Without --clusters, there is one site."""
        if not self._hub:
            return [None]
        return list(self.opted_in() if name is None else self.named([name]))

    def choose_one(self, name: str | None) -> SiteCluster | None:
        """Return the cluster of that name, else the only one, whether or not it opts in."""
        if not self._hub:
            return None
        cluster, *others = self.named(list(self.clusters) if name is None else [name])
        if others:
            raise RefusedError(f"--clusters has {listing(list(self.clusters))}; pick one with --site")
        return cluster

    def named(self, names: Sequence[str]) -> list[SiteCluster]:
        """Return the clusters that --site asks for, each once and in order of name."""
        for name in names:
            if name not in self.clusters:
                hint = suggestion(name, self.clusters)
                raise RefusedError(f"--site: --clusters has no cluster {name!r}{hint}")
        return [self.clusters[name] for name in sorted(set(names))]

    def opted_in(self) -> list[SiteCluster]:
        """Return the clusters that want a bundle, and add to `findings` a note on the others."""
        self.findings += self.inventory.on_opting_out()
        return [cluster for cluster in self.clusters.values() if opting.wants_bundle(cluster)]

    def on_exclusions(self, has_seen_all: bool) -> list[Finding]:
        """Return the findings on --exclude. Call it after the chosen sites.

        A pattern may be meant for a site that was not chosen, so that one set of flags serves every call.
        `has_seen_all` says that every cluster that opts in was chosen.
        """
        notes = self.exclusions.notes()
        for cluster in self.clusters.values():
            if self.exclusions.all_matched:
                break
            if not (has_seen_all and opting.wants_bundle(cluster)):
                self._unwrap(cluster)
        return [*notes, *self.exclusions.on_unmatched()]

    def site(self, cluster: SiteCluster | None) -> Site:
        """Return what the cluster gets. Without --clusters, return the one site that the input is for."""
        assembly = _Assembly(self, cluster, self._unwrap(cluster))
        site = assembly.run()
        if assembly.has_own_crds:  # --crds may be given just to have the payload's own CRDs used.
            self.findings = [each for each in self.findings if (each.code, each.level) != _NO_CRD_THERE]
        return site

    def _unwrap(self, cluster: SiteCluster | None) -> "_Unwrapped":
        statuses = node.Statuses()

        def is_excluded(part: Part) -> bool:
            statuses.update(node.wanted_status(part.value))
            # The unwrapper must see an excluded Policy, to leave out what depends on it.
            return not is_policy(part) and self.exclusions.matches(part.value)

        self.exclusions.begin_site()
        items: Iterator[Document | Finding]
        if self._hub and cluster:
            items = self._hub.place(cluster, self.exclusions.matches)
            fill = partial(self._hub.fill, cluster)
        else:
            items = Part.sifted(self.input.items, is_excluded)
            fill = None
        lacks = cluster.lacks if cluster else lambda _: False
        policies = PolicyUnwrapper(not self.request.is_for_bundle, self.exclusions.matches, fill, lacks)
        if cluster and cluster.errors:
            return _Unwrapped(list(cluster.errors), policies, statuses)
        return _Unwrapped(list(policies.rewrite(items)), policies, statuses)

    def _read_schemas(self) -> "Definitions | None":
        """Read --crds. The module for that is imported only here, as it needs an optional package."""
        if not find_spec("jsonschema"):
            message = (
                "--crds needs the extra ztp-apply[schemas]: in its checkout, run pip install '.[schemas]'"
            )
            self.findings.append(
                Finding(Place(self.request.crds[0]), Level.ERROR, message, Code.SCHEMAS_UNAVAILABLE)
            )
            return None
        from ztp_apply.tools.validation.crds import Definitions

        schemas = Definitions()
        for path in self.request.crds:
            self.findings += schemas.read(path)
        return schemas


class _Unwrapped(NamedTuple):
    """A site's documents, with its Policies' objects in the place of the Policies."""

    items: list[Document | Finding]
    policies: PolicyUnwrapper
    statuses: node.Statuses  # The plain manifests of node configuration declare these.


class _Assembly:
    """Makes one Site out of its unwrapped documents."""

    def __init__(self, sites: Sites, cluster: SiteCluster | None, unwrapped: _Unwrapped) -> None:
        self._sites = sites
        self._unwrapped = unwrapped
        request = sites.request
        defaults = sites.input.variables or request.defaults
        variables = {**defaults, **unwrapped.policies.settings, **request.chosen}
        settings, _ = read_settings(variables, {})
        is_image_based = (
            request.image_based or sites.input.is_image_based or bool(cluster and cluster.is_image_based)
        )
        self._site = Site(cluster, variables, settings, is_image_based, unwrapped.policies.summaries)
        self._rules = LoadRules(settings.default_options, settings.namespace or "", offline=True)
        self._extra = sites.inventory.configmaps.of(cluster) if cluster else ExtraManifests()
        self.has_own_crds = False

    def run(self) -> Site:
        """Return the site, with each of its findings once and in the order of the files."""
        site = self._site
        try:
            self._load_and_check()
        except limits.PayloadRefusedError as error:
            site.findings = [paths.refusal(self._sites.input.place, error)]
        if site.settings.approve_install_plans:
            site.findings = [finding for finding in site.findings if finding.code is not Code.MANUAL_APPROVAL]
        site.findings = sorted(dict.fromkeys(site.findings), key=lambda finding: finding.place)
        return site

    def _load_and_check(self) -> None:
        site = self._site
        checker = Checker(self._unwrapped.items, self._rules)
        site.manifests = checker.payload.manifests
        site.findings += self._extra.findings
        if self._sites.input.variables:
            self._take_bundles_split()
        elif self._sites.request.is_for_bundle:
            self._check_for_bundle()
            self._decide_what_ships()
        if site.cluster and self._sites.request.has_hub:
            names = packing.file_names(self._sites.frame_files, site.split.installer, site.is_image_based)
            site.findings += self._sites.inventory.configmaps.on_file_names(site.cluster, names)
        for manifest, fault in site.split.faults:
            checker.remark(manifest, [fault])
        around = RestOfSite(
            site.cluster,
            self._extra.objects,
            self._extra.is_all_known,
            site.is_image_based,
            site.settings.configmap_namespace,
        )
        checker.check(self._sites.schemas, around, site.split.rendered)
        site.findings += checker.findings
        if not checker.payload.manifests and not errors_in(site.findings):
            place = self._sites.input.place
            site.findings.append(Finding(place, Level.WARNING, "the payload is empty", Code.EMPTY_PAYLOAD))
        self.has_own_crds = bool(checker.payload.definitions)

    def _take_bundles_split(self) -> None:
        """Check the installer's share of an input that is itself a bundle, and so is split already."""
        site = self._site
        installer = Checker(self._sites.input.installer, self._rules)
        installer.check(self._sites.schemas, RestOfSite())
        site.findings += installer.findings
        site.split = node.all_in_payload(site.manifests)
        site.split.installer = [manifest.body() for manifest in installer.payload.manifests]
        self._extra.objects = site.split.installer

    def _check_for_bundle(self) -> None:
        """Add the findings that depend on the Job's settings, and drop the manifests that have failed."""
        site = self._site
        has_waves = site.settings.waves
        # Loading allows one object in several waves, but this Job may not have waves.
        manifests, clashes = duplicates.resolve(site.manifests, self._rules.namespace, has_waves)
        site.manifests = [manifest for manifest in manifests if not manifest.verdict]
        site.findings += clashes
        site.findings += (_own_output(each.place) for each in site.manifests if _is_own_output(each))
        if has_waves:
            site.findings += ahead_of_every_operator(site.manifests)
        else:
            site.findings += ignored_waves(site.manifests)

    def _decide_what_ships(self) -> None:
        site = self._site
        policies = self._unwrapped.policies
        circumstances = shipping.Circumstances(
            place=self._sites.input.place,
            settings=site.settings,
            frame=self._sites.frame,
            cluster=site.cluster,
            is_image_based=site.is_image_based,
            has_hub=self._sites.request.has_hub,
            allows_secrets=self._sites.request.allows_secrets,
            allows_races=self._sites.request.allows_races,
            templates=policies.templates,
            left_out=policies.left_out,
            statuses=self._unwrapped.statuses,
            extra_manifests=self._extra.objects,
        )
        shipment = shipping.decide(site.manifests, circumstances)
        site.manifests = shipment.manifests
        site.split = shipment.split
        site.secrets = shipment.secrets
        site.cut = shipment.cut
        site.findings += shipment.findings
        site.findings += self._sites.exclusions.on_waits(site.manifests, policies.left_out)


def _is_own_output(manifest: Manifest) -> bool:
    return manifest.kind in ("ConfigMap", "Secret", "Job") and own_output.is_own_object(manifest.body())


def _own_output(place: Place) -> Finding:
    message = "bundle wrote this, and an old bundle must not ship in a new one; take it out of the input"
    return Finding(place, Level.ERROR, message, Code.OWN_OUTPUT)
