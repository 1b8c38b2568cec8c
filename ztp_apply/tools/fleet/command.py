"""The command line of `ztp-apply fleet`."""

import gc
import json
import sys
import time
from argparse import ArgumentTypeError
from contextlib import suppress

from ztp_apply.flags import Parser, complain
from ztp_apply.kube.library import import_parts_on_demand
from ztp_apply.loop import Loop
from ztp_apply.model.duration import parse_duration
from ztp_apply.model.objects import counted
from ztp_apply.settings import Settings
from ztp_apply.tools.fleet.rules import views
from ztp_apply.tools.fleet.rules.sites import Result, Site

_EXAMPLES = """examples:
  ztp-apply fleet --kubeconfig hub.kubeconfig
  ztp-apply fleet --selector region=west --output json
  ztp-apply fleet --stuck-for 30m"""


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="ztp-apply fleet",
        description="Shows how the Job went on every site, from the hub alone.\n"
        "Exits 0 only if there are sites and every one succeeded.",
        epilog=_EXAMPLES,
    )
    parser.add_argument(
        "-l", "--selector", default="", metavar="LABELS", help="pick ManagedClusters by label"
    )
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="(default: text)")
    parser.add_argument(
        "--stuck-for",
        type=_duration,
        metavar="DURATION",
        help="show only sites that failed, or have not moved for this long; exit 1 only if there are any",
    )
    parser.add_settings("KUBECONFIG", "ZTP_CONTEXT")
    settings, flags, problems = parser.read(arguments)
    if problems or (sites := _read(settings, flags.selector)) is None:
        return 1
    now, is_alert = time.time(), flags.stuck_for is not None
    shown = [site for site in sites if not is_alert or site.is_stuck(flags.stuck_for, now)]
    if flags.output == "json":
        json.dump(views.as_json(shown), sys.stdout, indent=2)
        print()
    elif shown:
        print(*views.as_lines(shown, now), sep="\n")
    elif sites:
        print(f"none of {counted(len(sites), 'site')} has failed or is stuck")
    if not sites:
        picked = f" that match {flags.selector!r}" if flags.selector else ""
        complain(f"ztp-apply fleet: the hub has no sites{picked}")
    if is_alert:
        return 1 if shown else 0
    return 0 if sites and all(site.report.result is Result.SUCCEEDED for site in sites) else 1


def _duration(text: str) -> float:
    with suppress(ValueError):
        if (seconds := parse_duration(text)) >= 0:
            return seconds
    raise ArgumentTypeError(f"takes a duration with a unit, such as 30m or 1h30m, not {text!r}")


def _read(settings: Settings, selector: str) -> list[Site] | None:
    gc.disable()  # the libraries and the pages make many objects, and no cycles to speak of
    import_parts_on_demand()  # which must come before these
    from ztp_apply.kube.cluster import Cluster
    from ztp_apply.kube.credentials import CredentialsError
    from ztp_apply.tools.fleet.hub import HubError, read_sites

    try:
        hub = Cluster(settings, Loop(time.monotonic))
        return read_sites(hub.client.without_writes(), selector)
    except CredentialsError as error:
        complain(f"ztp-apply fleet: error: {error}")
    except HubError as error:
        complain(f"ztp-apply fleet: error: {hub.server}: {error}")
    finally:
        gc.enable()
    return None
