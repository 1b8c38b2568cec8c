"""Tells what `bundle` wrote, also once kustomize or a hub has dropped its comments."""

from pathlib import Path
from typing import Any

from ztp_apply.model.objects import JOB, Json, entries_at, kind_of, mapping_at, name_of, text_at
from ztp_apply.payload.sources import Source
from ztp_apply.tools.formats.packing import PAYLOAD_FILE, heading, wave_of_key

_JOB_VARIABLES = {"ZTP_GATE", "ZTP_TIMEOUT", "ZTP_REVOKE_BINDING"}


def is_own_file(source: Source) -> bool:
    """Return True if the file has the heading for its own name. A renamed copy is the user's."""
    return heading(source.name.rpartition("/")[2]).encode() in source.data[:1000]


def starts_with_heading(path: Path) -> bool:
    """Return True if the file's first line is the one that `bundle` gives a file of that name."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.readline(1000).rstrip() == heading(path.name)


def holds_own_payload(source: Source) -> bool:
    """Return True if a bundle's payload file is anywhere in the text."""
    return heading(PAYLOAD_FILE).encode() in source.data


def is_own_object(obj: Any) -> bool:
    """Return True for a bundle's Job, its payload, or the hub's ConfigMap of its files."""
    if text_at(obj, "kind") in ("ConfigMap", "Secret"):
        keys = [key for section in ("data", "binaryData", "stringData") for key in mapping_at(obj, section)]
        return PAYLOAD_FILE in keys or (bool(keys) and None not in map(wave_of_key, keys))
    return bool(job_variables(obj))


def job_variables(obj: Json) -> dict[str, str]:
    """Return the variables of a bundle's Job, or nothing for any other object."""
    if kind_of(obj) != JOB or name_of(obj) != "ztp-apply":
        return {}
    containers = entries_at(obj, "spec", "template", "spec", "containers")
    entries = (entry for container in containers for entry in entries_at(container, "env"))
    variables = {text_at(entry, "name"): text_at(entry, "value").replace("$$", "$") for entry in entries}
    return variables if variables.keys() >= _JOB_VARIABLES else {}
