"""One look at the payload's Subscriptions before the run ends. It never waits for OLM."""

from ztp_apply.model.outcome import Cause, Outcome
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context


def subscription_warnings(context: Context) -> list[tuple[Manifest, Cause]] | Outcome:
    """An Outcome says that the look has to be repeated."""
    return []
