"""Whether a Subscription cannot install as things stand, as against being merely young."""

from ztp_apply.model.objects import Json, condition, namespace_of, text_at
from ztp_apply.model.outcome import Cause, Reason
from ztp_apply.model.store import Key
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.subscriptions import (
    IN_PROGRESS,
    OlmView,
    cause_of,
    installed_csv,
    why_unfinished,
)


def why_it_cannot_install(subscription: Json, view: OlmView, new_catalogs: set[Key]) -> Cause | None:
    """`new_catalogs` were made a moment ago, and their pods may be starting."""
    if olm.phase_of(installed_csv(subscription, view)) == "Succeeded":  # an upgrade on offer is no fault
        return None
    cause = why_unfinished(subscription, view)
    if cause is None or cause.reason is Reason.OPERATOR_INSTALLING:
        return None
    if cause.reason not in IN_PROGRESS and not _awaits_a_new_catalog(subscription, cause, view, new_catalogs):
        return cause
    if not any(map(olm.is_manual, view.subscriptions_in(namespace_of(subscription)))):
        return None
    why = "it is Manual" if olm.is_manual(subscription) else "its namespace has a Manual Subscription"
    return cause_of(subscription, Cause(Reason.APPROVAL_REQUIRED, f"{why}, so its plan will need approval"))


def _awaits_a_new_catalog(subscription: Json, cause: Cause, view: OlmView, new_catalogs: set[Key]) -> bool:
    key = olm.catalog_of(subscription)
    if cause.reason is Reason.CATALOG_UNAVAILABLE and view.catalogs and key in view.catalogs:
        return key in new_catalogs or olm.connection_of(view.catalogs[key]) in ("", "CONNECTING")
    if cause.reason is not Reason.RESOLUTION_FAILED:
        return False
    # OLM takes seconds to resolve again once a catalog is ready, and any global one that is down fails all.
    ready = {key for key, catalog in (view.catalogs or {}).items() if olm.connection_of(catalog) == "READY"}
    words = text_at(condition(subscription, "ResolutionFailed"), "message")
    return any(
        f"catalogsource {namespace}/{name}:" in words
        or f"from catalog {name} in namespace {namespace} " in words
        for namespace, name in new_catalogs | ready
    )
