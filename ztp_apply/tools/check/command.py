"""The command line of `ztp-apply check`."""

from argparse import ArgumentTypeError
from itertools import pairwise

from ztp_apply.flags import Parser
from ztp_apply.model.names import suggestion
from ztp_apply.payload.findings import Code, Level
from ztp_apply.payload.loader import LoadRules
from ztp_apply.settings import is_boolean
from ztp_apply.tools.check.check import check
from ztp_apply.tools.output import print_findings

_EPILOG = """\
examples:
  ztp-apply check my-site/
  ztp-apply check --strict --ignore ManualApproval --crds crds/ my-site/
  kubectl get policies -n my-site -o yaml | ztp-apply check -"""


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="ztp-apply check",
        description="Finds mistakes in a payload or in ACM Policies, offline. Exits 1 if there is an error.",
        epilog=_EPILOG,
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, a directory, or - for standard input"
    )
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="(default: text)")
    parser.add_argument("--strict", action="store_true", help="exit 1 for warnings too")
    parser.add_argument(
        "--ignore",
        action="extend",
        type=_codes,
        default=[],
        metavar="CODE",
        help="leave out the findings with this code; repeatable",
    )
    parser.add_argument(
        "--crds",
        action="append",
        default=[],
        metavar="PATH",
        help="validate custom resources against the CRDs there and in the payload; repeatable. "
        "Needs ztp-apply[schemas]. CEL rules and webhooks are not covered",
    )
    parser.add_settings(
        "CONFIGMAP_NAME", "ZTP_NAMESPACE", "ZTP_ON_EXISTING", "ZTP_WAIT", "ZTP_APPROVE_INSTALL_PLANS"
    )
    settings, flags, problems = parser.read(_with_switch_value(arguments))
    if problems:
        return 1
    rules = LoadRules(settings.default_options, settings.namespace or "")
    findings, payload = check(flags.paths, rules, settings.configmap_name, crds=flags.crds)
    ignored = {*flags.ignore, *([Code.MANUAL_APPROVAL] if settings.approve_install_plans else [])}
    findings = [finding for finding in findings if finding.code not in ignored]
    print_findings(findings, len(payload.manifests), as_json=flags.output == "json")
    failing = (Level.ERROR, Level.WARNING) if flags.strict else (Level.ERROR,)
    return 1 if any(finding.level in failing for finding in findings) else 0


def _with_switch_value(arguments: list[str]) -> list[str]:
    """The switch's value is optional, so argparse would take a path that follows for it."""
    return [
        f"{word}=true" if word == "--approve-install-plans" and not is_boolean(following) else word
        for word, following in pairwise([*arguments, ""])
    ]


def _codes(text: str) -> list[Code]:
    """One code, or several with commas between them."""
    words = [word.strip() for word in text.split(",")]
    for word in words:
        if word not in tuple(Code):
            raise ArgumentTypeError(f"there is no code {word!r}{suggestion(word, Code)}".removesuffix("?"))
    return list(map(Code, words))
