"""The command line of `ztp-apply bundle`."""

import sys
from argparse import Namespace
from pathlib import Path

from ztp_apply.flags import Parser, complain
from ztp_apply.model import names
from ztp_apply.tools.bundle import directory
from ztp_apply.tools.bundle.bundle import Bundler, Request
from ztp_apply.tools.bundle.rules.packing import hub_configmap
from ztp_apply.tools.bundle.rules.refusal import BundleRefusedError
from ztp_apply.tools.bundle.rules.text import to_yaml
from ztp_apply.tools.fleet.rules.feedback import manifest_work
from ztp_apply.tools.output import as_line

_EXAMPLES = """examples:
  ztp-apply bundle --image "$IMAGE" --directory install/openshift my-site/
  kubectl get policies -n du-1 -o yaml | ztp-apply bundle --image "$IMAGE" --site du-1 --feedback -"""


def main(arguments: list[str]) -> int:
    parser = _parser()
    if (flags := parser.parse(arguments)) is None:
        return 1
    try:
        _bundle(flags)
    except BundleRefusedError as refusal:
        complain(*(f"{parser.prog}: error: {problem}" for problem in refusal.args))
        return 1
    return 0


def _parser() -> Parser:
    parser = Parser(
        prog="ztp-apply bundle",
        description="Turns a site's manifests or ACM Policies into the files that its installer takes:\n"
        "the payload, the Job and its RBAC. It runs check first, and on an error writes nothing.",
        epilog=_EXAMPLES,
    )
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a file, a directory, or - for standard input")
    add("--image", required=True, help="the ztp-apply image as the site pulls it, best by digest")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--directory", metavar="DIR", help="write the files into this folder")
    target.add_argument("--site", metavar="NAME", help="print them as the hub ConfigMap NAME-ztp-apply")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of the Job; repeatable")
    add("--exclude", action="append", default=[], metavar="KIND/NAME", help="leave it out; repeatable")
    add("--image-based", action="store_true", help="keep node configuration in the payload")
    add("--feedback", action="store_true", help="with --site: also print the ManifestWork that fleet reads")
    return parser


def _bundle(flags: Namespace) -> None:
    for_hub = flags.site is not None
    if for_hub and not names.is_dns_label(flags.site):
        rule = "up to 63 lower-case letters, digits and '-'"
        raise BundleRefusedError(
            f"--site takes the cluster's namespace on the hub ({rule}), not {flags.site!r}"
        )
    if "" in (flags.directory, *flags.paths):  # as from an unset variable; it would mean this folder
        raise BundleRefusedError("a path is empty")
    if not for_hub:
        directory.refuse_to_read_own_output(Path(flags.directory), flags.paths)
    bundler = Bundler(Request(flags.paths, flags.image, flags.set, flags.exclude, flags.image_based, for_hub))
    namespace, status = bundler.settings.configmap_namespace, bundler.settings.status_configmap
    if flags.feedback and not (for_hub and status):
        raise BundleRefusedError("--feedback needs --site, and a ZTP_STATUS_CONFIGMAP that is not empty")
    try:
        files = bundler.files()
    finally:
        complain(*map(as_line, bundler.findings))
    if for_hub:
        feedback = [manifest_work(flags.site, namespace, status)] if flags.feedback and status else []
        sys.stdout.buffer.write(to_yaml([hub_configmap(flags.site, files), *feedback]).encode())
        sys.stdout.flush()
    else:
        directory.write(Path(flags.directory), files, bundler.is_secret)
    target = f"ConfigMap {flags.site}/{flags.site}-ztp-apply" if for_hub else flags.directory
    objects = "1 object" if bundler.objects == 1 else f"{bundler.objects} objects"
    complain(f"bundled {objects} as {len(files)} files in {target}")
