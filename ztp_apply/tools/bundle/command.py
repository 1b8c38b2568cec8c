"""The command line of `ztp-apply bundle`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ztp_apply.flags import Parser, complain
from ztp_apply.model import names, redact
from ztp_apply.model.objects import counted
from ztp_apply.payload.findings import RefusedError, errors_in
from ztp_apply.tools.arguments import add_input, add_job, add_strictness, bundle_request
from ztp_apply.tools.bundle import contents, directory
from ztp_apply.tools.bundle.bundle import Bundler
from ztp_apply.tools.bundle.changes import BundleChange, Changes
from ztp_apply.tools.bundle.directory import Layout
from ztp_apply.tools.bundle.repository import Repository, Selection
from ztp_apply.tools.formats import frame, packing
from ztp_apply.tools.formats.text import to_yaml
from ztp_apply.tools.output import Report
from ztp_apply.tools.site import Site, Sites

_EXAMPLES = """examples:
  kustomize build --enable-alpha-plugins policies/ |
    ztp-apply bundle --image "$IMAGE" --clusters clusters/ --each-site bundles/ -
  ztp-apply bundle --image "$IMAGE" --clusters clusters/ --each-site bundles/ --check --strict policies/
  ztp-apply bundle --image "$IMAGE" --directory install/openshift my-site/"""


def main(arguments: list[str]) -> int:
    """Write or print the bundles, say what has changed, and return the exit code."""
    flags = _parser().parse(arguments)
    if flags is None:
        return 1
    _refuse_bad_targets(flags)
    _refuse_flags_without_effect(flags)
    run = _Run(flags)
    try:
        summary = run.bundle()
    finally:
        complain(*run.report.lines())
    sys.stdout.writelines(f"{redact.printable(line)}\n" for line in run.changes.lines())
    sys.stdout.flush()
    complain(summary)
    is_out_of_date = flags.check and run.changes
    return 1 if run.report.has_failed or is_out_of_date else 0


def _parser() -> Parser:
    parser = Parser(
        prog="ztp-apply bundle",
        description="Turns a site's manifests or ACM Policies into the files that its installer takes:\n"
        "the payload, the Job and its RBAC. It checks first, and writes nothing for a site with an error.",
        epilog=_EXAMPLES,
    )
    add = parser.add_argument
    add("--image", required=True, help="the ztp-apply image as the site pulls it, best by digest")
    add(
        "--each-site",
        metavar="DIR",
        help="with --clusters: write into this folder the hub ConfigMap of each site that names it",
    )
    add(
        "--site",
        action="append",
        default=[],
        metavar="NAME",
        help="print the hub ConfigMap NAME-ztp-apply; with --each-site, redo only this site (repeatable)",
    )
    add("--directory", metavar="DIR", help="write one site's files into this folder")
    add("--new-only", action="store_true", help="with --each-site: leave every bundle that exists")
    add("--prune", action="store_true", help="with --each-site: remove the bundles of absent sites")
    add("--check", action="store_true", help="write nothing, and exit 1 if the folder would change")
    add("--feedback", action="store_true", help="add to a hub ConfigMap the ManifestWork that fleet reads")
    add(
        "--allow-secrets",
        action="store_true",
        help="let a hub ConfigMap show a Secret's values, to anyone who can read it or Git",
    )
    add(
        "--allow-races",
        action="store_true",
        help="write a bundle although it may help an earlier Policy to win over a later one",
    )
    add_input(parser)
    add_job(parser)
    add_strictness(
        parser,
        strict="take warnings for errors",
        ignore="leave out the warnings and notes with this code",
    )
    return parser


def _refuse_bad_targets(flags: Namespace) -> None:
    if flags.each_site is None and flags.directory is None and not flags.site:
        raise RefusedError("one of --each-site, --site and --directory is required")
    if flags.each_site is not None and flags.directory is not None:
        raise RefusedError("--each-site is not allowed with --directory")
    if flags.site and flags.directory is not None and not flags.clusters:
        raise RefusedError("--site is not allowed with --directory, unless it picks one of --clusters")
    if flags.each_site is not None and not flags.clusters:
        raise RefusedError("--each-site needs --clusters")
    if flags.each_site is None and len(flags.site) > 1:
        raise RefusedError("--site can be repeated only with --each-site")
    for site in flags.site:
        if not names.is_dns_label(site):
            rule = "up to 63 lower-case letters, digits and '-'"
            raise RefusedError(f"--site takes the cluster's namespace on the hub ({rule}), not {site!r}")
    for layout, folder in ((Layout.EACH_SITE, flags.each_site), (Layout.DIRECTORY, flags.directory)):
        if folder is not None:
            directory.refuse_to_read_own_output(layout, folder, flags.paths)


def _refuse_flags_without_effect(flags: Namespace) -> None:
    for flag, is_given in (("--new-only", flags.new_only), ("--prune", flags.prune)):
        if is_given and flags.each_site is None:
            raise RefusedError(f"{flag} needs --each-site")
    if flags.prune and flags.site:
        raise RefusedError("--prune is not allowed with --site, which leaves every other site as it is")
    if flags.check and flags.each_site is None and flags.directory is None:
        raise RefusedError("--check needs a folder to compare with: give --each-site or --directory")


class _Run:
    """One call of the command. `report` and `changes` have what it is to print."""

    def __init__(self, flags: Namespace) -> None:
        self._flags = flags
        self._site_name = flags.site[0] if flags.site else None
        for_hub = flags.directory is None
        request = bundle_request(
            flags,
            has_hub=for_hub,
            allows_secrets=flags.allow_secrets or not for_hub,
            allows_races=flags.allow_races,
        )
        settings = frame.settings_of({**request.defaults, **request.chosen})
        if flags.feedback and not (for_hub and settings.status_configmap):
            raise RefusedError(
                "--feedback needs --site or --each-site, and a ZTP_STATUS_CONFIGMAP that is not empty"
            )
        self._sites = Sites(request)
        self._sites.refuse_own_output()
        self._bundler = Bundler(self._sites, flags.image, for_hub, has_feedback=flags.feedback)
        self.report = Report(flags.strict, flags.ignore)
        self.changes = Changes()

    def bundle(self) -> str:
        """Write or print what the flags ask for, and return the summary."""
        self.report.add_and_refuse(self._bundler.findings)
        if errors_in(self._sites.findings):  # Its warnings are final only once the sites have been read.
            self.report.add_and_refuse(self._sites.findings)
        if self._flags.each_site is not None:
            return self._write_each_site()
        if self._flags.directory is not None:
            return self._write_directory()
        return self._print_configmap()

    def _write_each_site(self) -> str:
        flags = self._flags
        with directory.opened(Path(flags.each_site), Layout.EACH_SITE, flags.check) as folder:
            repository = Repository(folder, self._sites, self._bundler, self.report, self.changes)
            tally = repository.update(Selection(flags.site, flags.new_only, flags.prune))
        return tally.summary(flags.each_site, flags.check)

    def _write_directory(self) -> str:
        flags = self._flags
        site = self._checked_site()
        files = self._bundler.files(site)
        self.report.add_and_refuse(site.findings, site.cluster)
        with directory.opened(Path(flags.directory), Layout.DIRECTORY, flags.check) as folder:
            old_files = {name: folder.read(name) or "" for name in sorted(folder.own_names)}
            for name, text in files.items():
                if text != old_files.get(name):
                    folder.stage(name, text, is_secret=bool(site.secrets) and name == packing.PAYLOAD_FILE)
            folder.commit(to_remove=old_files.keys() - files.keys())
        if flags.check and not old_files:
            self.changes.add(BundleChange("add", "the bundle"))
        elif old_files and files != old_files:
            self.changes.compare(_shipped_in(old_files), _shipped_in(files))
        if flags.check:
            return f"{'the bundle' if self.changes else 'nothing'} would change in {flags.directory}"
        return _summary(site, f"{len(files)} files in {flags.directory}")

    def _print_configmap(self) -> str:
        (name,) = self._flags.site
        site = self._checked_site()
        objects = self._bundler.hub_objects(site, name)
        self.report.add_and_refuse(site.findings, site.cluster)
        text = packing.as_file(f"{name}.yaml", objects) if site.cluster else to_yaml(objects)
        sys.stdout.buffer.write(text.encode())
        configmap = objects[0]
        where = f"ConfigMap {configmap['metadata']['namespace']}/{configmap['metadata']['name']}"
        return _summary(site, f"{len(configmap['data'])} files in {where}")

    def _checked_site(self) -> Site:
        """Return the one site that the flags name, or raise RefusedError for its findings."""
        site = self._sites.site(self._sites.choose_one(self._site_name))
        self.report.add(self._sites.findings)
        self.report.add(site.findings, site.cluster)
        self.report.add(self._sites.on_exclusions(has_seen_all=False))
        self.report.refuse_if_failed()
        return site


def _shipped_in(files: packing.Files) -> Iterator[contents.Shipped]:
    for name, text in files.items():
        yield from contents.in_installer_file(name, text)


def _summary(site: Site, where: str) -> str:
    return f"bundled {counted(len(site.manifests), 'object')} as {where}"
