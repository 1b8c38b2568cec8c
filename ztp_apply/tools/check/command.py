"""The command line of `ztp-apply check`."""

from ztp_apply.flags import Parser
from ztp_apply.payload.findings import Level
from ztp_apply.payload.loader import LoadRules
from ztp_apply.tools.check.check import check
from ztp_apply.tools.check.output import print_findings


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="ztp-apply check",
        description="Finds mistakes in a payload, offline. Exits 1 if there is an error.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, a directory, or - for standard input"
    )
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="(default: text)")
    parser.add_argument("--strict", action="store_true", help="exit 1 for warnings too")
    parser.add_settings("CONFIGMAP_NAME", "ZTP_NAMESPACE")
    settings, flags, problems = parser.read(arguments)
    if problems:
        return 1
    rules = LoadRules(settings.default_options, settings.namespace or "")
    findings, payload = check(flags.paths, rules, settings.configmap_name)
    print_findings(findings, len(payload.manifests), as_json=flags.output == "json")
    return int(
        any(
            finding.level is Level.ERROR or (flags.strict and finding.level is Level.WARNING)
            for finding in findings
        )
    )
