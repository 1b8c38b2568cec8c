"""Traces a waiting manifest to what should bring its kind, and so to the cause of the wait.

A manifest asks by its `Subject`. For a missing kind, the search goes from firm evidence to weak: a
Subscription that is known to bring the kind, then OpenShift itself, then a Subscription or ClusterExtension
whose kinds are not known yet. The last is only called a likely cause. Nothing is concluded from objects
that could not be read.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ztp_apply.model import matching, objects
from ztp_apply.model.kinds import capability_for
from ztp_apply.model.objects import GroupKind, Json, Key, condition, is_true, mapping_at, name_of, text_at
from ztp_apply.model.outcome import Cause, Reason, Subject
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules import subscriptions
from ztp_apply.olm.rules.providers import has_plan, providers
from ztp_apply.olm.rules.subscriptions import OlmView, wanted_csv

NO_OLM = OlmView({}, {}, None, None, lambda *_: None, lambda _: None)
_NO_ERROR = ("", "Succeeded", "RollingOut")
_NAME_LABEL = "olm.operatorframework.io/metadata.name"


@dataclass(frozen=True)
class OtherSources:
    """What is known of the other sources of kinds: OpenShift itself, and OLM v1."""

    # The ClusterVersion is empty if it cannot be read, and None where the cluster is no OpenShift.
    cluster_version: Callable[[], Json | None] = lambda: None
    extensions: tuple[
        Json, ...
    ] = ()  # These are the payload's ClusterExtensions, as they are on the cluster.
    cluster_catalogs: list[Json] | None = None
    # This is False if something that installs operators could not be read, or is still to be created.
    is_whole: bool = True


class _Suspect(NamedTuple):
    """An unfinished install that may bring a missing kind, though nothing says that it does."""

    title: str
    package: str
    namespace: str
    cause: Cause


class OlmDiagnosis:
    """Explains waits from one view of the cluster. It judges each Subscription once, however many ask."""

    def __init__(self, view: OlmView, others: OtherSources | None = None) -> None:
        self._view = view
        self._others = others or OtherSources()
        self._why = cache(lambda key: subscriptions.why_unfinished(view.subscriptions[key], view))
        self._providers = cache(lambda kind: providers(kind, view))
        self._unplanned = cache(self._find_unplanned)

    def of(self, subject: Subject) -> Cause | None:
        """Return the cause of the subject's wait, or None if there is nothing to add to its own reason."""
        if subject.subscription:
            key = subject.namespace, subject.subscription
            return self._why(key) if key in self._view.subscriptions else None
        if subject.operator:
            return self._of_operator(subject.operator)
        if subject.csv:
            return self._of_csv(*subject.csv)
        kind = GroupKind(subject.group, subject.kind)
        return self._of_webhook(kind, subject.webhook) if subject.webhook else self._of_kind(kind, subject)

    def _of_kind(self, kind: GroupKind, subject: Subject) -> Cause | None:
        """Return why a kind is not served."""
        found = self._providers(kind)
        if found:
            nearest = sorted(found, key=lambda key: key[0] != subject.namespace)
            return next(filter(None, map(self._why, nearest)), None)
        if capability_for(kind) is not None:
            cause = why_missing(kind, self._others.cluster_version())
            if cause:
                return cause
        near = [suspect for suspect in self._unplanned() if suspect.namespace == subject.namespace]
        suspects = near + self._unfinished_extensions()
        if suspects:
            return _likeliest(suspects, subject)
        # Without a plan, nothing tells what a Subscription elsewhere brings.
        is_on_its_way = any(s.cause.reason in subscriptions.IN_PROGRESS for s in self._unplanned())
        if is_on_its_way or not self._others.is_whole:
            return None
        message = f"no operator that is installed or on its way lists {kind.kind} in {kind.group}"
        if self._unplanned():
            message += "; a Subscription in another namespace has no InstallPlan yet, and may bring it"
        return Cause(Reason.NO_PROVIDER, message)

    def _of_operator(self, name: str) -> Cause | None:
        """Return why an Operator is not running. OLM labels its Subscription with its name, cut if long."""
        for key, subscription in self._view.subscriptions.items():
            is_labelled = f"operators.coreos.com/{name}" in objects.labels_of(subscription)
            if is_labelled or name == f"{olm.package_of(subscription)}.{key[0]}":
                return self._why_not_running(key)
        return None

    def _of_csv(self, namespace: str, name: str) -> Cause | None:
        """Return why a CSV is missing or has not succeeded."""
        view = self._view
        for subscription in view.subscriptions_in(namespace):
            if wanted_csv(subscription, view) == name:
                return self._why(objects.key_of(subscription))
        csv = view.csv(namespace, name)
        if csv is None:
            alike = (s for s in view.subscriptions_in(namespace) if olm.package_of(s) == olm.csv_stem(name))
            return next((self._why_not_running(objects.key_of(subscription)) for subscription in alike), None)
        for subscription in view.subscriptions_in(namespace):
            is_unresolved = not (wanted_csv(subscription, view) or has_plan(subscription, view))
            if is_unresolved and olm.belongs_to_package(csv, olm.package_of(subscription)):
                return subscriptions.cause_of(subscription, subscriptions.in_the_way(namespace, name))
        return subscriptions.why_csv_unfinished(csv)

    def _of_webhook(self, kind: GroupKind, webhook: str) -> Cause | None:
        """Return why the operator that serves this webhook is not running."""
        view = self._view
        for key, subscription in view.subscriptions.items():
            wanted = wanted_csv(subscription, view)
            csv = (wanted and view.csv(key[0], wanted)) or subscriptions.installed_csv(subscription, view)
            definitions = objects.entries_at(csv, "spec", "webhookdefinitions")
            if webhook in (d.get("generateName") for d in definitions):
                return self._why_not_running(key)
        return next(filter(None, map(self._why_not_running, self._providers(kind))), None)

    def _why_not_running(self, key: Key) -> Cause | None:
        """Return why a Subscription's operator is not running. A pending upgrade is no such cause."""
        csv = subscriptions.installed_csv(self._view.subscriptions[key], self._view)
        is_healthy = olm.phase_of(csv) == "Succeeded"
        return None if is_healthy else self._why(key)

    def _find_unplanned(self) -> list[_Suspect]:
        """Return the unfinished Subscriptions that have no plan, so that their kinds are not known."""
        suspects = []
        for key in sorted(self._view.subscriptions):
            subscription = self._view.subscriptions[key]
            cause = None if has_plan(subscription, self._view) else self._why(key)
            if cause:
                title = subscriptions.title_of(subscription)
                suspects.append(_Suspect(title, olm.package_of(subscription), key[0], cause))
        return suspects

    def _unfinished_extensions(self) -> list[_Suspect]:
        """Return the payload's ClusterExtensions that are not installed."""
        suspects = []
        for extension in self._others.extensions:
            cause = why_not_installed(extension, self._others.cluster_catalogs)
            if cause:
                package = text_at(extension, "spec", "source", "catalog", "packageName")
                namespace = text_at(extension, "spec", "namespace")
                suspects.append(_Suspect(f"ClusterExtension {name_of(extension)}", package, namespace, cause))
        return suspects


def _likeliest(suspects: list[_Suspect], subject: Subject) -> Cause:
    """Return the cause of the suspect that fits the subject best, and name the others after it."""

    def unlikelihood(suspect: _Suspect) -> tuple[bool, bool, bool]:
        return (
            not olm.is_named_like(suspect.package, subject.group),
            suspect.namespace != subject.namespace,
            suspect.cause.reason in subscriptions.IN_PROGRESS,
        )

    first, *others = sorted(suspects, key=unlikelihood)
    message = f"likely cause: {first.cause.message}"
    if others:
        message += f"; also unfinished: {objects.listing([f'{s.title} ({s.cause.reason})' for s in others])}"
    return Cause(first.cause.reason, message)


def says_the_same(one: Cause, other: Cause) -> bool:
    """Return True if two causes have the same words. OLM's resolver changes their order each time."""

    def words(cause: Cause) -> list[str]:
        return sorted(re.findall(r"\w+", cause.message))

    return one.reason is other.reason and words(one) == words(other)


def why_missing(kind: GroupKind, cluster_version: Json | None) -> Cause | None:
    """Return why a kind of OpenShift's own is not served. `cluster_version` is None if there is none."""
    capability = capability_for(kind)
    what = f"{kind.kind} in {kind.group}"
    pending = f"OpenShift itself brings {what}, and has not yet"
    if cluster_version is None:
        if not kind.group.endswith(".openshift.io"):  # On other clusters, operators bring these.
            return None
        return Cause(Reason.PLATFORM_PENDING, f"{pending}; with no ClusterVersion, this may not be OpenShift")
    stated = mapping_at(cluster_version, "status", "capabilities")
    if not capability or capability in stated.get("enabledCapabilities", ()):
        return Cause(Reason.PLATFORM_PENDING, pending)
    if stated and capability in stated.get("knownCapabilities", [capability]):
        message = f"{what} comes with the capability {capability}, which this cluster has not enabled"
        return Cause(Reason.CAPABILITY_DISABLED, message)
    return Cause(Reason.PLATFORM_PENDING, f"{pending}; it needs the capability {capability}")


# The rest is about OLM v1.


def why_not_installed(extension: Json, catalogs: list[Json] | None) -> Cause | None:
    """Return why a ClusterExtension is not installed, or None if it is, even after a failed upgrade.

    `catalogs` is None if they could not be read.
    """
    if is_true(extension, "Installed"):
        return None
    title = f"ClusterExtension {name_of(extension)}"
    error = _error(extension)
    fault = "" if catalogs is None else _catalog_fault(extension, error, catalogs)
    if fault:
        return Cause(Reason.CATALOG_UNAVAILABLE, f"{title} cannot install because {fault}")
    if error:
        return Cause(Reason.OPERATOR_FAILED, f"{title} cannot install: {error}")
    return Cause(Reason.OPERATOR_INSTALLING, f"{title} is not installed yet")


def _error(obj: Json) -> str:
    """Return the error that a ClusterExtension or ClusterCatalog reports, or "" if it reports none."""
    progressing = condition(obj, "Progressing")
    installed = condition(obj, "Installed")
    if text_at(progressing, "reason") not in _NO_ERROR:
        return f"{progressing['reason']}: {text_at(progressing, 'message')}"
    if not progressing and installed.get("reason") == "Failed":
        return f"Failed: {text_at(installed, 'message')}"
    return ""


def _catalog_fault(extension: Json, error: str, catalogs: list[Json]) -> str:
    """Return what is wrong with the ClusterCatalogs that the extension needs, or "" if nothing is."""
    if error and not re.search(r"(?i)catalog|no bundles found", error):
        return ""
    selector = mapping_at(extension, "spec", "source", "catalog", "selector")
    selected = sorted((catalog for catalog in catalogs if _selects(selector, catalog)), key=name_of)
    if not selected:
        missing = "no ClusterCatalog matches its selector" if selector else "there is no ClusterCatalog"
        return f"{missing}: {error}" if error else missing
    down = [catalog for catalog in selected if not is_true(catalog, "Serving")]
    named = [catalog for catalog in down if f'"{name_of(catalog)}"' in error]
    if not named and len(down) < len(selected):
        return ""
    culprit = (named or down)[0]
    words = _error(culprit) or text_at(condition(culprit, "Serving"), "reason")
    return ": ".join(filter(None, (f"ClusterCatalog {name_of(culprit)} is not serving", words)))


def _selects(selector: Json, catalog: Json) -> bool:
    labels = mapping_at(catalog, "metadata", "labels") | {_NAME_LABEL: name_of(catalog)}
    return matching.selects(selector, labels)
