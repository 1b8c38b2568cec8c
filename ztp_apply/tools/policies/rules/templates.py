"""Finds the values that only ACM's controllers can fill in."""

from typing import Any

from ztp_apply.model.objects import FieldPath, Json, text_at, walk

TEMPLATE = "{{"
_DISABLE = "policy.open-cluster-management.io/disable-templates"


def are_enabled(configuration_policy: Json) -> bool:
    """Return False if ACM's annotation makes the site's policy controller take {{ }} as plain text."""
    value = text_at(configuration_policy, "metadata", "annotations", _DISABLE)
    return value.lower() not in ("true", "t", "1")


def find(marker: str, obj: Json) -> tuple[FieldPath, str] | None:
    """Return the path and the text of the first key or value that holds the marker."""
    for path, value in walk(obj):
        for text in (path[-1], value):
            if isinstance(text, str) and marker in text:
                return path, text
    return None


def is_templated(value: Any, path: FieldPath) -> bool:
    """Return True if the path leads to a template, or through one."""
    for step in path:
        if TEMPLATE in str(step):
            return True
        if isinstance(value, str):
            break
        try:
            value = value[step]
        except (LookupError, TypeError):
            return False
    return isinstance(value, str) and TEMPLATE in value


def way_out(text: str, is_filled: bool) -> str:
    """Return what to do about a template that is left. `is_filled` says that hub templates have been run."""
    is_for_the_hub = text.partition(TEMPLATE)[2].lstrip("- ").startswith("hub")
    if not is_for_the_hub:
        return "only the site's policy controller fills that in, so write the value out"
    if is_filled:
        return "the hub would leave that as it is, so write the value out"
    return "only the hub fills that in, so give --clusters to have it filled in here"
