"""What the Job adds to an object that it creates."""

from ztp_apply.model.objects import CREATED_BY, Json, dig, entries_at, mapping_at, with_metadata
from ztp_apply.model.options import ANNOTATIONS


def marked(declared: Json, payload_id: str, owner: Json | None) -> Json:
    mark = {CREATED_BY: payload_id}
    body = with_metadata(declared, annotations=mapping_at(declared, "metadata", "annotations") | mark)
    owners = entries_at(declared, "metadata", "ownerReferences")
    if owner and all(other.get("uid") != owner["uid"] for other in owners):
        body = with_metadata(body, ownerReferences=[*owners, owner])
    if body["kind"] == "ImageStreamTag" and isinstance(repeated := dig(body, "tag", "annotations"), dict):
        # OpenShift refuses a tag whose annotations differ from the object's own.
        kept = {key: value for key, value in repeated.items() if key not in ANNOTATIONS}
        body["tag"] = body["tag"] | {"annotations": kept | mark}
    return body
