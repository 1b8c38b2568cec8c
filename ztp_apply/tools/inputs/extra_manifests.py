"""The ConfigMaps that a ClusterInstance names beside its bundle. Its installer gets their files too."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from ztp_apply.model.objects import Json, Key, key_of, listing, mapping_at
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.sources import Source
from ztp_apply.tools.formats.packing import bundle_name
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.inputs import opting, own_output

# TALM's accelerated ZTP puts its Job and payload in a ConfigMap with the cluster's name and this ending.
_TALM_SUFFIX = "-aztp"


@dataclass
class ExtraManifests:
    """What one site's installer gets besides the bundle."""

    objects: list[Json] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    is_all_known: bool = False  # The input has every ConfigMap that the site names.


class ExtraConfigMaps:
    """The ConfigMaps under --clusters."""

    def __init__(self) -> None:
        self._files: dict[Key, dict[str, str]] = {}

    def add(self, configmap: Json) -> None:
        """Keep a ConfigMap's files. Of a bundle only their names are kept, as a hub has thousands."""
        data = mapping_at(configmap, "data")
        if own_output.is_own_object(configmap):
            self._files[key_of(configmap)] = dict.fromkeys(data, "")
        else:  # Most sites have the same texts, so each is held once.
            self._files[key_of(configmap)] = {key: sys.intern(str(text)) for key, text in data.items()}

    def of(self, cluster: SiteCluster) -> ExtraManifests:
        """Return the objects of the cluster's other ConfigMaps, and the findings on its references."""
        result = ExtraManifests(is_all_known=cluster.extra_manifests_refs is not None)
        if not opting.wants_bundle(cluster):
            bundle = bundle_name(cluster.name)
            message = f"spec.extraManifestsRefs lacks {bundle}, so the cluster would install with no Job"
            result.findings.append(Finding(cluster.place, Level.WARNING, message, Code.NOT_REFERENCED))
        elif cluster.name + _TALM_SUFFIX in _other_references(cluster):
            message = (
                f"spec.extraManifestsRefs has {cluster.name}{_TALM_SUFFIX} beside the bundle. Each "
                "brings a Job and a payload of the same name, so remove one"
            )
            result.findings.append(Finding(cluster.place, Level.ERROR, message, Code.DUPLICATE))
        for name in _other_references(cluster):
            files = self._files.get((cluster.namespace, name))
            if files is None:
                message = (
                    f"the extra manifests {name} are not under --clusters, so a clash with them is unseen"
                )
                result.findings.append(Finding(cluster.place, Level.NOTE, message, Code.NODE_CONFIGURATION))
                result.is_all_known = False
                continue
            for key, text in files.items():
                objects, error = _objects_in(text)
                result.objects += objects
                if error:
                    message = f"the extra manifest {key} of {name}: {error}"
                    result.findings.append(Finding(cluster.place, Level.ERROR, message, Code.BAD_CLUSTER))
        return result

    def on_file_names(self, cluster: SiteCluster, bundle_files: set[str]) -> Iterator[Finding]:
        """Yield an error for each of the cluster's other ConfigMaps that has a file name of its bundle."""
        for name in _other_references(cluster):
            clashes = sorted(bundle_files.intersection(self._files.get((cluster.namespace, name), ())))
            if clashes:
                message = (
                    f"the extra manifests {name} have {listing(clashes, 3)}, as the bundle does, "
                    "and the installer refuses two files of one name; rename or remove that"
                )
                yield Finding(cluster.place, Level.ERROR, message, Code.DUPLICATE)


def _other_references(cluster: SiteCluster) -> list[str]:
    return [name for name in cluster.extra_manifests_refs or () if name != bundle_name(cluster.name)]


@lru_cache(maxsize=256)
def _objects_in(text: str) -> tuple[list[Json], str]:
    """Return the objects of one file, and its first error if it has one."""
    items = list(DocumentReader().read(Source("", text.encode(errors="replace"))))
    found = (obj for item in items if isinstance(item, Document) for _, obj in item.objects())
    errors = (item.message for item in items if isinstance(item, Finding) and item.level is Level.ERROR)
    return [obj for obj in found if isinstance(obj, dict)], next(errors, "")
