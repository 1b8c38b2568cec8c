"""The output of `ztp-apply check`."""

import json
import sys

from ztp_apply.model import redact
from ztp_apply.payload.findings import Finding, Level


def as_line(finding: Finding) -> str:
    return redact.printable(f"{finding.place}: {finding.level}: {finding.message} [{finding.code}]")


def print_findings(findings: list[Finding], objects: int, as_json: bool) -> None:
    levels = [finding.level for finding in findings]
    counts = {
        "objects": objects,
        "errors": levels.count(Level.ERROR),
        "warnings": levels.count(Level.WARNING),
    }
    if as_json:
        print(json.dumps({**counts, "findings": list(map(_as_json, findings))}, indent=2))
        return
    for finding in findings:
        print(as_line(finding))
    sys.stdout.flush()
    words = (f"{n} {word.removesuffix('s') if n == 1 else word}" for word, n in counts.items())
    print(", ".join(words), file=sys.stderr)


def _as_json(finding: Finding) -> dict[str, str | int | None]:
    file, line = finding.place
    return {
        "file": file,
        "line": line or None,
        "level": finding.level,
        "code": finding.code,
        "message": finding.message,
    }
