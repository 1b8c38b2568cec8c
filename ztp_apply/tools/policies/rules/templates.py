"""Values that only ACM's controllers can fill in."""

from typing import Any

from ztp_apply.model.objects import FieldPath, Json, text_at, walk

TEMPLATE = "{{"
DISABLE = "policy.open-cluster-management.io/disable-templates"


def are_enabled(configuration_policy: Json) -> bool:
    return text_at(configuration_policy, "metadata", "annotations", DISABLE).lower() not in ("true", "t", "1")


def find(marker: str, obj: Json) -> tuple[FieldPath, str] | None:
    """The first key or text that holds the marker, and where."""
    texts = ((path, text) for path, value in walk(obj) for text in (path[-1], value))
    return next(((path, text) for path, text in texts if isinstance(text, str) and marker in text), None)


def is_templated(value: Any, path: FieldPath) -> bool:
    """Whether the path leads to a template, or through one."""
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


def is_for_the_hub(template: str) -> bool:
    return template.partition(TEMPLATE)[2].lstrip("- ").startswith("hub")
