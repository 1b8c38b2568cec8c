"""A manifest without a name: done when any one object of its kind, in its namespace, matches it."""

from ztp_apply.existing.rules.difference import differences
from ztp_apply.model.outcome import Outcome, Reason, State, waiting
from ztp_apply.target.target import Target


def await_any(target: Target) -> Outcome:
    wanted = target.declared | {"status": target.manifest.declared_status()}
    for page in target.client.pages(target.collection, size=50):
        if not page.found:
            return target.unanswered(page)
        frame = {"apiVersion": target.manifest.api_version, "kind": target.manifest.kind}
        if any(not differences(wanted, frame | item) for item in page.items):
            return Outcome(State.UNCHANGED, Reason.ALREADY_EXISTS)
    return waiting(Reason.NOT_AS_DECLARED, "none matches yet", target.topic)
