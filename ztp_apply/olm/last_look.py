"""One look at the payload's Subscriptions before the run ends. It never waits for OLM."""

from ztp_apply.model.objects import SUBSCRIPTION, Json, namespace_of
from ztp_apply.model.outcome import Cause, Outcome, Reason
from ztp_apply.model.store import Key, Objects
from ztp_apply.olm import declared, resources
from ztp_apply.olm.approve import denied_approvals
from ztp_apply.olm.reader import NoAnswerError, Reader, reader_of
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.outlook import why_it_cannot_install
from ztp_apply.payload.manifest import Manifest
from ztp_apply.target.context import Context

_CATALOG_STARTS_WITHIN = 120


def subscription_warnings(context: Context) -> list[tuple[Manifest, Cause]] | Outcome:
    """An Outcome says that the look has to be repeated."""
    placed = {
        declared.key_of(context, manifest): manifest
        for manifest in declared.in_payload(context, SUBSCRIPTION)
        if context.history(manifest).written
    }
    try:
        causes = _causes(context, set(placed)) if placed else {}
    except NoAnswerError as error:
        return [] if error.look.denied else error.look.wait()
    warned = denied_approvals(context)
    return [
        (placed[key], cause)
        for key, cause in causes.items()
        if not (key in warned and cause.reason is Reason.APPROVAL_REQUIRED)
    ]


def _causes(context: Context, keys: set[Key]) -> dict[Key, Cause]:
    reader = reader_of(context)
    # The watches cost no request, but may lag behind this run's writes: only good news is taken from them.
    followed = [context.cluster.watches.followed(resource.collection) for resource in resources.LISTED]
    is_followed = None not in followed and keys <= set(followed[0] or ())
    if is_followed and not _judge(context, reader, keys, followed):
        return {}
    (subscriptions,) = reader.collections(resources.SUBSCRIPTIONS, fresh=True)
    if subscriptions is None or all(
        _is_running(reader, subscriptions[key]) for key in keys & subscriptions.keys()
    ):
        return {}
    return _judge(
        context, reader, keys, [subscriptions, *reader.collections(*resources.LISTED[1:], fresh=True)]
    )


def _is_running(reader: Reader, subscription: Json) -> bool:
    name = olm.installed_csv_of(subscription)
    return bool(name) and olm.phase_of(reader.csv(namespace_of(subscription), name)) == "Succeeded"


def _judge(context: Context, reader: Reader, keys: set[Key], found: list[Objects | None]) -> dict[Key, Cause]:
    if (view := reader.view_of(found)) is None:
        return {}
    new_catalogs = _new_catalogs(context)
    return {
        key: cause
        for key in sorted(keys & view.subscriptions.keys())
        if (cause := why_it_cannot_install(view.subscriptions[key], view, new_catalogs))
    }


def _new_catalogs(context: Context) -> set[Key]:
    since = context.loop.now() - _CATALOG_STARTS_WITHIN
    return {
        declared.key_of(context, manifest)
        for manifest in declared.in_payload(context, resources.CATALOG_SOURCE)
        if (wrote_at := context.history(manifest).wrote_at) is not None and wrote_at > since
    }
