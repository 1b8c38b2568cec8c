"""Explains why a Subscription has not installed its operator.

`why_unfinished` tries the possible causes in a fixed order: the OperatorGroup, a failed plan, the CSV, a
pending plan, the catalog, and last what OLM's resolver says. The Subscription's own conditions come last
because they go stale, and because OLM writes none at all for some faults, such as a missing OperatorGroup.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ztp_apply.model import objects
from ztp_apply.model.objects import Json, Key, Objects, condition, is_true, namespace_of, text_at, title
from ztp_apply.model.outcome import Cause, Reason
from ztp_apply.olm.rules import facts as olm

# These causes end by themselves. With any other, a Subscription cannot install as things stand.
IN_PROGRESS = (Reason.OPERATOR_INSTALLING, Reason.BUNDLE_UNPACKING, Reason.SUBSCRIPTION_PENDING)


@dataclass(frozen=True)
class OlmView:
    """OLM's objects in the whole cluster. None stands for a collection that could not be read."""

    subscriptions: Objects
    plans: Objects
    groups: Objects | None
    catalogs: Objects | None
    csv: Callable[[str, str], Json | None]
    package: Callable[[Json], Json | None]  # This returns a Subscription's PackageManifest.

    def plans_in(self, namespace: str) -> list[Json]:
        return [self.plans[namespace, name] for name in self._plan_names.get(namespace, ())]

    def subscriptions_in(self, namespace: str) -> Iterator[Json]:
        return (self.subscriptions[key] for key in self.subscriptions if key[0] == namespace)

    @cached_property
    def _plan_names(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for namespace, name in self.plans:
            found[namespace].append(name)
        return found


def title_of(subscription: Json) -> str:
    return title("Subscription", namespace_of(subscription), objects.name_of(subscription))


def wanted_csv(subscription: Json, view: OlmView) -> str:
    """Return the CSV that the Subscription is to get. Its status can lag, so the plans are asked too."""
    named = olm.current_csv_of(subscription) or olm.installed_csv_of(subscription)
    if named:
        return named
    for plan in view.plans_in(namespace_of(subscription)):
        for step in olm.steps(plan, "Subscription"):
            if text_at(step, "resource", "name") == objects.name_of(subscription):
                return text_at(step, "resolving")
        if is_plan_of(subscription, plan):
            csvs = olm.planned_csvs(plan)
            named_alike = [csv for csv in csvs if csv.startswith(f"{olm.package_of(subscription)}.")]
            if named_alike or len(csvs) == 1:
                return (named_alike or csvs)[0]
    return ""


def installed_csv(subscription: Json, view: OlmView) -> Json | None:
    """Return the CSV that the Subscription's status names as installed, if it exists."""
    name = olm.installed_csv_of(subscription)
    return view.csv(namespace_of(subscription), name) if name else None


def is_plan_of(subscription: Json, plan: Json) -> bool:
    """Return True if the Subscription refers to this plan, or refers to none yet and owns it."""
    referred = olm.plan_name_of(subscription)
    if referred:
        return referred == objects.name_of(plan)
    uid = text_at(subscription, "metadata", "uid")
    return any(owner.get("uid") == uid for owner in objects.owners_of(plan))


def why_unfinished(subscription: Json, view: OlmView) -> Cause | None:
    """Return the first cause that keeps the Subscription's CSV from succeeding, or None if it has."""
    namespace = namespace_of(subscription)
    wanted = wanted_csv(subscription, view)
    may_exist = wanted and not _is_still_planned(subscription, wanted, view)
    csv = view.csv(namespace, wanted) if may_exist else None
    if olm.phase_of(csv) == "Succeeded":
        return None
    if csv is None:
        installed = installed_csv(subscription, view)
        if olm.phase_of(installed) != "Succeeded":  # A broken operator matters more than its pending upgrade.
            csv = installed
    cause = (
        _operator_group(namespace, view)
        or _failed_plan(subscription, view)
        or (csv and why_csv_unfinished(csv))
        or _pending_plan(subscription, wanted, view)
        or _catalog(subscription, view)
        or _resolution(subscription, view)
        or Cause(Reason.SUBSCRIPTION_PENDING, "OLM has not acted on it yet")
    )
    return cause_of(subscription, cause)


def _is_still_planned(subscription: Json, csv: str, view: OlmView) -> bool:
    """Return True if a running plan has not created the CSV yet, so that a request for it is in vain."""
    plans = [plan for plan in view.plans_in(namespace_of(subscription)) if csv in olm.planned_csvs(plan)]
    steps = [step for plan in plans for step in olm.steps(plan, "ClusterServiceVersion")]
    return (
        not olm.installed_csv_of(subscription)
        and {olm.phase_of(plan) for plan in plans} == {"Installing"}
        and {step.get("status") for step in steps} == {"Unknown"}
    )


def cause_of(subscription: Json, cause: Cause) -> Cause:
    """Return the cause, with a message that begins with the Subscription that it is about."""
    link = "is not installed yet:" if cause.reason in IN_PROGRESS else "cannot install because"
    return Cause(cause.reason, f"{title_of(subscription)} {link} {cause.message}")


def why_csv_unfinished(csv: Json) -> Cause | None:
    """Return why a CSV has not succeeded, or None if it has."""
    phase = olm.phase_of(csv)
    csv_title = title("ClusterServiceVersion", *objects.key_of(csv))
    if phase == "Succeeded":
        return None
    errors = olm.csv_errors(csv)
    if errors:
        return Cause(Reason.OPERATOR_FAILED, f"{csv_title} is Failed: {'; '.join(errors)}")
    details = [text_at(csv, "status", "reason"), text_at(csv, "status", "message")]
    words = [f"{csv_title} is {phase or 'new'}", *details]
    return Cause(Reason.OPERATOR_INSTALLING, ": ".join(filter(None, words)))


def in_the_way(namespace: str, csv: str) -> Cause:
    """Return the cause for a CSV that is left from an earlier install, and blocks the next."""
    csv_title = title("ClusterServiceVersion", namespace, csv)
    message = f"{csv_title} is not referenced by a Subscription, and is in the way: delete it"
    return Cause(Reason.RESOLUTION_FAILED, message)


def _leftover_csv(subscription: Json) -> str:
    """Return the CSV of an earlier install that OLM says no Subscription refers to, if there is one."""
    if olm.current_csv_of(subscription) or not is_true(subscription, "ResolutionFailed"):
        return ""
    return _unreferenced_csv(text_at(condition(subscription, "ResolutionFailed"), "message"))


def _unreferenced_csv(words: str) -> str:
    """Return the CSV that a resolution error says has no Subscription, or "" if it names none."""
    found = re.search(r"clusterserviceversion (\S+) exists and is not referenced by a subscription", words)
    return found[1] if found else ""


def _operator_group(namespace: str, view: OlmView) -> Cause | None:
    """Return a cause unless the namespace has exactly one OperatorGroup."""
    if view.groups is None:
        return None
    names = sorted(name for group_namespace, name in view.groups if group_namespace == namespace)
    if not names:
        return Cause(Reason.OPERATOR_GROUP_MISSING, "its namespace has no OperatorGroup")
    if len(names) > 1:
        found = f"{len(names)} OperatorGroups ({', '.join(names)})"
        message = f"its namespace has {found} and OLM needs exactly one"
        return Cause(Reason.OPERATOR_GROUP_AMBIGUOUS, message)
    return None


def _failed_plan(subscription: Json, view: OlmView) -> Cause | None:
    """Return a cause if the Subscription's InstallPlan has failed."""
    own = [plan for plan in view.plans_in(namespace_of(subscription)) if is_plan_of(subscription, plan)]
    for plan in own:
        if olm.phase_of(plan) == "Failed":
            words = text_at(plan, "status", "message") or text_at(condition(plan, "Installed"), "message")
            return Cause(Reason.INSTALL_PLAN_FAILED, f"{olm.plan_title(plan)} failed: {words}")
    if not own and is_true(subscription, "InstallPlanFailed"):
        words = text_at(condition(subscription, "InstallPlanFailed"), "message")
        return Cause(Reason.INSTALL_PLAN_FAILED, f"its InstallPlan failed: {words}")
    return None


def _pending_plan(subscription: Json, wanted: str, view: OlmView) -> Cause | None:
    """Return a cause if a plan for the wanted CSV is running, or awaits approval."""
    plans = view.plans_in(namespace_of(subscription))
    for plan in plans:
        is_running = olm.is_approved(plan) and olm.phase_of(plan) not in ("Complete", "Failed")
        if is_running and wanted in olm.planned_csvs(plan):
            return Cause(Reason.OPERATOR_INSTALLING, f"{olm.plan_title(plan)} is installing {wanted}")
    for plan in plans:
        if is_plan_of(subscription, plan) and olm.awaits_approval(plan):
            installed = olm.installed_csv_of(subscription)
            what = f"the upgrade from {installed} to {wanted}" if installed else wanted
            message = f"{olm.plan_title(plan)} for {what} awaits manual approval"
            others = [csv for csv in olm.planned_csvs(plan) if csv != wanted]
            if others:
                message += f", and also installs {objects.listing(others)}"
            return Cause(Reason.APPROVAL_REQUIRED, message)
    return None


def _catalog(subscription: Json, view: OlmView) -> Cause | None:
    """Return a cause if the Subscription's CatalogSource is missing or not ready."""
    key = olm.catalog_of(subscription)
    if view.catalogs is None:
        return None
    if key not in view.catalogs:
        return Cause(Reason.CATALOG_UNAVAILABLE, f"{title('CatalogSource', *key)} does not exist")
    trouble = olm.catalog_trouble(view.catalogs[key])
    if trouble:
        return Cause(Reason.CATALOG_UNAVAILABLE, f"{title('CatalogSource', *key)} {trouble}")
    return None


def _resolution(subscription: Json, view: OlmView) -> Cause | None:
    """Return a cause if the Subscription's conditions say that it does not resolve or unpack."""
    leftover = _leftover_csv(subscription)
    if leftover:
        if view.csv(namespace_of(subscription), leftover) is None:
            return Cause(Reason.SUBSCRIPTION_PENDING, f"OLM has not resolved it since {leftover} was deleted")
        return in_the_way(namespace_of(subscription), leftover)
    if is_true(subscription, "ResolutionFailed"):
        words = text_at(condition(subscription, "ResolutionFailed"), "message")
        return Cause(Reason.RESOLUTION_FAILED, f"{_culprit(subscription, words, view)}: {words}")
    return _unpacking(subscription)


def why_no_next_plan(subscription: Json) -> Cause | None:
    """Return what OLM says keeps it from planning the next upgrade of an installed operator, if anything."""
    if is_true(subscription, "ResolutionFailed") and not replaced_csv_in_the_way(subscription):
        words = text_at(condition(subscription, "ResolutionFailed"), "message")
        return Cause(Reason.RESOLUTION_FAILED, f"its next upgrade does not resolve: {words}")
    return _unpacking(subscription)


def replaced_csv_in_the_way(subscription: Json) -> str:
    """Return the replaced CSV because of which OLM has failed to resolve, or "" if there is none.

    A healthy upgrade fails so between two steps, as OLM finds two CSVs of one package.
    """
    if not is_true(subscription, "ResolutionFailed"):
        return ""
    csv = _unreferenced_csv(text_at(condition(subscription, "ResolutionFailed"), "message"))
    return csv if olm.csv_stem(csv) == olm.csv_stem(olm.current_csv_of(subscription)) else ""


def _unpacking(subscription: Json) -> Cause | None:
    """Return a cause if the Subscription's bundle is being unpacked, or has failed to."""
    if is_true(subscription, "BundleUnpackFailed"):
        words = text_at(condition(subscription, "BundleUnpackFailed"), "message")
        return Cause(Reason.BUNDLE_UNPACK_FAILED, f"its bundle did not unpack: {words}")
    if is_true(subscription, "BundleUnpacking"):
        found = condition(subscription, "BundleUnpacking")
        words = text_at(found, "message") or text_at(found, "reason")
        return Cause(Reason.BUNDLE_UNPACKING, f"its bundle is being unpacked: {words}")
    return None


def _culprit(subscription: Json, words: str, view: OlmView) -> str:
    """Return which Subscription or catalog a resolution error is really about.

    OLM resolves a namespace as a whole, against every global catalog, and gives all the same error.
    """
    namespace = namespace_of(subscription)
    own_catalog = "/".join(olm.catalog_of(subscription))
    found = re.search(r"error using catalogsource ([^\s:]+)", words)
    if found and found[1] != own_catalog:
        return f"another catalog, CatalogSource {found[1]}, breaks resolution"
    named = re.findall(r"subscription ([-a-z0-9.]*[a-z0-9]) (?:exists|requires)", words)
    siblings = [name for name in named if (namespace, name) in view.subscriptions]
    if siblings and objects.name_of(subscription) not in siblings:
        return f"its sibling {title('Subscription', namespace, siblings[0])} does not resolve"
    if named and not siblings:
        return f"OLM has not resolved it since its sibling {named[0]} was deleted (annotate it, and OLM will)"
    return "it does not resolve"


def why_it_cannot_install(subscription: Json, view: OlmView, new_catalogs: set[Key]) -> Cause | None:
    """Return why the Subscription will not install by itself, or None if it has or is on its way.

    `new_catalogs` were written a moment ago, so their pods may still be starting.
    """
    if olm.phase_of(installed_csv(subscription, view)) == "Succeeded":  # A pending upgrade is no fault.
        return None
    cause = why_unfinished(subscription, view)
    if cause is None or cause.reason is Reason.OPERATOR_INSTALLING:
        return None
    if cause.reason not in IN_PROGRESS and not _awaits_a_new_catalog(subscription, cause, view, new_catalogs):
        return cause
    if not any(map(olm.is_manual, view.subscriptions_in(namespace_of(subscription)))):
        return None
    why = "it is Manual" if olm.is_manual(subscription) else "its namespace has a Manual Subscription"
    return cause_of(
        subscription, Cause(Reason.APPROVAL_REQUIRED, f"{why}, so its InstallPlan needs approval")
    )


def _awaits_a_new_catalog(subscription: Json, cause: Cause, view: OlmView, new_catalogs: set[Key]) -> bool:
    """Return True if the cause is only that a catalog is starting, or has just become ready."""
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
