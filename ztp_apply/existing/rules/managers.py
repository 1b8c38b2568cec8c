"""Who has written an object's fields, and when by the server's clock: what its managedFields tell."""

from typing import Any

from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import FIELD_MANAGER, FieldPath, Json, dig, entries_at, mapping_at, text_at

ACM = "config-policy-controller"


def _entries(live: Json) -> list[Json]:
    """Oldest first, and without those of the status."""
    entries = (e for e in entries_at(live, "metadata", "managedFields") if not e.get("subresource"))
    return sorted(entries, key=lambda entry: text_at(entry, "time"))


def writers(live: Json) -> list[str]:
    return [text_at(entry, "manager") for entry in _entries(live)]


def last_writer(live: Json, path: FieldPath = ()) -> str:
    """Of that field. One that was removed has no manager, so the object's last other writer stands in."""
    steps = []
    for step in path:
        if isinstance(step, int):
            break
        steps.append(f"f:{step}")
    others = [entry for entry in _entries(live) if entry.get("manager") != FIELD_MANAGER]
    owners = [entry for entry in others if dig(entry, "fieldsV1", *steps) is not None]
    return text_at((owners or others or [{}])[-1], "manager") or "somebody"


def last_written(live: Json, *field: str) -> float:
    """0 if unknown."""
    entries = entries_at(live, "metadata", "managedFields")
    times = (text_at(entry, "time") for entry in entries if dig(entry, "fieldsV1", *field) is not None)
    return max(map(parse_timestamp, times), default=0)


def changed_at(live: Json) -> float:
    """When its spec last changed, be that by somebody else or in an earlier try."""
    if dig(live, "metadata", "generation") == 1:
        return parse_timestamp(text_at(live, "metadata", "creationTimestamp"))
    return last_written(live, "f:spec")


def with_acms_fields(wanted: Json, live: Json) -> Json:
    """`wanted`, with the live value of each field whose last writer is ACM. A list counts as one field."""
    for entry in _entries(live):
        if entry.get("manager") == ACM:
            wanted = _restored(wanted, live, mapping_at(entry, "fieldsV1"))
    return wanted


def _restored(wanted: Any, live: Any, owned: Json) -> Any:
    if not (owned and isinstance(live, dict)):
        return live
    result = dict(wanted) if isinstance(wanted, dict) else {}
    for key, value in live.items():
        if f"f:{key}" in owned:
            result[key] = _restored(result.get(key), value, owned[f"f:{key}"])
    return result
