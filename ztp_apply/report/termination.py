"""The container's termination message, which `kubectl describe pod` shows when the log is gone."""

import os
from contextlib import suppress

from ztp_apply.model import redact

_LIMIT = 4096  # the kubelet keeps only the last 4 KiB, and the verdict comes first
_LONGEST_LINE = 600


def write_termination_message(path: str, lines: list[str]) -> None:
    """Under /dev only if the file exists, as it does in a pod. A failure to write is ignored."""
    kept = b""
    for count, line in enumerate(lines):
        encoded = redact.shorten(redact.printable(line), _LONGEST_LINE).encode() + b"\n"
        if len(kept) + len(encoded) > _LIMIT - 64:
            kept += f"... and {len(lines) - count} more\n".encode()
            break
        kept += encoded
    create = 0 if path.startswith("/dev/") else os.O_CREAT
    with (
        suppress(OSError),
        os.fdopen(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK | create, 0o644), "wb") as file,
    ):
        file.write(kept)
