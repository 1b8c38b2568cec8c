"""The command line of `ztp-apply fleet`."""

import json
import sys
import time
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress

from ztp_apply.flags import Parser, complain
from ztp_apply.kube.library import import_parts_on_demand
from ztp_apply.model import names
from ztp_apply.model.duration import parse_duration
from ztp_apply.model.objects import Json, counted
from ztp_apply.payload.findings import RefusedError
from ztp_apply.settings import Settings
from ztp_apply.tools.fleet.rules import views
from ztp_apply.tools.fleet.rules.diagnosis import Result
from ztp_apply.tools.fleet.rules.sites import SiteReport
from ztp_apply.tools.formats.manifest_work import SHIPPED_JOB, TALM_JOB, manifest_work

# This label puts a ManagedCluster on TALM's route.
_ACCELERATED_ZTP = "accelerated-ztp"
_EXAMPLES = """examples:
  ztp-apply fleet --kubeconfig hub.kubeconfig
  ztp-apply fleet --selector region=west --output json
  ztp-apply fleet --stuck-for 30m
  ztp-apply fleet --site du-1
  ztp-apply fleet --print-manifestwork | kubectl apply -f -"""


def main(arguments: list[str]) -> int:
    settings, flags, problems = _parser().read(arguments)
    if problems:
        return 1
    # The module `hub` imports `kubernetes`, which is slow unless this comes first. So it is imported late.
    import_parts_on_demand()
    if flags.print_manifestwork:
        _print_manifest_works(settings, flags)
        return 0
    from ztp_apply.tools.fleet import hub

    with hub.connect(settings) as client:
        sites = hub.read_sites(client, flags.selector, flags.site)
    if flags.site and not sites:
        raise RefusedError(f"the hub has no site {flags.site}{_matching(flags.selector, 'that matches')}")
    code = _show_all(sites, flags) if flags.stuck_for is None else _show_stuck(sites, flags)
    if not sites:
        complain(f"ztp-apply fleet: the hub has no sites{_matching(flags.selector, 'that match')}")
    return code


def _parser() -> Parser:
    parser = Parser(
        prog="ztp-apply fleet",
        description="Shows how the Job went on every site, from the hub alone.\n"
        "Exits 0 only if there are sites and every one succeeded.",
        epilog=_EXAMPLES,
    )
    add = parser.add_argument
    add("-l", "--selector", default="", metavar="LABELS", help="pick ManagedClusters by label")
    add("-o", "--output", choices=("text", "json"), default="text", help="(default: text)")
    add(
        "--site",
        type=_site_name,
        metavar="NAME",
        help="show all that the hub knows of this site, and the next step",
    )
    add(
        "--stuck-for",
        type=_duration,
        metavar="DURATION",
        help="show only sites that failed, or have been silent or unmoved for this long; "
        "exit 1 only if there are any",
    )
    add(
        "--print-manifestwork",
        action="store_true",
        help=f"print the ManifestWork that fleet reads, for each site with the label {_ACCELERATED_ZTP}; "
        "with --site, for that one, without asking the hub",
    )
    parser.add_settings("KUBECONFIG", "ZTP_CONTEXT", "CONFIGMAP_NAMESPACE", "ZTP_STATUS_CONFIGMAP")
    return parser


def _site_name(text: str) -> str:
    if not names.is_dns_label(text):
        rule = "up to 63 lower-case letters, digits and '-'"
        raise ArgumentTypeError(f"takes the name of a ManagedCluster ({rule}), not {text!r}")
    return text


def _duration(text: str) -> float:
    with suppress(ValueError):
        seconds = parse_duration(text)
        if seconds >= 0:
            return seconds
    raise ArgumentTypeError(f"takes a duration with a unit, such as 30m or 1h30m, not {text!r}")


def _show_all(sites: list[SiteReport], flags: Namespace) -> int:
    """Print every site, and return 0 only if there are sites and all have succeeded."""
    _print_sites(sites, flags)
    return 0 if sites and all(site.diagnosis.result is Result.SUCCEEDED for site in sites) else 1


def _show_stuck(sites: list[SiteReport], flags: Namespace) -> int:
    """Print the sites that need a person, and return 1 only if there are any."""
    now = time.time()
    stuck = [site for site in sites if site.is_stuck(flags.stuck_for, now)]
    _print_sites(stuck, flags)
    if sites and not stuck and flags.output == "text":
        print(f"none of {counted(len(sites), 'site')} has failed or is stuck")
    return 1 if stuck else 0


def _print_sites(sites: list[SiteReport], flags: Namespace) -> None:
    if flags.output == "json":
        _print_json(views.fleet_as_json(sites))
    elif sites and flags.site:
        print(*views.site_as_lines(sites[0], time.time()), sep="\n")
    elif sites:
        is_alert = flags.stuck_for is not None
        print(*views.fleet_as_lines(sites, time.time(), with_next_steps=is_alert), sep="\n")


def _print_manifest_works(settings: Settings, flags: Namespace) -> None:
    """Print the ManifestWorks of sites that have no bundle, as a List that `kubectl apply` takes."""
    if flags.stuck_for is not None:
        raise RefusedError("--print-manifestwork is not allowed with --stuck-for")
    if flags.site and flags.selector:
        raise RefusedError("--print-manifestwork takes --site or --selector, not both")
    if not settings.status_configmap:
        raise RefusedError("--print-manifestwork needs a ZTP_STATUS_CONFIGMAP that is not empty")
    sites = [flags.site] if flags.site else _sites_on_talms_route(settings, flags.selector)
    # With `accelerated-ztp: full` the Job is TALM's own, and with `partial` it is that of job.yaml.
    jobs = (TALM_JOB, SHIPPED_JOB)
    works = [
        manifest_work(site, settings.configmap_namespace, settings.status_configmap, jobs) for site in sites
    ]
    _print_json({"apiVersion": "v1", "kind": "List", "items": works})


def _sites_on_talms_route(settings: Settings, selector: str) -> list[str]:
    from ztp_apply.tools.fleet import hub

    labels = f"{_ACCELERATED_ZTP},{selector}" if selector else _ACCELERATED_ZTP
    with hub.connect(settings) as client:
        sites = [cluster.name for cluster in hub.read_clusters(client, labels)]
    if not sites:
        raise RefusedError(f"the hub has no sites that match {labels!r}; name one with --site")
    return sites


def _print_json(document: Json) -> None:
    sys.stdout.write(json.dumps(document, indent=2) + "\n")


def _matching(selector: str, words: str) -> str:
    return f" {words} {selector!r}" if selector else ""
