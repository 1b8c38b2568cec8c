"""Where a manifest's write is carried out: sent, rehearsed in a dry run, or reported on a late start."""

from ztp_apply.kube.rules.replies import Reply, reason_for, warnings_of
from ztp_apply.kube.rules.writes import Write
from ztp_apply.model import kinds
from ztp_apply.model.outcome import SERVER_TROUBLE, Mode, Outcome, Reason, waiting
from ztp_apply.target.target import Target


def carry_out(target: Target, write: Write, due: str) -> Reply | Outcome:
    """The server's reply, or an Outcome if nothing was sent. `due` is what a late start says instead."""
    context, history = target.context, target.history
    if failure := target.strict_failure():
        return failure
    if context.mode is Mode.LOOK:
        return waiting(Reason.NOT_IN_PLACE, due)
    if context.mode is Mode.DRY_RUN:
        result = rehearse(target, write, context.settings.strict)
        history.was_rehearsed |= isinstance(result, Reply) and result.ok
        return result
    reply = target.client.send(write, strict=context.settings.strict)
    target.warnings += warnings_of(reply)
    if reply.ok or reason_for(reply) in SERVER_TROUBLE:
        history.wrote_at = context.loop.now()
    return reply


def rehearse(target: Target, write: Write, strict: bool = False) -> Reply | Outcome:
    """A server-side dry run, in any mode. An Outcome if this kind has none."""
    if target.manifest.group_kind in kinds.IGNORE_DRY_RUN:
        return waiting(
            Reason.CANNOT_CHECK_YET, f"the server would carry out a dry run of a {target.manifest.kind}"
        )
    reply = target.client.send(write, dry_run=True, strict=strict)
    target.warnings += warnings_of(reply)
    return reply
