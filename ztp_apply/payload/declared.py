"""What a manifest means to store: no status, no instructions, nothing that a server filled in."""

import hashlib
import json

from ztp_apply.model import options
from ztp_apply.model.objects import CREATED_BY, Json, mapping_at, with_metadata

_SERVER_OWNED = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)
_NEVER_STORED = frozenset({CREATED_BY, *options.ANNOTATIONS})


def declared(obj: Json) -> Json:
    metadata = {key: value for key, value in mapping_at(obj, "metadata").items() if key not in _SERVER_OWNED}
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = {k: v for k, v in annotations.items() if k not in _NEVER_STORED}
        if not metadata["annotations"]:
            del metadata["annotations"]
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def generated_name(body: Json) -> str:
    """From the content, as a name that the server picks would differ after a restart, and make a twin."""
    annotations = {k: v for k, v in mapping_at(body, "metadata", "annotations").items() if k != options.WAVE}
    content = json.dumps(with_metadata(body, annotations=annotations), sort_keys=True)
    suffix = hashlib.sha256(content.encode()).hexdigest()[:10]
    prefix: str = body["metadata"]["generateName"]
    return prefix[: 63 - len(suffix)] + suffix
