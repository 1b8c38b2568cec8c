"""The command line of `ztp-apply plan`."""

import json
import sys

from ztp_apply.flags import Parser, complain
from ztp_apply.model import redact
from ztp_apply.payload.findings import RefusedError
from ztp_apply.tools.arguments import add_input, add_job, bundle_request
from ztp_apply.tools.formats.text import to_yaml
from ztp_apply.tools.output import Report
from ztp_apply.tools.plan import steps, views
from ztp_apply.tools.site import Site, Sites

_EXAMPLES = """examples:
  kustomize build --enable-alpha-plugins policies/ | ztp-apply plan --clusters clusters/ --site du-1 -
  ztp-apply plan bundles/du-1.yaml
  ztp-apply plan -o yaml my-site/ > plain/site.yaml && ztp-apply --dry-run --waves --manifest-dir plain"""


def main(arguments: list[str]) -> int:
    """Print the plan of one site, and return the exit code."""
    flags = _parser().parse(arguments)
    if flags is None:
        return 1
    if flags.site is not None and not flags.clusters:
        raise RefusedError("--site needs --clusters")
    wanted = bundle_request(flags, has_hub=not flags.no_hub, allows_secrets=True, allows_races=True)
    _show(_checked(Sites(wanted), flags.site), flags.output)
    return 0


def _parser() -> Parser:
    parser = Parser(
        prog="ztp-apply plan",
        description="Shows what a site will get: what goes to the installer, and then what the Job\n"
        "creates, merges, deletes and awaits, wave by wave. It takes what bundle takes, or a bundle.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--site", metavar="NAME", help="with --clusters: which one, if there are several")
    parser.add_argument(
        "-o", "--output", choices=("text", "json", "yaml"), default="text", help="yaml: the plain manifests"
    )
    add_input(parser)
    add_job(parser)
    parser.add_argument("--no-hub", action="store_true", help="as for bundle --directory: every wave ships")
    return parser


def _checked(sites: Sites, name: str | None) -> Site:
    """Return the site, after printing its findings. Raise RefusedError if one of them is an error."""
    report = Report()
    try:
        report.add(sites.findings)
        report.refuse_if_failed()
        site = sites.site(sites.choose_one(name))
        # The plan itself says what goes to the installer.
        report.add((each for each in site.findings if each not in site.split.routine_notes), site.cluster)
        report.add(sites.on_exclusions(has_seen_all=False))
        report.refuse_if_failed()
    finally:
        complain(*report.lines())
    return site


def _show(site: Site, output: str) -> None:
    if output == "yaml":
        manifests, hidden = views.plain_manifests(site.manifests, site.split.installer, site.settings.waves)
        sys.stdout.buffer.write(to_yaml(manifests).encode())
        complain(*(f"{title}: its secret values are masked" for title in hidden))
        return
    plan = steps.plan(site)
    if output == "json":
        print(json.dumps(plan | {"settings": site.variables}, indent=2))
    else:
        print(*map(redact.printable, views.as_text(plan)), sep="\n")
