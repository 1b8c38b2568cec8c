"""The output of `ztp-apply check`."""

import io
import json
import logging
import sys
from contextlib import suppress

from ztp_apply.model import redact
from ztp_apply.payload.findings import Finding, Level

log = logging.getLogger(__name__)


def as_line(finding: Finding) -> str:
    return redact.printable(f"{finding.place}: {finding.level}: {finding.message} [{finding.code}]")


def print_findings(findings: list[Finding], objects: int, as_json: bool) -> bool:
    """False, with the cause logged, if they could not be written."""
    levels = [finding.level for finding in findings]
    counts = {
        "objects": objects,
        "errors": levels.count(Level.ERROR),
        "warnings": levels.count(Level.WARNING),
    }
    if as_json:
        return _write(json.dumps({**counts, "findings": list(map(_as_json, findings))}, indent=2) + "\n")
    is_written = not findings or _write("".join(f"{as_line(finding)}\n" for finding in findings))
    if sys.stderr is not None:
        with suppress(OSError):  # there is nowhere left to say so
            words = (f"{n} {word.removesuffix('s') if n == 1 else word}" for word, n in counts.items())
            print(", ".join(words), file=sys.stderr)
    return is_written


def _as_json(finding: Finding) -> dict[str, str | int | None]:
    file, line = finding.place
    return {
        "file": file,
        "line": line or None,
        "level": finding.level,
        "code": finding.code,
        "message": finding.message,
    }


def _write(text: str) -> bool:
    if sys.stdout is None:
        log.error("cannot write the findings: standard output is closed")
        return False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has seen enough
        return False
    except OSError as error:
        log.error("cannot write the findings to standard output: %s", error.strerror)
        return False
    return True
