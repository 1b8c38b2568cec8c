"""How one object is to be handled: the run's defaults, overridden by the object's annotations."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, TypeVar

from ztp_apply.model.objects import CLUSTER_VERSION, GroupKind
from ztp_apply.model.versions import VersionRange, parse_range

PREFIX = "ztp-apply/"
MANAGEMENT_STATE = "ztp-apply/management-state"
WAVE = "ran.openshift.io/ztp-deploy-wave"

Choice = TypeVar("Choice", bound=StrEnum)


class OnExisting(StrEnum):
    KEEP = "keep"
    FAIL = "fail"
    MERGE = "merge"
    EXTEND = "extend"
    DELETE = "delete"

    @property
    def merges(self) -> bool:
        return self in (OnExisting.MERGE, OnExisting.EXTEND)


class OnMissing(StrEnum):
    CREATE = "create"
    WAIT = "wait"


class Wait(StrEnum):
    NONE = "none"
    READY = "ready"
    STATUS = "status"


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
    replace: tuple[tuple[str, ...], ...] = ()  # the paths that a merge sets exactly as declared
    soak: float = 0

    @property
    def deletes(self) -> bool:
        """By removal, or by on-existing: delete."""
        if self.management is Management.MANAGED:
            return self.on_existing is OnExisting.DELETE
        return self.management is Management.REMOVED


def choose(choices: type[Choice], text: str) -> Choice:
    try:
        return choices(text)
    except ValueError:
        raise ValueError(f"takes one of: {', '.join(choices)}") from None


def _wait(text: str) -> dict[str, Any]:
    if found := re.fullmatch(r"condition=([A-Za-z0-9][-A-Za-z0-9_./]*)", text):
        return {"wait": Wait.READY, "wait_condition": found[1]}
    if text not in tuple(Wait):
        raise ValueError("takes one of: none, ready, condition=Type")
    return {"wait": Wait(text)}


def _management(text: str) -> dict[str, Any]:
    state = choose(Management, text)
    return {"management": state, "removed_by_annotation": state is Management.REMOVED}


ANNOTATIONS: dict[str, Callable[[str], dict[str, Any]]] = {
    "ztp-apply/on-existing": lambda text: {"on_existing": choose(OnExisting, text)},
    "ztp-apply/wait": _wait,
    MANAGEMENT_STATE: _management,
    "ztp-apply/cluster-version": lambda text: {"versions": parse_range(text)},
}


def read_options(
    kind: GroupKind, annotations: dict[str, str | None], defaults: Options
) -> tuple[Options, dict[str, str]]:
    """The object's options, and what is wrong with each malformed annotation."""
    options, problems = defaults, {}
    if kind == CLUSTER_VERSION and options.on_existing.merges:
        # Merging it can start a cluster upgrade, so only its own annotation may ask for that.
        options = replace(options, on_existing=OnExisting.KEEP)
    for key, parse in ANNOTATIONS.items():
        if key in annotations:
            try:
                options = replace(options, **parse(annotations[key] or ""))
            except ValueError as error:
                problems[key] = str(error)
    return options, problems


def read_wave(annotations: dict[str, str | None], source: str) -> int | None:
    """The annotation, else the top folder's or the file's numeric prefix, else 0. None if malformed."""
    if WAVE in annotations:
        text = (annotations[WAVE] or "").strip()
        return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else None
    parts = source.split("/")
    prefix = re.match(r"[0-9]{1,18}", parts[0]) or re.match(r"[0-9]{1,18}", parts[-1])
    return int(prefix[0]) if prefix else 0
