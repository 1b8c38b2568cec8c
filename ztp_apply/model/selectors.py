"""Label selectors."""

from ztp_apply.model.objects import Json, entries_at, mapping_at, text_at


def matches(selector: Json, labels: Json) -> bool:
    """An empty selector matches everything."""
    has_labels = mapping_at(selector, "matchLabels").items() <= labels.items()
    return has_labels and all(_holds(entry, labels) for entry in entries_at(selector, "matchExpressions"))


def _holds(expression: Json, labels: Json) -> bool:
    key, values = text_at(expression, "key"), expression.get("values")
    is_in = key in labels and isinstance(values, list) and labels[key] in values
    results = {"In": is_in, "NotIn": not is_in, "Exists": key in labels, "DoesNotExist": key not in labels}
    return results.get(text_at(expression, "operator"), False)
