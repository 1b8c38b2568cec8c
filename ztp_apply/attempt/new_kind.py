"""What a custom kind's CRD says about creating it right now. Asked once per kind, and again if it changes."""

import time
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA
from ztp_apply.kube.rules.looks import Look
from ztp_apply.kube.transport import JSON
from ztp_apply.model.objects import Json, condition, is_terminating, mapping_at, text_at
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
    path = paths.CRDS.path(name=topic.name)
    # A whole CRD can be a megabyte, and only a brand-new one has anything of use beyond its metadata.
    is_new = (
        target.context.cluster.discovery.arrived_at(target.resource.api_version, target.manifest.kind)
        is not None
    )
    look = target.client.look(path, accept=JSON if is_new else METADATA)
    created_at = text_at(look.reply.body, "metadata", "creationTimestamp")
    if look.found and not is_new and _age(look, created_at) < _POST_HOLD + 1:
        look = target.client.look(path)
    if not look.found:
        return look.wait() if look.unknown else None
    if is_terminating(look.body):  # the server lets some creates through, to be deleted with the CRD
        return waiting(
            Reason.KIND_TERMINATING, f"its CustomResourceDefinition {topic.name} is being deleted", topic
        )
    age = _age(look, text_at(condition(look.body, "Established"), "lastTransitionTime"))
    crd = {"metadata": mapping_at(look.body, "metadata")}
    return Definition(crd, target.context.loop.now() + _POST_HOLD - age)


def _age(look: Look, timestamp: str) -> float:
    """By the server's clock, which the Date header gives in whole seconds and ours may refine."""
    try:
        served_at = parsedate_to_datetime(look.reply.date).timestamp()
        now = time.time() if 0 <= time.time() - served_at < 1.5 else served_at
        return max(0, now - datetime.fromisoformat(timestamp).timestamp())
    except ValueError:  # a plain POST is always right, only slower
        return float("inf")
