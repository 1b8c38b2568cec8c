"""The output of `ztp-apply check`."""

import json
import sys

from ztp_apply.model import redact
from ztp_apply.payload.findings import Finding, Level


def print_findings(findings: list[Finding], objects: int, as_json: bool) -> None:
    errors = sum(finding.level is Level.ERROR for finding in findings)
    counts = {"objects": objects, "errors": errors, "warnings": len(findings) - errors}
    if as_json:
        entries = [
            {"file": f.place.source, "line": f.place.line or None, "level": f.level, "message": f.message}
            for f in findings
        ]
        print(json.dumps({**counts, "findings": entries}, indent=2))
        return
    for finding in findings:
        print(redact.printable(f"{finding.place}: {finding.level}: {finding.message}"))
    sys.stdout.flush()
    print(
        ", ".join(f"{n} {word.removesuffix('s') if n == 1 else word}" for word, n in counts.items()),
        file=sys.stderr,
    )
