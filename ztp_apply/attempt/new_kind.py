"""What a custom kind's CRD says about creating it right now. Asked once per kind, and again if it changes."""

import time
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.client import FROM_CACHE, METADATA
from ztp_apply.kube.watches import short_metadata
from ztp_apply.model.objects import Json, is_terminating, text_at
from ztp_apply.model.outcome import Mode, Outcome, Reason, Topic, waiting
from ztp_apply.target.target import Target

_POST_HOLD = 2  # the server sleeps on a POST until the CRD has been established for this long


class Definition(NamedTuple):
    crd: Json  # only its metadata
    posts_held_until: float


def definition_of(target: Target) -> Definition | Outcome | None:
    """None for a kind that has no CRD, or whose CRD the Job may not read. A wait if the CRD is going."""
    if not target.resource.crd_name:
        return None
    topic = paths.CRDS.topic(name=target.resource.crd_name)
    return target.context.once(topic, lambda: _examine(target, topic), until=topic)


def holds_posts(target: Target) -> bool:
    definition = definition_of(target)
    if not isinstance(definition, Definition) or target.context.mode is not Mode.APPLY:
        return False
    return target.context.loop.now() < definition.posts_held_until


def _examine(target: Target, topic: Topic) -> Definition | Outcome | None:
    context, date = target.context, ""
    crd = (context.cluster.watches.followed(paths.CRDS.collection) or {}).get(("", topic.name))
    if crd is None:
        look = target.client.look(paths.CRDS.path(name=topic.name), FROM_CACHE, METADATA)
        if not look.found:
            return look.wait() if look.unknown else None
        crd, date = short_metadata(look.body), look.reply.date
    if is_terminating(crd):  # the server lets some creates through, to be deleted with the CRD
        message = f"its CustomResourceDefinition {topic.name} is being deleted"
        return waiting(Reason.KIND_TERMINATING, message, topic)
    established_at = context.cluster.discovery.arrived_at(target.resource.api_version, target.manifest.kind)
    if established_at is None:
        established_at = context.loop.now() - _age(crd, date)
    return Definition(crd, established_at + _POST_HOLD)


def _age(crd: Json, date: str) -> float:
    """By the server's clock, if a Date header gives it. That is in whole seconds, so ours may refine it."""
    now = time.time()
    try:
        served_at = parsedate_to_datetime(date).timestamp() if date else now
        created_at = datetime.fromisoformat(text_at(crd, "metadata", "creationTimestamp")).timestamp()
    except ValueError:  # a plain POST is always right, only slower
        return float("inf")
    return max(0, (now if 0 <= now - served_at < 1.5 else served_at) - created_at)
