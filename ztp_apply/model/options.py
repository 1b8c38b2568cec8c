"""Options say how one object is handled. They are the run's defaults, overridden by its annotations."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, TypeVar

from ztp_apply.model.duration import parse_duration
from ztp_apply.model.objects import CLUSTER_VERSION, GroupKind, Json, dig, mapping_at
from ztp_apply.model.versions import VersionRange, parse_range

PREFIX = "ztp-apply/"
APPROVE = "ztp-apply/approve"
MANAGEMENT_STATE = "ztp-apply/management-state"
ON_EXISTING = "ztp-apply/on-existing"
ON_MISSING = "ztp-apply/on-missing"
REPLACE = "ztp-apply/replace"
SOAK = "ztp-apply/soak"
VALIDATE = "ztp-apply/validate"
WAIT = "ztp-apply/wait"
WAVE = "ztp-apply/wave"
DEPLOY_WAVE = "ran.openshift.io/ztp-deploy-wave"  # This is TALM's annotation.

_WAVE_PREFIX = re.compile(r"[0-9]{1,18}(?![^\W_])")  # The number must not start a word, as in 5g-core.

Choice = TypeVar("Choice", bound=StrEnum)


class OnExisting(StrEnum):
    KEEP = "keep"
    FAIL = "fail"
    MERGE = "merge"
    EXTEND = "extend"
    EXACT = "exact"
    DELETE = "delete"

    @property
    def merges(self) -> bool:
        """Return True for the policies that write declared fields to an object that exists."""
        return self in (OnExisting.MERGE, OnExisting.EXTEND, OnExisting.EXACT)

    @property
    def follows_acm(self) -> bool:
        """Return True for the policies that merge by ACM's rules: its musthave and mustonlyhave."""
        return self in (OnExisting.EXTEND, OnExisting.EXACT)


class OnMissing(StrEnum):
    CREATE = "create"
    WAIT = "wait"


class Wait(StrEnum):
    NONE = "none"
    READY = "ready"
    STATUS = "status"


class Validation(StrEnum):
    DEFAULT = "default"  # What would lose data is not stored, and is retried like any invalid manifest.
    WARN = "warn"  # It is stored, with a warning.
    STRICT = "strict"  # As under ACM: an unknown field fails at once, and ACM's rules say what matches.


class Management(StrEnum):
    MANAGED = "Managed"
    UNMANAGED = "Unmanaged"
    REMOVED = "Removed"


@dataclass(frozen=True, slots=True)
class Options:
    on_existing: OnExisting = OnExisting.KEEP
    wait: Wait = Wait.NONE
    wait_condition: str = ""
    management: Management = Management.MANAGED
    removed_by_annotation: bool = False
    versions: VersionRange | None = None
    on_missing: OnMissing = OnMissing.CREATE
    replace: tuple[tuple[str, ...], ...] = ()  # A merge sets these paths exactly as they are declared.
    soak: float = 0
    approves_upgrades: bool = False
    validation: Validation = Validation.DEFAULT
    # If this is set, DEPLOY_WAVE is no instruction, and is compared like any annotation.
    has_own_wave: bool = False

    @property
    def is_strict(self) -> bool:
        return self.validation is Validation.STRICT

    @property
    def only_warns(self) -> bool:
        return self.validation is Validation.WARN

    @property
    def deletes(self) -> bool:
        """Return True for a removal, and for on-existing: delete."""
        if self.management is Management.MANAGED:
            return self.on_existing is OnExisting.DELETE
        return self.management is Management.REMOVED


def choose(choices: type[Choice], text: str) -> Choice:
    """Return the member with that value, or raise a ValueError that lists the choices."""
    try:
        return choices(text)
    except ValueError:
        raise ValueError(f"takes one of: {', '.join(choices)}") from None


def _parse_wait(text: str) -> dict[str, Any]:
    found = re.fullmatch(r"condition=([A-Za-z0-9][-A-Za-z0-9_./]*)", text)
    if found:
        return {"wait": Wait.READY, "wait_condition": found[1]}
    if text not in tuple(Wait):
        raise ValueError("takes one of: none, ready, condition=Type, status")
    return {"wait": Wait(text)}


def _parse_management(text: str) -> dict[str, Any]:
    state = choose(Management, text)
    return {"management": state, "removed_by_annotation": state is Management.REMOVED}


def _parse_soak(text: str) -> dict[str, Any]:
    try:
        seconds = parse_duration(text)
    except ValueError:
        raise ValueError("takes a duration with a unit, such as 30s or 2m") from None
    if seconds < 0:
        raise ValueError("takes a duration that is not negative")
    return {"soak": seconds}


def _parse_replace(text: str) -> dict[str, Any]:
    paths = tuple(dict.fromkeys(tuple(path.strip().split(".")) for path in text.split(",")))
    if not all(all(path) for path in paths):
        raise ValueError("takes dotted paths with commas between them, such as spec.strategy, spec.ports")
    return {"replace": paths}


def _parse_approve(text: str) -> dict[str, Any]:
    if text not in ("upgrades", "default"):
        raise ValueError("takes one of: upgrades, default")
    return {"approves_upgrades": text == "upgrades"}


# Each parser returns the fields of Options that its annotation sets, or raises ValueError.
ANNOTATIONS: dict[str, Callable[[str], dict[str, Any]]] = {
    ON_EXISTING: lambda text: {"on_existing": choose(OnExisting, text)},
    ON_MISSING: lambda text: {"on_missing": choose(OnMissing, text)},
    WAIT: _parse_wait,
    SOAK: _parse_soak,
    REPLACE: _parse_replace,
    APPROVE: _parse_approve,
    VALIDATE: lambda text: {"validation": choose(Validation, text)},
    WAVE: lambda _: {"has_own_wave": True},  # `read_wave` reads the number.
    MANAGEMENT_STATE: _parse_management,
    "ztp-apply/cluster-version": lambda text: {"versions": parse_range(text)},
}


def read_options(
    kind: GroupKind, obj: Json, defaults: Options, is_status_only: bool
) -> tuple[Options, dict[str, str]]:
    """Return the object's options, and what is wrong with each malformed annotation."""
    annotations = mapping_at(obj, "metadata", "annotations")
    options = defaults
    problems = {}
    if kind == CLUSTER_VERSION and options.on_existing.merges:
        # Merging it can start a cluster upgrade, so only its own annotation may ask for that.
        options = replace(options, on_existing=OnExisting.KEEP)
    for key, parse in ANNOTATIONS.items():
        # A value that is not text makes the whole object unreadable, which is reported elsewhere.
        if key in annotations and isinstance(annotations[key], str | None):
            try:
                options = replace(options, **parse(annotations[key] or ""))
            except ValueError as error:
                problems[key] = str(error)
    options, contradictions = _fit_to_manifest(options, obj, is_status_only)
    return options, contradictions | problems


def _fit_to_manifest(options: Options, obj: Json, is_status_only: bool) -> tuple[Options, dict[str, str]]:
    """Return the options as they apply to this manifest, and the annotations that are contradictory.

    An annotation may contradict the manifest or another annotation.
    """
    annotations = mapping_at(obj, "metadata", "annotations")
    has_status = declares_status(obj)
    problems = {}
    if options.on_existing is OnExisting.DELETE:
        for key in (ON_MISSING, WAIT, REPLACE):
            if annotations.get(key, Wait.NONE) != Wait.NONE:
                problems[key] = "contradicts on-existing: delete, which is done when the object is gone"
        return replace(options, wait=Wait.NONE), problems
    if options.wait is Wait.STATUS and not has_status:
        if annotations.get(WAIT) == Wait.STATUS and not mapping_at(obj, "status"):
            problems[WAIT] = "is status, but the manifest has no status block to wait for"
        options = replace(options, wait=Wait.NONE)
    is_awaited = options.wait is Wait.STATUS or (WAIT in annotations and options.wait is Wait.READY)
    if is_status_only and is_awaited and options.management is Management.MANAGED:
        if annotations.get(ON_MISSING) == OnMissing.CREATE:
            problems[ON_MISSING] = "is create, but the manifest has only a status, and so nothing to create"
        options = replace(options, on_missing=OnMissing.WAIT)
    if options.on_missing is OnMissing.WAIT and not dig(obj, "metadata", "name"):
        # Nothing is written for a manifest without a name, and all that it declares must match.
        wait = Wait.STATUS if has_status and options.wait is Wait.NONE else options.wait
        options = replace(options, on_existing=OnExisting.KEEP, wait=wait)
    faults = list(filter(None, (_replace_fault(obj, path) for path in options.replace)))
    if faults:
        problems[REPLACE] = "; ".join(faults)
    return options, problems


def declares_status(obj: Json) -> bool:
    """Return True if the manifest has a status that is not blank.

    Generators leave a status whose every field is blank, which no live object has.
    """
    return not _is_blank(mapping_at(obj, "status"))


def _is_blank(value: Any) -> bool:
    return all(map(_is_blank, value.values())) if isinstance(value, dict) else value in (None, "", [])


def _replace_fault(obj: Json, path: tuple[str, ...]) -> str:
    """Return why the replace annotation cannot name this path, or "" if it can."""
    named = f"names {'.'.join(path)}"
    if path[0] in ("apiVersion", "kind", "status") or path == ("metadata",):
        return f"{named}, which a merge never replaces"
    value: Any = obj
    for step in path:
        if isinstance(value, list):
            return f"{named}, which leads through a list; name the list itself"
        if not isinstance(value, dict) or step not in value:
            return f"{named}, which the manifest lacks"
        value = value[step]
    return ""


def wave_key(annotations: Json) -> str:
    """Return the annotation that gives the object its wave, or "" if none does."""
    return next((key for key in (WAVE, DEPLOY_WAVE) if key in annotations), "")


def read_wave(annotations: dict[str, str | None], source: str) -> int | None:
    """Return the object's wave, or None if its annotation is malformed.

    Without an annotation, the wave is the numeric prefix of the top folder or of the file, or else 0.
    """
    key = wave_key(annotations)
    if key:
        text = (annotations[key] or "").strip()
        return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else None
    parts = source.split("/")
    prefix = _WAVE_PREFIX.match(parts[0]) or _WAVE_PREFIX.match(parts[-1])
    return int(prefix[0]) if prefix else 0
