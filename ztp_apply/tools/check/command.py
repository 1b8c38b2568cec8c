"""The command line of `ztp-apply check`."""

import json
import os
import sys
from argparse import Namespace
from itertools import pairwise

from ztp_apply.flags import Parser, complain
from ztp_apply.model.objects import counted
from ztp_apply.payload.findings import Level, RefusedError, errors_in
from ztp_apply.settings import VARIABLES, is_boolean
from ztp_apply.tools.arguments import add_input, add_strictness, request
from ztp_apply.tools.output import Report, with_progress
from ztp_apply.tools.site import Sites

_SETTINGS = (
    "CONFIGMAP_NAME",
    "ZTP_NAMESPACE",
    "ZTP_ON_EXISTING",
    "ZTP_WAIT",
    "ZTP_VALIDATE",
    "ZTP_APPROVE_INSTALL_PLANS",
)
_EPILOG = """\
examples:
  ztp-apply check my-site/
  ztp-apply check --strict --ignore ManualApproval --crds crds/ my-site/
  kustomize build --enable-alpha-plugins policies/ | ztp-apply check --clusters clusters/ -"""


def main(arguments: list[str]) -> int:
    """Print the findings on the input, and return the exit code."""
    parser = Parser(
        prog="ztp-apply check",
        description="Finds mistakes in a payload or in ACM Policies, offline. Exits 1 if there is an error.",
        epilog=_EPILOG,
    )
    add_input(parser)
    parser.add_argument("--site", metavar="NAME", help="with --clusters: check only this one")
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="(default: text)")
    add_strictness(parser, strict="exit 1 for warnings too", ignore="leave out the findings with this code")
    parser.add_settings(*_SETTINGS)
    _, flags, problems = parser.read(_with_switch_value(arguments))
    if problems:
        return 1
    report, objects = _check(flags)
    shown = [shared for shared in report if shared.finding.code not in flags.ignore]
    levels = [shared.finding.level for shared in shown]
    counts = {"object": objects, "error": levels.count(Level.ERROR), "warning": levels.count(Level.WARNING)}
    if flags.output == "json":
        totals = {f"{noun}s": count for noun, count in counts.items()}
        print(json.dumps({**totals, "findings": [shared.as_json() for shared in shown]}, indent=2))
    else:
        sys.stdout.writelines(f"{shared.as_line()}\n" for shared in shown)
        sys.stdout.flush()
        complain(", ".join(counted(count, noun) for noun, count in counts.items()))
    return 1 if counts["error"] or (flags.strict and counts["warning"]) else 0


def _check(flags: Namespace) -> tuple[Report, int]:
    """Return the findings and the number of objects. Each of --clusters is checked as `bundle` takes it."""
    if flags.site is not None and not flags.clusters:
        raise RefusedError("--site needs --clusters")
    given = {variable.name: getattr(flags, variable.field, None) for variable in VARIABLES}
    chosen = {name: given[name] for name in _SETTINGS if given[name] is not None}
    defaults = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    sites = Sites(request(flags, defaults=defaults, chosen=chosen, is_for_bundle=bool(flags.clusters)))
    report = Report()
    objects = 0
    if not (flags.clusters and errors_in(sites.findings)):
        with with_progress(sites.choose(flags.site)) as clusters:
            for cluster in clusters:
                site = sites.site(cluster)
                report.add(site.findings, cluster)
                objects += len(site.manifests)
        report.add(sites.on_exclusions(has_seen_all=flags.site is None))
    report.add(sites.findings)
    return report, objects


def _with_switch_value(arguments: list[str]) -> list[str]:
    """Return the arguments with the value of --approve-install-plans written out.

    The value is optional, so argparse would take a path that follows the switch for it.
    """
    return [
        f"{word}=true" if word == "--approve-install-plans" and not is_boolean(following) else word
        for word, following in pairwise([*arguments, ""])
    ]
