"""Why the server has refused a merge."""

import re
from typing import Any

from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.model.objects import Json, entries_at, text_at
from ztp_apply.model.outcome import Reason

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_IMMUTABLE = re.compile(
    r"(?<![\w.])immutable\b|updates to .* are forbidden"
    r"|(may|must|can) ?not (change|be (changed|updated|modified))"
)


def is_about_the_object(reply: Reply) -> bool:
    """Rather than about the server, or the Job's rights."""
    return reason_for(reply) in (Reason.INVALID, Reason.ADMISSION_DENIED)


def is_immutable(reply: Reply) -> bool:
    """By the server's own words: the object's name and the values that it quotes may say anything."""
    causes = [text_at(cause, "message") for cause in entries_at(reply.body, "details", "causes")]
    texts = (re.sub(_QUOTED, "", text) for text in causes or [reply.message])
    return reason_for(reply) is Reason.INVALID and any(map(_IMMUTABLE.search, texts))


def without_the_object(reply: Reply) -> Reply:
    """The refusal of a patch that cannot be decoded quotes the whole patched object."""
    if not any(cause.get("field") == "patch" for cause in entries_at(reply.body, "details", "causes")):
        return reply
    message = re.sub(rf"^.*?patch: Invalid value: {_QUOTED}: ", "", reply.message)
    return Reply(reply.status, {"kind": "Status", "message": message}, warnings=reply.warnings)


def complaints(reply: Reply) -> set[tuple[str, str]]:
    """Each faulty field and its kind of fault, wherever in a list it stands."""
    causes = entries_at(reply.body, "details", "causes")
    return {(re.sub(r"\[\d+\]", "[]", text_at(c, "field")), text_at(c, "reason")) for c in causes}


def replaceable_around(reply: Reply, declared: Json) -> set[tuple[str, ...]]:
    """For each faulty field, the nearest one around it that ztp-apply/replace could name."""
    found = set()
    for faulty, _ in complaints(reply):
        value: Any = declared
        path: tuple[str, ...] = ()
        for step in faulty.partition("[")[0].split("."):
            if not isinstance(value, dict) or step not in value:
                break
            value, path = value[step], (*path, step)
        found.add(path)
    return found - {(), ("metadata",)}
