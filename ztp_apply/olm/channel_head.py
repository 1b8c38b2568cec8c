"""The wait of a Subscription with `ztp-apply/approve: upgrades`, which ends at the head of its channel.

The Subscription is done when its current CSV has succeeded and the package's PackageManifest names that
CSV as the head. Nothing here rests on `AtLatestKnown`; `rules/channels.py` says why. If the head cannot be
read, the Subscription keeps waiting. PackageManifests cannot be watched, so these waits also poll.
"""

from contextlib import suppress

from ztp_apply.kube import paths
from ztp_apply.kube.client import METADATA
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import Refused
from ztp_apply.model import objects
from ztp_apply.model.objects import CATALOG_SOURCE, Json, text_at
from ztp_apply.model.outcome import Blocked, Cause, Mode, Reason, waiting
from ztp_apply.olm.changed_catalog import copies_of_catalog, why_packages_may_be_old
from ztp_apply.olm.reader import OlmReader, install_topics
from ztp_apply.olm.rules import channels, subscriptions
from ztp_apply.olm.rules import facts as olm
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context
from ztp_apply.state.row import RowPhase
from ztp_apply.state.target import Target

_POLL_EVERY = 4
_REPLACED = "ztp-apply/replaced-csv"


def await_channel_head(target: Target, subscription: Json) -> None:
    """Raise Blocked until a Subscription whose upgrades are approved has succeeded at its channel's head."""
    if target.state.was_dry_run or not follows_channel(target.context, target.manifest):
        return
    _require_declared_channel(target, target.manifest, subscription)
    _await_current_csv(target, subscription)
    package = _read_package(target, subscription)
    cause = channels.why_not_at_head(subscription, package)
    if cause:
        _wake_olm_if_stalled(target, subscription)
        raise _wait(target, subscription, subscriptions.why_no_next_plan(subscription) or cause)


def follows_channel(context: Context, manifest: Manifest) -> bool:
    """Return True if the Job approves this Subscription's upgrades at this point of the run.

    That ends once a later wave deletes the Subscription or its CatalogSource, or names another channel.
    """
    if not manifest.options.approves_upgrades:
        return False
    plan = context.plan
    declared = manifest.body()

    def has_begun_since(other: Manifest) -> bool:
        return plan.turn_of(manifest) < plan.turn_of(other) and context.progress.has_begun(other)

    for copy in filter(has_begun_since, context.for_this_version(plan.copies(manifest, True))):
        if copy.options.deletes or channels.differing_field(declared, copy.body()):
            return False
    catalogs = copies_of_catalog(context, olm.catalog_of(declared))
    latest = max(filter(has_begun_since, catalogs), key=plan.turn_of, default=None)
    return latest is None or not latest.options.deletes


def require_upgrade_in_channel(target: Target, manifest: Manifest, subscription: Json) -> None:
    """Raise Blocked unless the Subscription's pending CSV leads to the head of the manifest's channel."""
    _require_declared_channel(target, manifest, subscription)
    if objects.dig(subscription, "metadata", "generation") == 1:  # It has never had another channel.
        return
    if not channels.leads_to_head(subscription, _read_package(target, subscription)):
        message = (
            f"{olm.current_csv_of(subscription)} is not approved, as it does not lead to the head of the "
            f"channel that {subscriptions.title_of(subscription)} follows now: delete that Subscription "
            "and its CSV and rerun, or approve by hand"
        )
        raise _wait(target, subscription, Cause(Reason.APPROVAL_REFUSED, message))


def _require_declared_channel(target: Target, manifest: Manifest, subscription: Json) -> None:
    """Raise Blocked if the live Subscription follows another channel than its manifest declares."""
    declared = manifest.body()
    field = channels.differing_field(declared, subscription)
    if field:
        message = (
            f"no upgrade is approved, as spec.{field} of {subscriptions.title_of(subscription)} is "
            f"{text_at(subscription, 'spec', field)} and the payload declares "
            f"{text_at(declared, 'spec', field)}: edit it, or rerun with ztp-apply/on-existing: merge"
        )
        raise Blocked(waiting(Reason.APPROVAL_REFUSED, message, *install_topics(target.namespace)))


def _await_current_csv(target: Target, subscription: Json) -> None:
    """Raise Blocked until the CSV that OLM has chosen has succeeded. The diagnosis adds the cause."""
    name = olm.current_csv_of(subscription)
    reader = OlmReader(target.context)
    # The final check's word is the last, so it does not rest on a watch.
    read = reader.read_csv if target.state.phase is RowPhase.SUCCEEDED else reader.csv
    csv = read(target.namespace, name) if name else None
    if olm.phase_of(csv) == "Succeeded":
        return
    if not name:
        cause = Cause(Reason.SUBSCRIPTION_PENDING, "OLM has not chosen its CSV yet")
    elif csv and olm.csv_errors(csv):
        cause = Cause(Reason.OPERATOR_FAILED, f"its CSV {name} has failed")
    else:
        cause = Cause(Reason.OPERATOR_INSTALLING, f"its CSV {name} has not succeeded yet")
    subject = target.subject(subscription=target.manifest.name)
    # InstallPlans need no topic, as OLM names each new plan's CSV in the Subscription.
    topics = [target.topic, paths.CSVS.topic(target.namespace, name)] if name else [target.topic]
    raise Blocked(waiting(*cause, *topics, subject=subject))


def _wake_olm_if_stalled(target: Target, subscription: Json) -> None:
    """Have OLM resolve again, if it last failed because of a replaced CSV that has gone since.

    OLM does not notice that CSV's deletion, and would rest until its next resync, up to 15 minutes later.
    Any change of the Subscription's InstallPlan wakes it, so the Job annotates that, once for each step.
    """
    replaced = subscriptions.replaced_csv_in_the_way(subscription)
    plan = olm.plan_name_of(subscription)
    if not (replaced and plan) or target.context.mode is not Mode.APPLY:
        return
    if OlmReader(target.context).csv(target.namespace, replaced):
        return
    path = paths.INSTALL_PLANS.path(target.namespace, plan)
    with suppress(Refused):  # Without the plan or the right to it, OLM's resync ends the wait.
        if objects.annotations_of(target.client.get(path, accept=METADATA).body).get(_REPLACED) != replaced:
            patch = {"metadata": {"annotations": {_REPLACED: replaced}}}
            target.send(writes.merge_patch(path, patch), "OLM has not resolved it again")


def _read_package(target: Target, subscription: Json) -> Json:
    """Return the Subscription's PackageManifest, or raise Blocked with the reason that there is none."""
    key = olm.catalog_of(subscription)
    doubt = why_packages_may_be_old(target.context, key)
    if doubt:
        raise _wait(target, subscription, doubt)
    package = OlmReader(target.context).read_package(subscription)
    if package:
        return package
    catalog = target.client.get(paths.CATALOG_SOURCES.path(*key)).body_or_none
    title = objects.title(CATALOG_SOURCE.kind, *key)
    trouble = olm.catalog_trouble(catalog) if catalog else "does not exist"
    unknown = "the head of its channel is not known"
    if trouble:
        cause = Cause(Reason.CATALOG_UNAVAILABLE, f"{unknown}, as {title} {trouble}")
    else:
        missing = f"no PackageManifest {olm.package_of(subscription)} from {title}"
        cause = Cause(Reason.SUBSCRIPTION_PENDING, f"{unknown}, as the package server has {missing}")
    raise _wait(target, subscription, cause)


def _wait(target: Target, subscription: Json, cause: Cause) -> Blocked:
    """Return a wait that any change of the install or its catalog ends, and that polls too."""
    catalog = paths.CATALOG_SOURCES.topic(*olm.catalog_of(subscription))
    next_poll = target.context.loop.now() + _POLL_EVERY
    return Blocked(waiting(*cause, *install_topics(target.namespace), catalog, retry_by=next_poll))
