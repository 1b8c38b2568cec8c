"""The log on standard error, as text or JSON, and the container's termination message."""

import json
import logging
import os
import select
import sys
import time
from contextlib import suppress
from functools import lru_cache

from ztp_apply.model import redact
from ztp_apply.settings import LogFormat, LogLevel

_COLOURS = {"DEBUG": 2, "WARNING": 33, "ERROR": 31}
_GREEN = 32
_ERASE_LINE = "\r\x1b[K"
_PATIENCE = 1  # The log waits this many seconds for a reader that has stopped reading.
_LONGEST_BACKLOG = 2**20
_MOST_HELD = 100

_LIMIT = 4096  # The kubelet keeps only the last 4 KiB, and the verdict comes first.
_LONGEST_LINE = 600


def timestamp(seconds: float, milliseconds: bool = False) -> str:
    fraction = f".{int(seconds % 1 * 1000):03d}" if milliseconds else ""
    return f"{_date_and_time(int(seconds))}{fraction}Z"


@lru_cache(maxsize=64)  # The rows of a status share a few seconds.
def _date_and_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.as_json = self.is_terminal = self.in_colour = False
        self._live_line = ""
        self._held: list[str] = []  # Lines that can wait are written together, in one system call.
        self._backlog = bytearray()

    def emit(self, record: logging.LogRecord) -> None:
        when = timestamp(record.created, milliseconds=True)
        message = record.getMessage()
        fields = getattr(record, "fields", {})
        if self.as_json:
            line = json.dumps({"time": when, "level": record.levelname.lower(), "message": message, **fields})
        else:
            line = f"{when} {record.levelname:<7} {redact.printable(message)}"
            colour = _GREEN if getattr(record, "is_good_news", False) else _COLOURS.get(record.levelname)
            line = f"\x1b[{colour}m{line}\x1b[0m" if self.in_colour and colour else line
        self._held.append(line)
        if not getattr(record, "can_wait", False) or len(self._held) >= _MOST_HELD:
            self.release_lines()

    def release_lines(self) -> None:
        if self._held:
            lines = "\n".join(self._held)
            self._held.clear()
            self._write(f"{_ERASE_LINE if self._live_line else ''}{lines}\n{self._live_line}")

    def show_live(self, text: str) -> None:
        with suppress(OSError):
            text = redact.printable(text)[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]
        if text != self._live_line:
            self._live_line = text
            self._write(_ERASE_LINE + text)

    def flush(self) -> None:
        self.release_lines()
        self._send(_PATIENCE)

    def _write(self, text: str) -> None:
        """Write without letting a stalled reader stall the run: text waits for it, up to a limit."""
        patience = 0 if self._backlog else _PATIENCE
        if len(self._backlog) < _LONGEST_BACKLOG:
            self._backlog += text.encode(errors="backslashreplace")
        self._send(patience)

    def _send(self, patience: float) -> None:
        try:
            while self._backlog and select.select([], [sys.stderr], [], patience)[1]:
                del self._backlog[: os.write(sys.stderr.fileno(), self._backlog[: select.PIPE_BUF])]
        except (OSError, ValueError, TypeError):  # A closed log must not change the result.
            self._backlog.clear()


_handler = _Handler()


def configure(log_format: LogFormat, level: LogLevel) -> None:
    _handler.as_json = log_format is LogFormat.JSON
    is_capable = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    _handler.is_terminal = is_capable and not _handler.as_json
    _handler.in_colour = _handler.is_terminal and not os.environ.get("NO_COLOR")
    # The libraries' own records and warnings can quote headers and bodies.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)
    logger = logging.getLogger("ztp_apply")
    logger.addHandler(_handler)
    logger.setLevel(level.upper())


def release_lines() -> None:
    """Write the lines that were logged with `can_wait`."""
    _handler.acquire()
    try:
        _handler.release_lines()
    finally:
        _handler.release()


def has_live_line() -> bool:
    return _handler.is_terminal


def show_live_line(text: str) -> None:
    """Show a line under the log until it is replaced. Empty text removes it."""
    _handler.show_live(text)


def write_termination_message(path: str, lines: list[str]) -> None:
    """Write as many lines as fit, ignoring a failure. Under /dev the file must exist, as it does in a pod."""
    kept = b""
    for count, line in enumerate(lines):
        encoded = redact.shorten(redact.printable(line), _LONGEST_LINE).encode() + b"\n"
        if len(kept) + len(encoded) > _LIMIT - 64:
            kept += f"... and {len(lines) - count} more\n".encode()
            break
        kept += encoded
    flags = os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK | (0 if path.startswith("/dev/") else os.O_CREAT)
    with suppress(OSError), os.fdopen(os.open(path, flags, 0o644), "wb") as file:
        file.write(kept)
