"""Finds where a kind is served. An object lives on when the version that names it is no longer served."""

from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.model.objects import entries_at, group_of, text_at
from ztp_apply.model.outcome import Outcome
from ztp_apply.target.context import Context, not_served


def in_any_version(context: Context, api_version: str, kind: str) -> Resource | Outcome | None:
    """None if the server says that there is no such kind."""
    discovery, group = context.cluster.discovery, group_of(api_version)
    if isinstance(answer := discovery.peek(api_version, kind), Resource):
        return answer
    look = context.client.look(f"/apis/{group}" if group else "/api")
    if not (look.found or look.absent):
        return look.wait()
    versions = [text_at(entry, "groupVersion") for entry in entries_at(look.reply.body, "versions")]
    for version in versions if group else ["v1"]:
        answer = discovery.lookup(version, kind, fresh=True)
        if not isinstance(answer, Unserved):
            return answer
        if answer.error:
            return not_served(version, kind, answer)
    return None
