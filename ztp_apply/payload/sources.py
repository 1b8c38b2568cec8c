"""The raw texts of a payload: the keys of a ConfigMap or the files of a directory tree."""

import base64
import gzip
import io
import os
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from ztp_apply.model.objects import Json, mapping_at
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Place

_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True, slots=True)
class Source:
    name: str  # the key, or the path below the directory; its numeric prefix can be the wave
    data: bytes = b""
    problem: str = ""
    # `check` points into the user's own file: `origin.line` is the line above this text's first.
    origin: Place | None = None
    lines_match_origin: bool = True
    is_key: bool = False  # of a payload ConfigMap, which the Job reads as it stands

    def place(self, line: int = 0) -> Place:
        if self.origin is None:
            return Place(self.name, line)
        return Place(self.origin.source, self.origin.line + (line if self.lines_match_origin else 0))


class SourceReader:
    """Reads sources until together they pass a limit, which raises PayloadRefusedError."""

    def __init__(self) -> None:
        self._allowance, self._objects = limits.TOTAL_BYTES, 0

    def configmap(self, configmap: Json) -> list[Source]:
        sources = []
        for section in ("data", "binaryData"):
            for key, value in mapping_at(configmap, section).items():
                if not isinstance(value, str | None):
                    sources.append(Source(key, problem=f"the value of {key!r} must be text; start it with |"))
                    continue
                try:
                    data = (value or "").encode()
                    data = base64.b64decode(data) if section == "binaryData" else data
                except ValueError:
                    sources.append(Source(key, problem=f"the value of {key!r} in binaryData is not base64"))
                else:
                    sources.append(self.stream(key, io.BytesIO(data)))
        return sorted((replace(source, is_key=True) for source in sources), key=lambda source: source.name)

    def directory(self, root: Path) -> list[Source]:
        try:
            return list(self._walk(root, "", frozenset()))
        except OSError as error:
            raise limits.PayloadRefusedError(f"{root}: cannot read the directory: {error.strerror}") from None

    def file(self, name: str, path: Path) -> Source:
        try:
            with path.open("rb") as stream:
                return self.stream(name, stream)
        except OSError as error:
            return Source(name, problem=f"cannot be read: {error.strerror}")

    def stream(self, name: str, stream: IO[bytes]) -> Source:
        source = Source(name, self._within_allowance(name, stream))
        if source.data.startswith(_GZIP_MAGIC):
            try:
                with gzip.GzipFile(fileobj=io.BytesIO(source.data)) as unzipped:
                    source = replace(source, data=self._within_allowance(f"{name}, unzipped,", unzipped))
            except (OSError, EOFError, zlib.error):
                return Source(name, problem="the gzip data is damaged or cut short")
        self._allowance -= len(source.data)
        self._objects += source.data.count(b"\nkind:")  # a lower bound, but known without parsing
        if self._objects > limits.OBJECTS:
            raise limits.PayloadRefusedError(limits.TOO_MANY)
        return source

    def _within_allowance(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        blocks, size = [], 0
        while block := stream.read(64 * 1024):
            blocks.append(block)
            if (size := size + len(block)) > self._allowance:
                most = limits.TOTAL_BYTES // limits.MIB
                raise limits.PayloadRefusedError(f"{name} takes the payload past its limit of {most} MiB")
        return b"".join(blocks)

    def _walk(self, folder: Path, prefix: str, ancestors: frozenset[str]) -> Iterator[Source]:
        real = os.path.realpath(folder)
        if real in ancestors:  # a link back up the tree
            return
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            # A mounted volume keeps its files in ..data and ..<timestamp>, and links to them.
            if path.name.startswith("..") or path.name.lower() in _KUSTOMIZATIONS:
                continue
            name = prefix + os.fsencode(path.name).decode(errors="replace")
            try:
                if path.is_dir():
                    yield from self._walk(path, f"{name}/", ancestors | {real})
                elif name.lower().endswith(_SUFFIXES) and stat.S_ISREG(path.stat().st_mode):
                    yield self.file(name, path)
            except OSError as error:
                yield Source(name, problem=f"cannot be read: {error.strerror}")
