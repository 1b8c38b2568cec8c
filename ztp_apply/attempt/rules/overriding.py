"""What is left of a manifest once a later one has had its say."""

from ztp_apply.model.objects import Json, with_metadata


def without_fields_of(earlier: Json, later: Json) -> Json:
    identity = {key: earlier["metadata"][key] for key in ("name", "namespace") if key in earlier["metadata"]}
    frame = {"apiVersion": earlier["apiVersion"], "kind": earlier["kind"]}
    return with_metadata(_remainder(earlier, later) | frame, **identity)


def _remainder(earlier: Json, later: Json) -> Json:
    left = {}
    for key, value in earlier.items():
        if later.get(key) is None:
            left[key] = value
        elif (
            isinstance(value, dict)
            and isinstance(later[key], dict)
            and (rest := _remainder(value, later[key]))
        ):
            left[key] = rest
    return left
