"""The output of `ztp-apply check`."""

import json
import sys

from ztp_apply.model import redact
from ztp_apply.payload.findings import Finding, Level


def as_line(finding: Finding) -> str:
    return redact.printable(f"{finding.place}: {finding.level}: {finding.message}")


def print_findings(findings: list[Finding], objects: int, as_json: bool) -> None:
    errors = sum(finding.level is Level.ERROR for finding in findings)
    counts = {
        "objects": objects,
        "errors": errors,
        "warnings": sum(f.level is Level.WARNING for f in findings),
    }
    if as_json:
        entries = [
            {"file": f.place.source, "line": f.place.line or None, "level": f.level, "message": f.message}
            for f in findings
        ]
        print(json.dumps({**counts, "findings": entries}, indent=2))
        return
    for finding in findings:
        print(as_line(finding))
    sys.stdout.flush()
    print(
        ", ".join(f"{n} {word.removesuffix('s') if n == 1 else word}" for word, n in counts.items()),
        file=sys.stderr,
    )
