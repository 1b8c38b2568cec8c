"""Traces a waiting manifest to the Subscription that should bring its kind, and so to the cause."""

from functools import cache

from ztp_apply.model.kinds import likely_plurals
from ztp_apply.model.objects import Json, entries_at, listing, namespace_of, text_at
from ztp_apply.model.outcome import Cause, Reason, Subject
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.subscriptions import (
    Key,
    OlmView,
    installed_csv,
    is_plan_of,
    title_of,
    wanted_csv,
    why_csv_unfinished,
    why_unfinished,
)

# Of several suspects, one named like the group comes first, then one that will not mend itself.
_LEAST_ALARMING = (Reason.SUBSCRIPTION_PENDING, Reason.BUNDLE_UNPACKING, Reason.OPERATOR_INSTALLING)


class Diagnosis:
    """Judges each Subscription once, however many subjects ask."""

    def __init__(self, view: OlmView) -> None:
        self._view = view
        self._why = cache(lambda key: why_unfinished(view.subscriptions[key], view))
        self._providers = cache(self._find_providers)

    def of(self, subject: Subject) -> Cause | None:
        """None where OLM has nothing to add to the manifest's own reason."""
        if subject.subscription:
            key = subject.namespace, subject.subscription
            return self._why(key) if key in self._view.subscriptions else None
        if subject.csv:
            return self._of_csv(*subject.csv)
        if subject.webhook:
            return self._of_webhook(subject)
        providers = self._providers(subject.group, subject.kind)
        if not providers:
            return self._likely(subject) or Cause(
                Reason.NO_PROVIDER,
                f"no Subscription provides {subject.kind} in {subject.group}, and none is still installing",
            )
        nearest = sorted(providers, key=lambda key: key[0] != subject.namespace)
        return next(filter(None, map(self._why, nearest)), None)

    def _of_csv(self, namespace: str, name: str) -> Cause | None:
        for key, subscription in self._view.subscriptions.items():
            if key[0] == namespace and wanted_csv(subscription, self._view) == name:
                return self._why(key)
        csv = self._view.csv(namespace, name)
        return why_csv_unfinished(csv) if csv else None

    def _of_webhook(self, subject: Subject) -> Cause | None:
        for key, subscription in self._view.subscriptions.items():
            wanted = wanted_csv(subscription, self._view)
            csv = (wanted and self._view.csv(key[0], wanted)) or installed_csv(subscription, self._view)
            if any(
                d.get("generateName") == subject.webhook
                for d in entries_at(csv, "spec", "webhookdefinitions")
            ):
                return self._why_not_running(key)
        if providers := self._providers(subject.group, subject.kind):
            return next(filter(None, map(self._why_not_running, providers)), None)
        return self._likely(subject)

    def _why_not_running(self, key: Key) -> Cause | None:
        """A healthy operator is not to blame for having an upgrade on offer."""
        is_healthy = olm.phase_of(installed_csv(self._view.subscriptions[key], self._view)) == "Succeeded"
        return None if is_healthy else self._why(key)

    def _likely(self, subject: Subject) -> Cause | None:
        unfinished = {
            k: cause for k in sorted(self._view.subscriptions) if (cause := self._why_not_running(k))
        }
        suspects = [key for key in unfinished if key[0] == subject.namespace] or list(unfinished)
        if not suspects:
            return None

        def unlikelihood(key: Key) -> tuple[bool, bool]:
            first_word = olm.package_of(self._view.subscriptions[key]).partition("-")[0]
            return first_word not in subject.group, unfinished[key].reason in _LEAST_ALARMING

        first, *others = sorted(suspects, key=unlikelihood)
        also = listing([f"{title_of(self._view.subscriptions[k])} ({unfinished[k].reason})" for k in others])
        message = f"likely cause: {unfinished[first].message}"
        if also:
            message += f"; also unfinished: {also}"
        return Cause(unfinished[first].reason, message)

    def _find_providers(self, group: str, kind: str) -> list[Key]:
        subscriptions = self._view.subscriptions
        crd_names = {f"{plural}.{group}" for plural in likely_plurals(kind)}
        planned = [key for key, sub in subscriptions.items() if self._plans_crd(sub, crd_names)]
        return planned or [
            key for key, sub in subscriptions.items() if _offers(self._view.package(sub), sub, group, kind)
        ]

    def _plans_crd(self, subscription: Json, crd_names: set[str]) -> bool:
        wanted = wanted_csv(subscription, self._view)
        for plan in self._view.plans_in(namespace_of(subscription)):
            for step in olm.steps(plan, "CustomResourceDefinition"):
                if text_at(step, "resource", "name") in crd_names:
                    csv = text_at(step, "resolving")
                    # A dependency has no Subscription until the plan that pulls it in has run.
                    if csv == wanted or (
                        is_plan_of(subscription, plan) and not self._has_subscriber(plan, csv)
                    ):
                        return True
        return False

    def _has_subscriber(self, plan: Json, csv: str) -> bool:
        neighbours = (s for s in self._view.subscriptions.values() if namespace_of(s) == namespace_of(plan))
        return any(wanted_csv(neighbour, self._view) == csv for neighbour in neighbours)


def _offers(package: Json | None, subscription: Json, group: str, kind: str) -> bool:
    channels = entries_at(package, "status", "channels")
    chosen = text_at(subscription, "spec", "channel") or text_at(package, "status", "defaultChannel")
    return any(
        owned.get("kind") == kind and text_at(owned, "name").partition(".")[2] == group
        for channel in [c for c in channels if c.get("name") == chosen] or channels
        for owned in entries_at(channel, "currentCSVDesc", "customresourcedefinitions", "owned")
    )
