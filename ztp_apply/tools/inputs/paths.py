"""From a path on the command line to sources that know their place in the user's files."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from ztp_apply.payload.findings import Place
from ztp_apply.payload.sources import Source, SourceReader

STDIN = "<stdin>"


def read_path(reader: SourceReader, path: str) -> list[Source]:
    if path == "-":
        if sys.stdin is None:
            return [Source(STDIN, problem="cannot be read: standard input is closed")]
        return [reader.stream(STDIN, sys.stdin.buffer)]
    if path and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises if a parent is unreadable)
        return [replace(s, origin=Place(str(Path(path, s.name)))) for s in reader.directory(Path(path))]
    return [replace(reader.file(Path(path).name, Path(path)), origin=Place(path), is_named=True)]
