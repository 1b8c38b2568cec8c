"""Reads from an object's managedFields who wrote its fields, and when by the server's clock."""

from typing import Any

from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import FIELD_MANAGER, FieldPath, Json, dig, entries_at, mapping_at, text_at

ACM = "config-policy-controller"


def _entries(live: Json) -> list[Json]:
    """Return the managedFields entries, oldest first, without those of subresources such as the status."""
    entries = entries_at(live, "metadata", "managedFields")
    of_the_object = [entry for entry in entries if not entry.get("subresource")]
    return sorted(of_the_object, key=lambda entry: text_at(entry, "time"))


def writers(live: Json) -> list[str]:
    """Return the object's field managers, the one that wrote last at the end."""
    return [text_at(entry, "manager") for entry in _entries(live)]


def last_writer(live: Json, path: FieldPath = ()) -> str:
    """Return the field manager, other than this Job, that last wrote the field.

    A field that was removed has no manager, so the object's last other writer stands in.
    """
    steps = []
    for step in path:
        if isinstance(step, int):
            break
        steps.append(f"f:{step}")
    others = [entry for entry in _entries(live) if entry.get("manager") != FIELD_MANAGER]
    owners = [entry for entry in others if dig(entry, "fieldsV1", *steps) is not None]
    candidates = owners or others
    manager = text_at(candidates[-1], "manager") if candidates else ""
    return manager or "somebody"


def last_written(live: Json, *field: str) -> float:
    """Return when a manager of the field last wrote, or 0 if that is unknown.

    The field is spelled as in managedFields, such as "f:spec". Without one, any field counts.
    """
    entries = entries_at(live, "metadata", "managedFields")
    times = (text_at(entry, "time") for entry in entries if dig(entry, "fieldsV1", *field) is not None)
    return max(map(parse_timestamp, times), default=0)


def changed_at(live: Json) -> float:
    """Return when the object's spec last changed, whoever changed it, or 0 if that is unknown."""
    if dig(live, "metadata", "generation") == 1:
        return parse_timestamp(text_at(live, "metadata", "creationTimestamp"))
    return last_written(live, "f:spec")


def with_acms_fields(wanted: Json, live: Json) -> Json:
    """Return `wanted` with the live value of each field that ACM manages. A list counts as one field."""
    for entry in _entries(live):
        if entry.get("manager") == ACM:
            wanted = _with_live_values(wanted, live, mapping_at(entry, "fieldsV1"))
    return wanted


def _with_live_values(wanted: Any, live: Any, owned: Json) -> Any:
    """Return `wanted` with the live value of each field in `owned`, a fieldsV1 tree."""
    if not (owned and isinstance(live, dict)):
        return live
    result = dict(wanted) if isinstance(wanted, dict) else {}
    for key, value in live.items():
        if f"f:{key}" in owned:
            result[key] = _with_live_values(result.get(key), value, owned[f"f:{key}"])
    return result
