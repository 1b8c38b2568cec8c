"""Has a create that a webhook refused tried again as soon as the operator or the webhook's endpoints change.

Some operators make an object of their own a second after their webhook serves, so a backoff loses the race.
"""

from contextlib import suppress
from dataclasses import replace

from ztp_apply.model.outcome import Outcome, Reason, State, Topic
from ztp_apply.olm import resources
from ztp_apply.olm.reader import NoAnswerError, reader_of
from ztp_apply.olm.rules.webhooks import service_namespace
from ztp_apply.target.context import Context
from ztp_apply.target.target import Target

# An endpoint is announced a moment before the node routes to it, so quick tries follow each change.
_QUICK_FOR, _QUICK_PAUSE = 1.5, 0.2
_COLLECTIONS = (resources.CSVS.collection, resources.ENDPOINT_SLICES.collection)
_CONVERSION = "(conversion)"


def operator_namespaces(target: Target) -> set[str]:
    """Where the webhook hold has seen an operator of this kind."""
    return target.context.shared(("operator namespaces", target.resource), set)


def woken_early(target: Target, outcome: Outcome) -> Outcome:
    """The same outcome, with topics beside its backoff if a webhook is in the way."""
    is_uncallable = outcome.reason is Reason.WEBHOOK_UNAVAILABLE
    is_denied = outcome.reason is Reason.ADMISSION_DENIED and outcome.message.startswith("admission webhook")
    if outcome.state is not State.WAITING or not (is_uncallable or is_denied):
        return outcome
    operators = operator_namespaces(target).copy()
    services = {service_namespace(outcome.message)} - {""} if is_uncallable else set()
    topics = [resources.ENDPOINT_SLICES.topic(namespace) for namespace in sorted(services | operators)]
    with suppress(NoAnswerError):
        if services - operators and reader_of(target.context).olm_is_served():
            operators |= services
    topics += [resources.CSVS.topic(namespace) for namespace in sorted(operators)]

    subject = outcome.subject
    if subject and not subject.webhook:  # without a name, the diagnosis would take the kind for missing
        subject = subject._replace(webhook=_CONVERSION)
    if _changed_just_now(target.context, topics):
        outcome = replace(outcome, retry_by=min(outcome.retry_by, target.context.loop.now() + _QUICK_PAUSE))
    return replace(outcome, topics=(*outcome.topics, *topics), subject=subject)


def _changed_just_now(context: Context, topics: list[Topic]) -> bool:
    def listen() -> dict[Topic, float]:
        changed_at: dict[Topic, float] = {}

        def on_event(topic: Topic) -> None:
            if topic.name and topic.collection in _COLLECTIONS:
                changed_at[topic._replace(name="")] = context.loop.now()

        context.cluster.watches.listeners.append(on_event)
        return changed_at

    changed_at, since = context.shared("webhook changes", listen), context.loop.now() - _QUICK_FOR
    return any(changed_at.get(topic, since) > since for topic in topics)
