"""What is left of a manifest once a later one has had its say."""

from ztp_apply.model.objects import Json, with_metadata

Paths = tuple[tuple[str, ...], ...]


def without_fields_of(earlier: Json, later: Json, replaced: Paths) -> Json:
    """A field that `earlier` replaces whole goes whole, if `later` adds to it."""
    identity = {key: earlier["metadata"][key] for key in ("name", "namespace") if key in earlier["metadata"]}
    frame = {"apiVersion": earlier["apiVersion"], "kind": earlier["kind"]}
    return with_metadata(_remainder(earlier, later, replaced, ()) | frame, **identity)


def _remainder(earlier: Json, later: Json, replaced: Paths, path: tuple[str, ...]) -> Json:
    left = {}
    for key, value in earlier.items():
        if later.get(key) is None:
            left[key] = value
        elif isinstance(value, dict) and isinstance(later[key], dict) and (*path, key) not in replaced:
            rest = _remainder(value, later[key], replaced, (*path, key))
            if rest:
                left[key] = rest
    return left
