"""The forms of a MachineConfig's Ignition config that are known to be safe in a node's first boot.

Three programs must take such a config: Ignition's validation, the machine config operator's render, which
merges it with the platform's own, and Ignition itself on the node. What the first two refuse is invalid.
Only plain files, directories, units and the user `core` are known to pass all three.
"""

import base64
import gzip
import posixpath
import re
import zlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_to_bytes

from ztp_apply.model.objects import FieldPath, Json, dig, entries_at, mapping_at, text_at
from ztp_apply.tools.shipping import shapes
from ztp_apply.tools.shipping.shapes import Flaw, Required, Rule, SafeIf, between, matching, one_of

_AT = ("spec", "config")
_UNIT_FOLDER = "/etc/systemd/system/"
_DATA_URL = re.compile(r"data:(?P<type>[^,\s]*?)(?P<base64>;base64)?,(?P<data>(?:[!-$&-~]|%[0-9A-Fa-f]{2})*)")
# Ignition's parser of data URLs takes fewer characters and media types than a browser does.
_PLAIN_DATA_URL = (
    r"data:(text/plain|application/octet-stream)?(;charset=[-A-Za-z0-9]+)?"
    r"(;base64,[A-Za-z0-9+/=]*|,([-A-Za-z0-9$&+,/:;=?@_.!~*'()]|%[0-9A-Fa-f]{2})*)"
)
_LONGEST_UNIT_LINE = 2000  # Ignition's parser may stop at 2,048 bytes.


def data_in(url: Any) -> bytes | None:
    """Return what a data URL holds, or None if the value is no valid data URL."""
    found = _DATA_URL.fullmatch(url) if isinstance(url, str) else None
    if not found:
        return None
    data = unquote_to_bytes(found["data"])
    try:
        return base64.b64decode(data, validate=True) if found["base64"] else data
    except ValueError:
        return None


def _is_url(url: Any) -> bool:
    is_remote = isinstance(url, str) and re.fullmatch(r"((https?|tftp|s3|gs|arn):\S+)?", url)
    return bool(is_remote) or data_in(url) is not None


def _is_clean_path(path: Any) -> bool:
    return isinstance(path, str) and path == "/" + posixpath.normpath("/" + path).lstrip("/")


def _mode(most: int) -> SafeIf:
    """Return the shape of a mode. One without its leading zero is decimal, and so sets special bits."""
    valid = between(0, most, f"a number up to 0{most:o}, and an octal one needs its leading zero")
    return SafeIf(valid, between(0, 0o777, "at most 0777, with its leading zero"))


_WRITABLE = matching(
    "below /etc, /home, /opt, /root, /usr/local or /var", r"/(etc|home|opt|root|usr/local|var)/[!-~]+"
)
_CLEAN_PATH = Rule("an absolute path, with no //, . or .. in it", _is_clean_path)
# An id is not safe: merged with another config's entry that gives the owner's name, it is invalid.
_OWNER = {"name": SafeIf(str, one_of("core", "root"))}
_SOURCE = SafeIf(
    Rule("a URL, such as data:;base64,...", _is_url), matching("a plain data: URL", _PLAIN_DATA_URL)
)
_UNIT_TYPES = "service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope"
_FILE_NAME = matching("a plain file name", r"\w[-\w:.\\@]*")
_UNIT = {
    "name": Required(
        SafeIf(matching("a unit's name, such as my.service", rf".*\.({_UNIT_TYPES})"), _FILE_NAME)
    ),
    "enabled": bool,
    "mask": bool,
    "contents": str,
    "dropins": [
        {
            "name": Required(SafeIf(matching("a name that ends in .conf", r".*\.conf"), _FILE_NAME)),
            "contents": str,
        }
    ],
}
_USER = {"name": Required(SafeIf(str, one_of("core"))), "sshAuthorizedKeys": [str], "passwordHash": str}


def _config(highest_file_mode: int, is_version_2: bool = False) -> Json:
    """Return the shape of one version's config. An empty mapping allows only what generators leave blank."""
    filesystem = SafeIf(str, one_of("root"))
    path = SafeIf(matching("an absolute path", "/.*"), _CLEAN_PATH) if is_version_2 else _CLEAN_PATH
    node = {
        "path": Required(SafeIf(path, _WRITABLE)),
        "filesystem": Required(filesystem) if is_version_2 else filesystem,
        "user": _OWNER,
        "group": _OWNER,
    }
    compression = SafeIf(one_of("", "gzip"), one_of("")) if is_version_2 else one_of("", "gzip")
    file = node | {
        "mode": _mode(highest_file_mode),
        # Without this, Ignition stops at a file that the operating system has already.
        "overwrite": SafeIf(bool, Rule("true", bool)),
        "contents": {"source": _SOURCE, "compression": compression, "verification": {}},
    }
    return {
        "ignition": {"version": str, "config": {}, "security": {"tls": {}}, "timeouts": {}},
        "networkd": {},
        "passwd": {"users": [_USER]},
        "storage": {"files": [file], "directories": [node | {"mode": _mode(0o7777)}]},
        "systemd": {"units": [_UNIT]},
    }


# From 3.0 to 3.3 Ignition drops a mode's special bits. In the others the operator refuses them on a file.
_CONFIGS = {
    "2.2.0": _config(0o777, is_version_2=True),
    "3.0.0": _config(0o7777),
    "3.1.0": _config(0o7777),
    "3.2.0": _config(0o7777),
    "3.3.0": _config(0o7777),
    "3.4.0": _config(0o777),
    "3.5.0": _config(0o777),
}
# Only recent installers know 3.5.0, and a bundle does not know which one its site has.
_VERSION = SafeIf(
    matching('"2.2.0", or a version 3 such as "3.2.0"', r"2\.2\.0|3\.\d+\.0"),
    matching("3.4.0 or earlier", r"2\.2\.0|3\.[0-4]\.0"),
)


def flaws(config: Any) -> Iterator[Flaw]:
    """Yield each reason for which the installer must not get this `spec.config`."""
    if not isinstance(config, dict):
        yield from shapes.flaws_of(config, dict, _AT)
        return
    version = dig(config, "ignition", "version")
    if version is None:
        yield shapes.incomplete((*_AT, "ignition", "version") if "ignition" in config else (*_AT, "ignition"))
        return
    yield from shapes.flaws_of(version, _VERSION, (*_AT, "ignition", "version"))
    if not isinstance(version, str) or version not in _CONFIGS:
        return
    found = list(shapes.flaws_of(config, _CONFIGS[version], _AT))
    yield from found
    if any(flaw.severity is shapes.Severity.INVALID for flaw in found):
        return
    # Version 2 lets a later entry win, and knows none of the rules between fields.
    for flaw in (*_repeats(config), *_storage_flaws(config)):
        is_excused = version.startswith("2.") and flaw.severity is not shapes.Severity.UNKNOWN
        yield shapes.unknown(flaw.path) if is_excused else flaw
    for path, _, text in _unit_texts(config):
        yield from _unit_flaws(path, text)


def _entries(config: Json, *path: str) -> list[tuple[FieldPath, Json]]:
    return [((*_AT, *path, index), entry) for index, entry in enumerate(entries_at(config, *path))]


def _files_and_directories(config: Json) -> list[tuple[FieldPath, Json]]:
    return _entries(config, "storage", "files") + _entries(config, "storage", "directories")


def _repeats(config: Json) -> Iterator[Flaw]:
    """Yield a flaw for each entry that has the same path or name as an earlier one."""
    units = _entries(config, "systemd", "units")
    users = _entries(config, "passwd", "users")
    lists = [[(at, text_at(node, "path")) for at, node in _files_and_directories(config)]]
    lists += [[(at, text_at(entry, "name")) for at, entry in entries] for entries in (units, users)]
    lists += [[(at, text_at(each, "name")) for each in entries_at(unit, "dropins")] for at, unit in units]
    for keyed in lists:
        seen: set[str] = set()
        for at, key in keyed:
            if key in seen:
                yield Flaw(shapes.Severity.INVALID, at, f"spec.config has {key} twice")
            seen.add(key)
    for at, user in users:
        keys = user.get("sshAuthorizedKeys") or []
        if len(set(keys)) < len(keys):
            yield shapes.invalid((*at, "sshAuthorizedKeys"), "has one key twice")


def _storage_flaws(config: Json) -> Iterator[Flaw]:
    unit_paths = {file_path for _, file_path, _ in _unit_texts(config)}
    files = _entries(config, "storage", "files")
    file_paths = {text_at(file, "path") for _, file in files}
    for at, node in _files_and_directories(config):
        path = text_at(node, "path")
        if path in unit_paths:
            yield shapes.invalid((*at, "path"), "is where a unit or drop-in of this config is written")
        elif path.startswith(_UNIT_FOLDER):
            # It may clash with a unit of another MachineConfig, which shows only after they are merged.
            yield shapes.unknown((*at, "path"), f"below {_UNIT_FOLDER}; list it under systemd.units")
        elif any(path.startswith(f"{other}/") for other in file_paths):
            yield shapes.unknown((*at, "path"), "below a path that is a file")
        for owner in ("user", "group"):
            if dig(node, owner, "id") is not None and dig(node, owner, "name"):
                yield shapes.invalid((*at, owner), "must have an id or a name, not both")
    for at, file in files:
        yield from _contents_flaws(at, file)


def _contents_flaws(at: FieldPath, file: Json) -> Iterator[Flaw]:
    contents = mapping_at(file, "contents")
    if contents.get("source") is None:
        if file.get("overwrite"):
            yield shapes.incomplete((*at, "contents", "source"), "is required, as overwrite is true")
        else:
            yield shapes.unknown(at, "without contents.source")
    elif contents.get("compression") == "gzip" and not _is_gzip(data_in(contents["source"])):
        yield shapes.unknown((*at, "contents", "compression"), "unless the source is whole gzip data")


def _is_gzip(data: bytes | None) -> bool:
    try:
        gzip.decompress(data or b"none")
    except (OSError, EOFError, zlib.error):
        return False
    return True


def _unit_texts(config: Json) -> Iterator[tuple[FieldPath, str, str]]:
    """Yield the field, the path on the node and the text of each unit and drop-in that has contents."""
    for at, unit in _entries(config, "systemd", "units"):
        unit_path = _UNIT_FOLDER + text_at(unit, "name")
        if unit.get("contents"):
            yield (*at, "contents"), unit_path, unit["contents"]
        for index, dropin in enumerate(entries_at(unit, "dropins")):
            if dropin.get("contents"):
                dropin_path = f"{unit_path}.d/{text_at(dropin, 'name')}"
                yield (*at, "dropins", index, "contents"), dropin_path, dropin["contents"]


def _unit_flaws(at: FieldPath, text: str) -> Iterator[Flaw]:
    """Yield the first line of a unit that is no section, option, comment or continuation of one."""
    is_in_a_section = False
    is_continued = False
    for number, line in enumerate(text.split("\n"), start=1):
        content = line.strip()
        is_comment = content.startswith(("#", ";"))
        is_unusual = not line.removesuffix("\r").replace("\t", " ").isprintable()
        if is_unusual or len(line.encode()) > _LONGEST_UNIT_LINE or (is_comment and content.endswith("\\")):
            yield shapes.unknown(at, f"with its line {number}")
            return
        if is_continued or is_comment or not content:
            is_continued = is_continued and line.endswith("\\")
        elif re.fullmatch(r"\[[^\]]*\]", content):
            is_in_a_section = True
        elif ("]" not in content) if content.startswith("[") else not is_in_a_section:
            # Ignition reads on through later lines for the bracket, and skips text before the first section.
            yield shapes.unknown(at, f"with its line {number}")
            return
        elif content.startswith("[") or "=" not in content:
            hint = "is there a space after a backslash on the line before?"
            yield shapes.invalid(at, f"is no valid unit: line {number} is not KEY=VALUE or [SECTION]; {hint}")
            return
        else:
            is_continued = line.endswith("\\")
