"""Reads --clusters: the ClusterInstances or ManagedClusters at some paths, and their extra manifests."""

from collections.abc import Sequence
from dataclasses import replace

from ztp_apply.model.objects import CONFIG_MAP, counted, kind_of, listing, text_at
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.tools.formats.packing import bundle_name, is_installer_file
from ztp_apply.tools.hub.rules import clusters
from ztp_apply.tools.hub.rules.clusters import CLUSTER_INSTANCE, MANAGED_CLUSTER, SiteCluster, is_hub
from ztp_apply.tools.inputs import opting, own_output
from ztp_apply.tools.inputs.extra_manifests import ExtraConfigMaps
from ztp_apply.tools.inputs.paths import read_all_but_bundles
from ztp_apply.tools.policies.part import Part, finding


class Inventory:
    """The clusters of the input, by name.

    An error in `findings` may hide a cluster, so it concerns every site. A cluster's own errors are in it.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.findings: list[Finding] = []
        self._by_kind: dict[str, dict[str, SiteCluster]] = {
            CLUSTER_INSTANCE.kind: {},
            MANAGED_CLUSTER.kind: {},
        }
        self._hidden_at: list[Place] = []  # files that may be meant to hold a cluster, but gave none
        self._misspelt: dict[str, Finding] = {}  # by the name of a cluster that seems meant to opt in
        self.configmaps = ExtraConfigMaps()
        for path in paths:
            self._read(path)
        instances = self._by_kind[CLUSTER_INSTANCE.kind]
        imported = self._by_kind[MANAGED_CLUSTER.kind]
        merged = {name: c.imported_as(imported[name]) for name, c in instances.items() if name in imported}
        self.clusters = dict(sorted((imported | instances | merged).items()))
        self._references = {
            ref for cluster in instances.values() for ref in cluster.extra_manifests_refs or ()
        }

    def on_opting_out(self) -> list[Finding]:
        """Return one note on the clusters that get no bundle, and a warning if one seems to want it."""
        names = [name for name, cluster in self.clusters.items() if not opting.wants_bundle(cluster)]
        if not names:
            return []
        message = (
            f"no bundle for {counted(len(names), 'ClusterInstance')} whose spec.extraManifestsRefs "
            f"does not name one: {listing(names, 3)}"
        )
        warnings = [self._misspelt[name] for name in names if name in self._misspelt]
        return [Finding(Place("--clusters"), Level.NOTE, message, Code.NOT_REFERENCED), *warnings]

    def is_absent(self, name: str) -> bool:
        """Return True if there is no cluster of that name, and no other cluster names its bundle."""
        return name not in self.clusters and bundle_name(name) not in self._references

    def faulty_places(self) -> list[Place]:
        """Return the places of the faults that make the list of clusters unfit to remove bundles by."""
        wanting = filter(opting.wants_bundle, self.clusters.values())
        return [*self._hidden_at, *(error.place for cluster in wanting for error in cluster.errors)]

    def _read(self, path: str) -> None:
        is_found = False
        for item in read_all_but_bundles(path):
            if isinstance(item, Finding):
                is_found |= item.level is Level.ERROR
                self._note(item)
                continue
            for at, obj in item.objects():
                if kind_of(obj) in (CLUSTER_INSTANCE, MANAGED_CLUSTER):
                    is_found = True
                    if not is_hub(obj):  # A list of a hub's clusters includes the hub.
                        self._add(Part.of(item, at, obj))
                elif remark := clusters.why_unread(obj):
                    self.findings.append(item.finding(remark, at))
                elif not text_at(obj, "kind"):
                    message = "skipped: it has no kind; is the file cut short?"
                    self._note(Finding(item.place(at), Level.WARNING, message, Code.SKIPPED_FILE))
                elif kind_of(obj) == CONFIG_MAP:
                    is_found |= not own_output.is_own_object(obj)
                    self.configmaps.add(obj)
        if not is_found:
            message = "--clusters: there is no ClusterInstance or ManagedCluster here"
            self.findings.append(Finding(Place(path), Level.ERROR, message, Code.BAD_CLUSTER))

    def _note(self, found: Finding) -> None:
        """Keep a finding about a file if the file may be a cluster's."""
        is_passed_over = found.code in (Code.EMPTY_FILE, Code.SKIPPED_FILE)
        if is_passed_over:
            self._hidden_at.append(found.place)
        if is_passed_over or found.level is Level.ERROR:
            self.findings.append(replace(found, message=f"--clusters: {found.message}"))

    def _add(self, part: Part) -> None:
        """Keep a ClusterInstance or a ManagedCluster with its errors, unless its name is of no use."""
        cluster, problems = clusters.read_cluster(part.value, part.place())
        kind = part.value["kind"]
        fault = clusters.name_fault(cluster.name)
        if not fault and is_installer_file(f"{cluster.name}.yaml"):
            fault = "its file would be taken for a part of a bundle"
        if fault:
            is_named_instance = kind == CLUSTER_INSTANCE.kind and cluster.name
            if is_named_instance and not opting.mentions_a_bundle(part.value, cluster.name):
                return  # It gets no bundle, whatever its name is meant to be.
            where = " (spec.clusterName)" if kind == CLUSTER_INSTANCE.kind else ""
            self.findings.append(finding(part, Code.BAD_CLUSTER, f"{kind} {cluster.name!r}{where}: {fault}"))
            return
        if not opting.wants_bundle(cluster) and opting.mentions_a_bundle(part.value, cluster.name):
            message = (
                f"it seems to want a bundle, but gets none: spec.extraManifestsRefs needs the entry "
                f"{{name: {bundle_name(cluster.name)}}}"
            )
            self._misspelt[cluster.name] = Finding(cluster.place, Level.WARNING, message, Code.NOT_REFERENCED)
        errors = [finding(part, Code.BAD_CLUSTER, message, path) for path, message in problems]
        earlier = self._by_kind[kind].get(cluster.name)
        if earlier and replace(earlier, place=cluster.place) != cluster:
            message = f"the {kind} is also at {earlier.place}, and the copies differ"
            errors.append(finding(part, Code.DUPLICATE, message))
            if opting.wants_bundle(earlier):  # The error must not vanish with a copy that opts out.
                cluster = earlier
        self._by_kind[kind][cluster.name] = replace(cluster, errors=tuple(errors))
