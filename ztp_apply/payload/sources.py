"""Reads the raw texts of a payload: the keys of a ConfigMap, or the files of a directory tree."""

import base64
import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from ztp_apply.model.objects import Json, mapping_at
from ztp_apply.payload import limits
from ztp_apply.payload.findings import Place

_IS_MANIFEST = re.compile(r"\.(ya?ml|json)(\.gz)?$", re.IGNORECASE)
_IS_PROSE = re.compile(r"\.(md|adoc|rst)$", re.IGNORECASE)
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "kustomization")
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True, slots=True)
class Source:
    """One key or file, unzipped but not parsed."""

    name: str  # This is the key, or the path below the directory. Its numeric prefix can be the wave.
    data: bytes = b""
    problem: str = ""  # This says why it cannot be read.
    # `check` points into the user's own file: `origin.line` is the line above this text's first.
    origin: Place | None = None
    lines_match_origin: bool = True
    is_key: bool = False  # It is a key of a payload ConfigMap, which the Job reads as it stands.
    is_named: bool = False  # It was named by itself on a command line.
    skipped: str = ""  # This says why it is not read, though it looks like a manifest.

    @property
    def is_hidden(self) -> bool:
        return not self.is_named and (self.name.startswith(".") or "/." in self.name)

    @property
    def is_kustomization(self) -> bool:
        return self.name.rpartition("/")[2].lower() in _KUSTOMIZATIONS

    def place(self, line: int = 0) -> Place:
        """Return the place of a line of this text, in the user's own file if it came from one."""
        if self.origin is None:
            return Place(self.name, line)
        return Place(self.origin.source, self.origin.line + (line if self.lines_match_origin else 0))


class SourceReader:
    """Reads sources until together they pass a limit, which raises PayloadRefusedError."""

    def __init__(self, bounds: limits.InputLimits = limits.PAYLOAD) -> None:
        self._bounds = bounds
        self._bytes_left = bounds.total_bytes
        self._objects_left = bounds.objects

    def configmap(self, configmap: Json) -> list[Source]:
        """Return a source for each key of data and binaryData, sorted by name."""
        sources = [self.key(key, value) for key, value in mapping_at(configmap, "data").items()]
        binary = mapping_at(configmap, "binaryData")
        sources += [self.key(key, value, is_base64=True) for key, value in binary.items()]
        return sorted(sources, key=lambda source: source.name)

    def key(self, key: str, value: object, is_base64: bool = False) -> Source:
        if not isinstance(value, str | None):
            return Source(key, problem=f"the value of {key!r} must be text; start it with |", is_key=True)
        data = (value or "").encode(errors="replace")
        if is_base64:
            try:
                data = base64.b64decode(data.replace(b"\n", b"").replace(b"\r", b""), validate=True)
            except ValueError:
                return Source(key, problem=f"the value of {key!r} is not base64", is_key=True)
        return self._unzip_and_count(Source(key, data, is_key=True))

    def directory(self, root: Path) -> list[Source]:
        """Return a source for each manifest file below the directory, sorted by name within each folder."""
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
        return self._unzip_and_count(Source(name, self._read_within_limit(name, stream)))

    def _unzip_and_count(self, source: Source) -> Source:
        """Unzip the source if it is gzipped, and charge it against the payload's limits."""
        if source.data.startswith(_GZIP_MAGIC):
            try:
                with gzip.GzipFile(fileobj=io.BytesIO(source.data)) as unzipped:
                    data = self._read_within_limit(f"{source.name}, unzipped,", unzipped)
                    source = replace(source, data=data)
            except (OSError, EOFError, zlib.error):
                return replace(source, data=b"", problem="the gzip data is damaged or cut short")
        self._bytes_left -= len(source.data)
        self._objects_left -= source.data.count(b"\nkind:")  # This lower bound needs no parsing.
        if self._objects_left < 0:
            raise limits.PayloadRefusedError(self._bounds.too_many)
        if self._bytes_left < 0:
            raise self._too_much(source.name)
        return source

    def _read_within_limit(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        """Read the whole stream, but stop at the limit, as it may be endless or a gzip bomb."""
        data = io.BytesIO()
        while block := stream.read(64 * 1024):
            data.write(block)
            if data.tell() > self._bytes_left:
                raise self._too_much(name)
        return data.getvalue()

    def _too_much(self, name: str) -> limits.PayloadRefusedError:
        most = self._bounds.total_bytes // limits.MIB
        return limits.PayloadRefusedError(f"{name} takes {self._bounds.subject} past its limit of {most} MiB")

    def _walk(self, folder: Path, prefix: str, ancestors: frozenset[str]) -> Iterator[Source]:
        real = os.path.realpath(folder)
        if real in ancestors:  # A link has led back up the tree.
            return
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            name = prefix + os.fsencode(path.name).decode(errors="replace")
            try:
                if not path.is_dir():
                    yield from self._read_entry(name, path)
                # A mounted volume keeps its files in ..data and ..<timestamp>, and links to them.
                elif not path.name.startswith("..") and path.name != ".git":
                    yield from self._walk(path, f"{name}/", ancestors | {real})
            except OSError as error:
                yield Source(name, problem=f"cannot be read: {error.strerror}")

    def _read_entry(self, name: str, path: Path) -> Iterator[Source]:
        """Yield the file if it is a manifest, or a skipped source if it only looks like one."""
        named = Source(name)
        if _IS_MANIFEST.search(name) or named.is_kustomization:
            if stat.S_ISREG(path.stat().st_mode):  # Reading a pipe could hang.
                yield self.file(name, path)
        elif not named.is_hidden and not path.exists():  # It may have led to a folder of manifests.
            yield replace(named, skipped="it is a link that leads nowhere")
        elif not named.is_hidden and not _IS_PROSE.search(name) and _looks_like_manifests(path):
            yield replace(named, skipped="its name does not end in .yaml, .yml or .json, with or without .gz")


def _looks_like_manifests(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as stream:
            start = stream.read(4096)
    except OSError:
        return False
    return bool(re.search(rb"^apiVersion:", start, re.MULTILINE)) and not start.startswith(b"#!")
