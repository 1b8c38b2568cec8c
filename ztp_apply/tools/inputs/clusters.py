"""--clusters: the ClusterInstances or ManagedClusters at some paths, and their extra manifests."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from ztp_apply.model.objects import CONFIG_MAP, Json, key_of, kind_of, mapping_at
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.payload.sources import Source
from ztp_apply.tools.fleet.rules.sites import is_hub
from ztp_apply.tools.hub.rules import clusters
from ztp_apply.tools.hub.rules.clusters import CLUSTER_INSTANCE, MANAGED_CLUSTER, Cluster
from ztp_apply.tools.inputs import own_output
from ztp_apply.tools.inputs.paths import read_leniently
from ztp_apply.tools.policies.part import Part
from ztp_apply.tools.policies.reader import finding


class Inventory:
    """An error in `findings` may hide a cluster, so it concerns every site."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.findings: list[Finding] = []
        self._by_kind: dict[str, dict[str, Cluster]] = {CLUSTER_INSTANCE.kind: {}, MANAGED_CLUSTER.kind: {}}
        self._configmaps: dict[tuple[str, str], dict[str, str]] = {}
        for path in paths:
            self._read(path)
        instances, imported = self._by_kind.values()
        merged = {name: c.imported_as(imported[name]) for name, c in instances.items() if name in imported}
        self.clusters = dict(sorted((imported | instances | merged).items()))

    def extra_manifests(self, cluster: Cluster) -> tuple[list[Json], list[Finding], bool]:
        """What else the cluster's installer gets, remarks on its references, and whether that is all."""
        objects: list[Json] = []
        remarks: list[tuple[Level, str, Code]] = []
        refs, bundle = cluster.extra_manifests_refs, f"{cluster.name}-ztp-apply"
        if refs is not None and bundle not in refs:
            message = f"spec.extraManifestsRefs lacks {bundle}, so the cluster would install with no Job"
            remarks.append((Level.WARNING, message, Code.NOT_REFERENCED))
        for name in (name for name in refs or () if name != bundle):
            if (files := self._configmaps.get((cluster.namespace, name))) is None:
                message = (
                    f"the extra manifests {name} are not under --clusters, so a clash with them is unseen"
                )
                remarks.append((Level.NOTE, message, Code.NODE_CONFIGURATION))
            for key, text in (files or {}).items():
                found, error = _objects_in(text)
                objects += found
                if error:
                    message = f"the extra manifest {key} of {name}: {error}"
                    remarks.append((Level.ERROR, message, Code.BAD_CLUSTER))
        is_all = refs is not None and all(level is not Level.NOTE for level, _, _ in remarks)
        return objects, [Finding(cluster.place, *remark) for remark in remarks], is_all

    def _read(self, path: str) -> None:
        is_found = False
        for item in read_leniently(path):
            if isinstance(item, Finding):
                is_found = True
                self.findings.append(replace(item, message=f"--clusters: {item.message}"))
                continue
            for at, obj in item.objects():
                if kind_of(obj) in (CLUSTER_INSTANCE, MANAGED_CLUSTER):
                    is_found = True
                    if not is_hub(obj):  # which a list of a hub's clusters includes
                        self._add(Part.of(item, at, obj))
                elif remark := clusters.why_unread(obj):
                    self.findings.append(item.finding(remark, at))
                elif kind_of(obj) == CONFIG_MAP and not own_output.is_own_object(obj):
                    is_found = True
                    # Most sites have the same files.
                    files = {key: sys.intern(str(text)) for key, text in mapping_at(obj, "data").items()}
                    self._configmaps[key_of(obj)] = files
        if not is_found:
            message = "--clusters: there is no ClusterInstance or ManagedCluster here"
            self.findings.append(Finding(Place(path), Level.ERROR, message, Code.BAD_CLUSTER))

    def _add(self, part: Part) -> None:
        cluster, problems = clusters.read_cluster(part.value, part.place())
        kind = part.value["kind"]
        if fault := clusters.name_fault(cluster.name):
            where = " (spec.clusterName)" if kind == CLUSTER_INSTANCE.kind else ""
            self.findings.append(finding(part, Code.BAD_CLUSTER, f"{kind} {cluster.name!r}{where}: {fault}"))
            return
        errors = [finding(part, Code.BAD_CLUSTER, message, path) for path, message in problems]
        earlier = self._by_kind[kind].get(cluster.name)
        if earlier and replace(earlier, place=cluster.place) != cluster:
            message = f"the {kind} is also at {earlier.place}, and the copies differ"
            errors.append(finding(part, Code.DUPLICATE, message))
        self._by_kind[kind][cluster.name] = replace(cluster, errors=tuple(errors))


@lru_cache(maxsize=256)
def _objects_in(text: str) -> tuple[list[Json], str]:
    items = list(DocumentReader().read(Source("", text.encode(errors="replace"))))
    found = (obj for item in items if isinstance(item, Document) for _, obj in item.objects())
    errors = (item.message for item in items if isinstance(item, Finding) and item.level is Level.ERROR)
    return [obj for obj in found if isinstance(obj, dict)], next(errors, "")
