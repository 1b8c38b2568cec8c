"""Reads the paths of a command line into documents that know their place in the user's files."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ztp_apply.model.objects import mapping_at
from ztp_apply.payload import limits, loader
from ztp_apply.payload.documents import Document, DocumentReader
from ztp_apply.payload.findings import Code, Finding, Level, Place
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.tools.formats.packing import APPLY_TYPE, JOB_FILE, NODE_PREFIX, heading
from ztp_apply.tools.inputs import own_output
from ztp_apply.tools.inputs.wrapper import unwrap

_STDIN = "<stdin>"
_SIGNS_OF_A_BUNDLE = re.compile(rb"ZTP_REVOKE_BINDING|-wave\.yaml|\0")  # UTF-16 must be parsed to tell.


@dataclass
class Input:
    """The documents of a command's paths."""

    place: Place  # The last path stands for the whole input in a finding.
    items: list[Document | Finding] = field(default_factory=list)
    # The other fields are set only if the input holds a bundle.
    own_output: Place | None = None  # This is the first place at which that shows.
    variables: dict[str, str] = field(default_factory=dict)  # These are its Job's.
    installer: list[Document | Finding] = field(default_factory=list)  # This is its node configuration.
    is_image_based: bool = False


def read_payload(paths: Sequence[str], configmap_name: str | None, bounds: limits.InputLimits) -> Input:
    """Read the paths as one input, and open the ConfigMap of that name or the one of a bundle's Job."""
    reader = SourceReader(bounds)
    result = Input(Place(""))
    try:
        files: list[Source] = []
        for path in paths:
            result.place = Place(_STDIN if path == "-" else path)
            files += _sources(reader, path)
        _look_for_bundle(files, result, bounds)
        name = result.variables.get("CONFIGMAP_NAME") or configmap_name
        sources: list[Source] = []
        for file in files:
            guess = file.is_named or file.name == _STDIN
            for item in unwrap(reader, file, name, guess) if name else [file]:
                if isinstance(item, Finding):
                    result.items.append(item)
                elif not (result.variables and own_output.is_own_file(item)):
                    sources.append(item)
                elif item.name.rpartition("/")[2].startswith(NODE_PREFIX):
                    result.installer += loader.parse(deque([item]), offline=True)
        result.items += loader.parse(deque(sources), offline=True, bounds=bounds)
        for document in (item for item in result.items if isinstance(item, Document)):
            loader.remember_secrets(document)
    except limits.PayloadRefusedError as error:
        result.items = [refusal(result.place, error)]
    return result


def refusal(place: Place, error: limits.PayloadRefusedError) -> Finding:
    """Return the error for an input that is past a limit, or whose directory cannot be read."""
    return Finding(place, Level.ERROR, str(error).removeprefix(f"{place}: "), Code.PAYLOAD_REFUSED)


def read_leniently(path: str) -> Iterator[Document | Finding]:
    """Yield the documents and errors of a path in which only some objects matter."""
    for item in read_all_but_bundles(path):
        if isinstance(item, Document) or item.level is Level.ERROR:
            yield item


def read_all_but_bundles(path: str) -> Iterator[Document | Finding]:
    """Yield the documents and findings of a path that may hold a fleet's bundles too."""
    try:
        sources = _sources(_BundleSkipper(limits.HUB), path)
        unread = deque(source for source in sources if not own_output.is_own_file(source))
        del sources  # Each is then freed once it is parsed.
        yield from loader.parse(unread, offline=False, bounds=limits.HUB)
    except limits.PayloadRefusedError as error:
        yield refusal(Place(path), error)


class _BundleSkipper(SourceReader):
    """Reads only the first line of a bundle, so that thousands of them count against no limit."""

    def file(self, name: str, path: Path) -> Source:
        with suppress(OSError):  # The full read reports it.
            if path.is_file() and own_output.starts_with_heading(path):
                return Source(name, heading(path.name).encode())
        return super().file(name, path)


def _sources(reader: SourceReader, path: str) -> list[Source]:
    if path == "-":
        if sys.stdin is None:
            return [Source(_STDIN, problem="cannot be read: standard input is closed")]
        return [reader.stream(_STDIN, sys.stdin.buffer)]
    if path and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises if a parent is unreadable)
        return [replace(s, origin=Place(str(Path(path, s.name)))) for s in reader.directory(Path(path))]
    return [replace(reader.file(Path(path).name, Path(path)), origin=Place(path), is_named=True)]


def _look_for_bundle(files: list[Source], result: Input, bounds: limits.InputLimits) -> None:
    """Record in the result whether the files hold a bundle, and the settings of its Job."""
    for file in files:
        if own_output.is_own_file(file) or own_output.holds_own_payload(file):
            result.own_output = result.own_output or file.place()
        for place, obj in _objects(file, bounds):
            if own_output.is_own_object(obj):
                result.own_output = result.own_output or place
                job_file = Source("", str(mapping_at(obj, "data").get(JOB_FILE, "")).encode())
                for job in (obj, *(inner for _, inner in _objects(job_file, bounds))):
                    result.variables |= own_output.job_variables(job)
                    result.is_image_based |= (
                        APPLY_TYPE.items() <= mapping_at(job, "metadata", "annotations").items()
                    )


def _objects(file: Source, bounds: limits.InputLimits) -> Iterator[tuple[Place, Any]]:
    """Yield the objects of a file that may be a bundle's. Others are not parsed here, as that takes time."""
    if _SIGNS_OF_A_BUNDLE.search(file.data):
        for item in DocumentReader(bounds).read(file):
            if isinstance(item, Document):
                yield from ((item.place(), obj) for _, obj in item.objects())
