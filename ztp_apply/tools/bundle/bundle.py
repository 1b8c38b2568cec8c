"""Packs what a site gets into the files of its bundle."""

from collections.abc import Iterator

from ztp_apply.model.kinds import NODE_CONFIGURATION
from ztp_apply.model.objects import Json, text_at
from ztp_apply.payload.findings import Code, Finding, Level, Place, RefusedError
from ztp_apply.tools.formats import packing
from ztp_apply.tools.formats.frame import fitted_job, has_digest
from ztp_apply.tools.formats.manifest_work import manifest_work
from ztp_apply.tools.formats.packing import Files
from ztp_apply.tools.shipping import render
from ztp_apply.tools.site import Site, Sites


class Bundler:
    """Packs sites. Its methods add to the site's findings, and raise RefusedError if it cannot be packed."""

    def __init__(self, sites: Sites, image: str, for_hub: bool, has_feedback: bool) -> None:
        self._job = sites.frame.job
        self._frame_files = sites.frame_files
        self._image = image
        self._for_hub = for_hub
        self._has_feedback = has_feedback
        self.findings: list[Finding] = []
        if not has_digest(image):
            message = (
                "it is named by tag, and a disconnected site mirrors only by digest; use NAME@sha256:..."
            )
            self.findings.append(Finding(Place("--image"), Level.WARNING, message, Code.IMAGE_BY_TAG))

    def hub_file(self, site: Site, name: str) -> str:
        """Return the text of the site's file in the folder of --each-site."""
        return packing.as_file(f"{name}.yaml", self.hub_objects(site, name))

    def hub_objects(self, site: Site, name: str) -> list[Json]:
        """Return the site's ConfigMap for the hub, and then its ManifestWork if that is asked for."""
        namespace = site.cluster.namespace if site.cluster else name
        objects = [packing.hub_configmap(name, namespace, self.files(site))]
        settings = site.settings
        if self._has_feedback and settings.status_configmap:
            objects.append(manifest_work(name, settings.configmap_namespace, settings.status_configmap))
        return objects

    def files(self, site: Site) -> Files:
        """Return the files for the site's installer."""
        if not site.manifests:
            raise RefusedError("there is no object to ship, and such a site would succeed with nothing done")
        is_secret = bool(site.secrets)
        job = fitted_job(self._job, self._image, site.variables, site.settings, is_secret)
        node_files = {packing.node_file_name(obj): obj for obj in site.split.installer}
        others = packing.as_files(
            self._frame_files | node_files | {packing.JOB_FILE: job}, site.is_image_based
        )
        files = self._with_payload(others, site, is_secret)
        if site.is_image_based:
            site.findings += self._on_own_mirror(site)
        elif not self._for_hub and not packing.fits_agent_image(files):
            message = (
                "an agent-based image holds about 256 KiB compressed in all, and may not take these files"
            )
            site.findings.append(Finding(Place("--directory"), Level.WARNING, message, Code.TOO_LARGE))
        return files

    def _on_own_mirror(self, site: Site) -> Iterator[Finding]:
        """Yield a warning for each mirror set of the payload that the Job's own image relies on.

        The Lifecycle Agent deletes the seed's mirror sets, and those of the payload come after the pull.
        """
        for manifest in (m for m in site.manifests if m.group_kind in NODE_CONFIGURATION):
            sources = (text_at(entry, "source") for entry in render.mirror_entries(manifest.body()))
            if any(self._image.startswith((f"{source}/", f"{source}@")) for source in sources):
                message = (
                    f"{manifest.title}: it comes too late for the Job's own image; name the mirror in --image"
                )
                yield Finding(manifest.place, Level.WARNING, message, Code.NODE_CONFIGURATION)

    def _with_payload(self, others: Files, site: Site, is_secret: bool) -> Files:
        """Return the other files with the payload's, which is compressed only if it must be.

        For the hub, the files should also fit a client-side apply.
        """
        texts = packing.payload_texts(site.split.payload, site.settings.waves)
        fitting = []
        for compressed in (False, True):
            payload = packing.payload_object(texts, site.settings, is_secret, compressed)
            files = others | packing.as_files({packing.PAYLOAD_FILE: payload}, site.is_image_based)
            files = dict(sorted(files.items()))
            excess = packing.excess(files, self._for_hub)
            if not excess:
                if not self._for_hub or packing.fits_client_side_apply(files):
                    return files
                fitting.append(files)
        if not fitting:
            raise RefusedError(
                f"even with the payload compressed, {excess}; "
                "leave the largest objects out with --exclude, or deliver the payload in an image"
            )
        message = (
            "the ConfigMap is over 256 KiB: use kubectl apply --server-side, as a plain apply would fail"
        )
        site.findings.append(Finding(Place("--site"), Level.WARNING, message, Code.TOO_LARGE))
        return fitting[0]
