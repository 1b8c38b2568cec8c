"""The raw texts of a payload: the keys of a ConfigMap or the files of a directory tree."""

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
    name: str  # the key, or the path below the directory; its numeric prefix can be the wave
    data: bytes = b""
    problem: str = ""
    # `check` points into the user's own file: `origin.line` is the line above this text's first.
    origin: Place | None = None
    lines_match_origin: bool = True
    is_key: bool = False  # of a payload ConfigMap, which the Job reads as it stands
    is_named: bool = False  # by itself on a command line
    skipped: str = ""  # why it is not read, though it looks like a manifest

    @property
    def is_hidden(self) -> bool:
        return not self.is_named and (self.name.startswith(".") or "/." in self.name)

    @property
    def is_kustomization(self) -> bool:
        return self.name.rpartition("/")[2].lower() in _KUSTOMIZATIONS

    def place(self, line: int = 0) -> Place:
        if self.origin is None:
            return Place(self.name, line)
        return Place(self.origin.source, self.origin.line + (line if self.lines_match_origin else 0))


class SourceReader:
    """Reads sources until together they pass a limit, which raises PayloadRefusedError."""

    def __init__(self, bounds: limits.InputLimits = limits.PAYLOAD) -> None:
        self._bounds = bounds
        self._allowance = bounds.total_bytes
        self._objects_left = bounds.objects

    def configmap(self, configmap: Json) -> list[Source]:
        sources = [self.key(key, value) for key, value in mapping_at(configmap, "data").items()]
        sources += [self.key(key, value, True) for key, value in mapping_at(configmap, "binaryData").items()]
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
        return self._counted(Source(key, data, is_key=True))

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
        return self._counted(Source(name, self._within_allowance(name, stream)))

    def _counted(self, source: Source) -> Source:
        if source.data.startswith(_GZIP_MAGIC):
            try:
                with gzip.GzipFile(fileobj=io.BytesIO(source.data)) as unzipped:
                    data = self._within_allowance(f"{source.name}, unzipped,", unzipped)
                    source = replace(source, data=data)
            except (OSError, EOFError, zlib.error):
                return replace(source, data=b"", problem="the gzip data is damaged or cut short")
        self._allowance -= len(source.data)
        self._objects_left -= source.data.count(b"\nkind:")  # a lower bound, but known without parsing
        if self._objects_left < 0:
            raise limits.PayloadRefusedError(self._bounds.too_many)
        if self._allowance < 0:
            raise self._too_much(source.name)
        return source

    def _within_allowance(self, name: str, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        data = io.BytesIO()
        while block := stream.read(64 * 1024):
            data.write(block)
            if data.tell() > self._allowance:
                raise self._too_much(name)
        return data.getvalue()

    def _too_much(self, name: str) -> limits.PayloadRefusedError:
        most = self._bounds.total_bytes // limits.MIB
        return limits.PayloadRefusedError(f"{name} takes {self._bounds.subject} past its limit of {most} MiB")

    def _walk(self, folder: Path, prefix: str, ancestors: frozenset[str]) -> Iterator[Source]:
        real = os.path.realpath(folder)
        if real in ancestors:  # a link back up the tree
            return
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            name = prefix + os.fsencode(path.name).decode(errors="replace")
            try:
                if not path.is_dir():
                    yield from self._entry(name, path)
                # A mounted volume keeps its files in ..data and ..<timestamp>, and links to them.
                elif not path.name.startswith("..") and path.name != ".git":
                    yield from self._walk(path, f"{name}/", ancestors | {real})
            except OSError as error:
                yield Source(name, problem=f"cannot be read: {error.strerror}")

    def _entry(self, name: str, path: Path) -> Iterator[Source]:
        named = Source(name)
        if _IS_MANIFEST.search(name) or named.is_kustomization:
            if stat.S_ISREG(path.stat().st_mode):  # reading a pipe could hang
                yield self.file(name, path)
        elif not named.is_hidden and not path.exists():  # it may have led to a folder of manifests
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
