"""The command line of `ztp-apply bundle`."""

import sys
from argparse import Namespace
from pathlib import Path

from ztp_apply.flags import Parser, complain
from ztp_apply.model import names
from ztp_apply.model.objects import Json, counted, listing
from ztp_apply.payload.findings import Code, Finding, Level, RefusedError, errors_in
from ztp_apply.tools.arguments import add_input, add_job, request
from ztp_apply.tools.bundle import directory
from ztp_apply.tools.bundle.bundle import Bundler
from ztp_apply.tools.bundle.rules import frame, packing
from ztp_apply.tools.bundle.rules.text import to_yaml
from ztp_apply.tools.fleet.rules.sites import manifest_work
from ztp_apply.tools.output import Report, refuse_errors
from ztp_apply.tools.site import Sites, read_frame

_KUSTOMIZATION = "kustomization.yaml"
_EXAMPLES = """examples:
  kustomize build --enable-alpha-plugins policies/ |
    ztp-apply bundle --image "$IMAGE" --clusters clusters/ --each-site bundles/ -
  ztp-apply bundle --image "$IMAGE" --directory install/openshift my-site/"""


def main(arguments: list[str]) -> int:
    if (flags := _parser().parse(arguments)) is None:
        return 1
    _refuse_bad_targets(flags)
    run = _Run(flags)
    try:
        refuse_errors(run.report)
        summary = run.one_site() if flags.each_site is None else run.each_site()
    finally:
        complain(*run.report.lines())
    complain(summary)
    return 1 if errors_in(shared.finding for shared in run.report) else 0


def _parser() -> Parser:
    parser = Parser(
        prog="ztp-apply bundle",
        description="Turns a site's manifests or ACM Policies into the files that its installer takes:\n"
        "the payload, the Job and its RBAC. It checks first, and writes nothing for a site with an error.",
        epilog=_EXAMPLES,
    )
    add = parser.add_argument
    add("--image", required=True, help="the ztp-apply image as the site pulls it, best by digest")
    add("--each-site", metavar="DIR", help="with --clusters: write each one's hub ConfigMap into this folder")
    add("--site", metavar="NAME", help="print the hub ConfigMap NAME-ztp-apply; with --clusters, of that one")
    add("--directory", metavar="DIR", help="write one site's files into this folder")
    add("--feedback", action="store_true", help="add to a hub ConfigMap the ManifestWork that fleet reads")
    add_input(parser)
    add_job(parser)
    return parser


def _refuse_bad_targets(flags: Namespace) -> None:
    targets = {"--each-site": flags.each_site, "--site": flags.site, "--directory": flags.directory}
    given = [flag for flag, value in targets.items() if value is not None]
    if not given:
        raise RefusedError("one of --each-site, --site and --directory is required")
    if len(given) > 1 and not (flags.clusters and given == ["--site", "--directory"]):
        raise RefusedError(f"{given[0]} is not allowed with {given[1]}")
    if flags.each_site is not None and not flags.clusters:
        raise RefusedError("--each-site needs --clusters")
    if flags.site is not None and not names.is_dns_label(flags.site):
        rule = "up to 63 lower-case letters, digits and '-'"
        raise RefusedError(f"--site takes the cluster's namespace on the hub ({rule}), not {flags.site!r}")
    for flag in {"--each-site", "--directory"}.intersection(given):
        directory.refuse_to_read_own_output(flag, targets[flag], flags.paths)


class _Run:
    def __init__(self, flags: Namespace) -> None:
        self._flags, shipped = flags, read_frame()
        defaults, chosen = shipped.variables | frame.DEFAULTS, frame.read_assignments(flags.set)
        self._settings = frame.settings_of(defaults | chosen)
        for_hub = flags.directory is None
        if flags.feedback and not (for_hub and self._settings.status_configmap):
            raise RefusedError(
                "--feedback needs --site or --each-site, and a ZTP_STATUS_CONFIGMAP that is not empty"
            )
        self._sites = Sites(
            request(
                flags, defaults=defaults, chosen=chosen, is_for_bundle=True, image_based=flags.image_based
            )
        )
        self._sites.refuse_own_output()
        self._bundler = Bundler(self._sites.frame, flags.image, self._sites.exclusions, for_hub)
        self.report = Report()
        self.report.add([*self._bundler.findings, *self._sites.findings])

    def one_site(self) -> str:
        flags = self._flags
        cluster = self._sites.choose_one(flags.site)
        site = self._sites.site(cluster)
        self.report.add(site.findings, cluster)
        self.report.add(self._sites.on_exclusions(has_seen_all=False))
        refuse_errors(self.report)
        files, is_secret = self._bundler.files(site)
        self.report.add(site.findings, cluster)
        if flags.directory is None:
            namespace = cluster.namespace if cluster else flags.site
            objects = self._for_the_hub(flags.site, namespace, files)
            text = packing.as_file(f"{flags.site}.yaml", objects) if cluster else to_yaml(objects)
            sys.stdout.buffer.write(text.encode())
            sys.stdout.flush()
            target = f"ConfigMap {namespace}/{flags.site}-ztp-apply"
        else:
            with directory.staged(Path(target := flags.directory)) as folder:
                for name, text in files.items():
                    folder.add(name, text, is_secret and name == packing.PAYLOAD_FILE)
        return f"bundled {counted(len(site.manifests), 'object')} as {len(files)} files in {target}"

    def each_site(self) -> str:
        listed, failed = [], []
        with directory.staged(Path(self._flags.each_site)) as folder:
            for name, cluster in self._sites.clusters.items():
                site, file_name = self._sites.site(cluster), f"{name}.yaml"
                try:
                    if not errors_in(site.findings):
                        files, is_secret = self._bundler.files(site)
                        objects = self._for_the_hub(name, cluster.namespace, files)
                        folder.add(file_name, packing.as_file(file_name, objects), is_secret)
                except RefusedError as refusal:
                    error = Finding(cluster.place, Level.ERROR, str(refusal), Code.PAYLOAD_REFUSED)
                    site.findings.append(error)
                self.report.add(site.findings, cluster)
                if errors_in(site.findings):
                    failed.append(name)
                if not errors_in(site.findings) or folder.keep(file_name):
                    listed.append(file_name)
            self.report.add(on_exclusions := self._sites.on_exclusions(has_seen_all=True))
            if errors_in(on_exclusions):
                raise RefusedError("an --exclude matches in no site, so nothing was written")
            kustomization = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
            text = packing.as_file(_KUSTOMIZATION, [kustomization | {"resources": listed}])
            folder.add(_KUSTOMIZATION, text)
        written = counted(len(self._sites.clusters) - len(failed), "site")
        parts = [f"bundled {written} in {self._flags.each_site}"]
        if folder.removed:
            parts.append(f"removed, as --clusters lacks their sites: {listing(folder.removed)}")
        if failed:
            parts.append(f"not written, for their errors: {listing(failed)}")
        return "; ".join(parts)

    def _for_the_hub(self, site: str, namespace: str, files: packing.Files) -> list[Json]:
        objects, status = [packing.hub_configmap(site, namespace, files)], self._settings.status_configmap
        if self._flags.feedback and status:
            objects.append(manifest_work(site, self._settings.configmap_namespace, status))
        return objects
