"""Keeps the folder of `--each-site`, which has each site's hub ConfigMap and a kustomization.

The folder outlives any one run. An installed site must keep its ConfigMap for life, and Argo CD deletes
what leaves the kustomization. So a run replaces only the bundles that it could make whole, and removes one
only under `--prune`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ztp_apply.model.objects import counted, listing
from ztp_apply.payload.findings import Code, Finding, Level, Place, RefusedError
from ztp_apply.tools.bundle import contents
from ztp_apply.tools.bundle.bundle import Bundler
from ztp_apply.tools.bundle.changes import BundleChange, Changes
from ztp_apply.tools.bundle.directory import Folder
from ztp_apply.tools.formats import packing
from ztp_apply.tools.hub.rules.clusters import SiteCluster
from ztp_apply.tools.output import Report, with_progress
from ztp_apply.tools.site import Sites

_KUSTOMIZATION = "kustomization.yaml"
_SUFFIX = ".yaml"


@dataclass(frozen=True)
class Selection:
    """The part of the fleet that a run may touch."""

    names: Sequence[str] = ()  # If there are none, it is every site that opts in.
    is_new_only: bool = False
    prunes: bool = False


@dataclass
class Tally:
    """The names of the sites, by what a run did with each."""

    bundled: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # those of `bundled` whose file is new or differs
    skipped: list[str] = field(default_factory=list)  # for --new-only
    failed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # though they are not in the input
    removed: list[str] = field(default_factory=list)
    is_relisted: bool = False  # the kustomization changes

    def summary(self, folder: str, is_dry_run: bool) -> str:
        """Return the last line that the command prints."""
        changing = len(self.changed) + len(self.removed)
        if is_dry_run and changing:
            parts = [f"{counted(changing, 'bundle')} would change in {folder}"]
        elif is_dry_run:
            parts = [
                f"{'only the kustomization' if self.is_relisted else 'nothing'} would change in {folder}"
            ]
        else:
            parts = [f"bundled {counted(len(self.bundled), 'site')} in {folder}"]
        if self.skipped:
            parts.append(f"--new-only left {counted(len(self.skipped), 'bundle')} untouched")
        if self.kept:
            parts.append(f"kept, though --clusters lacks their sites: {listing(self.kept)}")
        if self.removed and not is_dry_run:
            parts.append(f"removed: {listing(self.removed)}")
        if self.failed:
            parts.append(f"not written, for their findings: {listing(self.failed)}")
        return "; ".join(parts)


class Repository:
    """One run over the folder. It adds to the report and to the changes that it is given."""

    def __init__(
        self, folder: Folder, sites: Sites, bundler: Bundler, report: Report, changes: Changes
    ) -> None:
        self._folder = folder
        self._sites = sites
        self._bundler = bundler
        self._report = report
        self._changes = changes
        self._tally = Tally()
        self._existing = {name.removesuffix(_SUFFIX) for name in folder.own_names - {_KUSTOMIZATION}}

    def update(self, selection: Selection) -> Tally:
        """Bundle the selected sites, and commit the folder unless a finding concerns every site."""
        clusters = self._sites.named(selection.names) if selection.names else self._sites.opted_in()
        if selection.is_new_only:
            self._tally.skipped = [cluster.name for cluster in clusters if cluster.name in self._existing]
            clusters = [cluster for cluster in clusters if cluster.name not in self._existing]
        with with_progress(clusters) as each_cluster:
            for cluster in each_cluster:
                self._update_site(cluster)
        has_seen_all = not selection.names and not self._tally.skipped
        self._report.add_and_refuse([*self._sites.on_exclusions(has_seen_all), *self._sites.findings])
        if not selection.names:
            self._tally.kept = sorted(filter(self._sites.inventory.is_absent, self._existing))
        if selection.prunes:
            self._prune()
        to_remove = {name + _SUFFIX for name in self._tally.removed}
        self._update_kustomization(to_remove)
        self._folder.commit(to_remove)
        return self._tally

    def _update_site(self, cluster: SiteCluster) -> None:
        """Stage the site's file if it changes. A site that fails keeps the file that it has."""
        site = self._sites.site(cluster)
        text = ""
        if not self._report.any_fails(site.findings):
            try:
                text = self._bundler.hub_file(site, cluster.name)
            except RefusedError as refusal:
                site.findings.append(Finding(cluster.place, Level.ERROR, str(refusal), Code.PAYLOAD_REFUSED))
        self._report.add(site.findings, cluster)
        if self._report.any_fails(site.findings):
            self._tally.failed.append(cluster.name)
            return
        self._tally.bundled.append(cluster.name)
        file_name = cluster.name + _SUFFIX
        old_text = self._folder.read(file_name)
        if text == old_text:
            return
        self._tally.changed.append(cluster.name)
        self._folder.stage(file_name, text, is_secret=bool(site.secrets))
        if old_text is None:
            self._changes.add(BundleChange("add", "the bundle"), cluster.name)
        else:
            self._changes.compare(contents.in_hub_file(old_text), contents.in_hub_file(text), cluster.name)

    def _prune(self) -> None:
        """Remove the bundles of the sites that are not in the input, unless a fault may hide a site."""
        faults = [str(place) for place in self._sites.inventory.faulty_places()]
        if faults:
            message = (
                f"nothing is removed, as --clusters has a fault at {listing(faults, 3)}; mend that first"
            )
            self._report.add([Finding(Place("--prune"), Level.ERROR, message, Code.BAD_CLUSTER)])
            return
        self._tally.removed = self._tally.kept
        self._tally.kept = []
        for name in self._tally.removed:
            self._changes.add(BundleChange("remove", "the bundle"), name)

    def _update_kustomization(self, to_remove: set[str]) -> None:
        old_text = self._folder.read(_KUSTOMIZATION)
        bundles = {name + _SUFFIX for name in self._existing.union(self._tally.changed)}
        # A bundle that the user has taken over, by removing its first line, is still needed on the hub.
        listed = (bundles | (_resources_in(old_text or "") & self._folder.names)) - to_remove
        kustomization = {
            "apiVersion": "kustomize.config.k8s.io/v1beta1",
            "kind": "Kustomization",
            "resources": sorted(listed, key=lambda name: name.removesuffix(_SUFFIX)),
        }
        text = packing.as_file(_KUSTOMIZATION, [kustomization])
        if text == old_text:
            return
        self._folder.stage(_KUSTOMIZATION, text)
        self._tally.is_relisted = True
        is_explained = to_remove or not self._existing.issuperset(self._tally.changed)
        if not is_explained:
            self._changes.add(BundleChange("add" if old_text is None else "change", _KUSTOMIZATION))


def _resources_in(kustomization: str) -> set[str]:
    """Return what a kustomization lists, or nothing if it is damaged."""
    with suppress(contents.DamagedBundleError):
        for obj in contents.objects_in(kustomization):
            if isinstance(obj.get("resources"), list):
                return set(map(str, obj["resources"]))
    return set()
