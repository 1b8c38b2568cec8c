"""OLM's objects for the diagnosis, the webhook hold and the last look: from the watches where they run."""

import threading
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Response
from ztp_apply.kube.watches import Phase
from ztp_apply.model.objects import (
    SUBSCRIPTION,
    Json,
    Key,
    Objects,
    Store,
    entries_at,
    key_of,
    mapping_at,
    name_of,
    text_at,
)
from ztp_apply.model.outcome import Topic
from ztp_apply.olm import declared, resources
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.subscriptions import OlmView
from ztp_apply.state.context import Context

OLM_ARRIVES = paths.CRDS.topic(name="subscriptions.operators.coreos.com")
ASK_AGAIN_AFTER = 60  # what no watch announces
_LIST_IS_FRESH_FOR = 1
_PAGE = 100
_CSV_SPEC = ("webhookdefinitions", "customresourcedefinitions", "apiservicedefinitions")


class NoAnswerError(Exception):
    """Carries a look out of the pure rules, which ask for CSVs as they need them."""

    def __init__(self, response: Response) -> None:
        self.response = response


class _Listing(NamedTuple):
    objects: Objects | None
    expires_at: float


def reader_of(context: Context) -> "Reader":
    return context.shared(Reader, lambda: Reader(context))


class Reader:
    """For any thread. A method that cannot tell raises NoAnswerError."""

    def __init__(self, context: Context) -> None:
        self._context, self._client, self._now = context, context.client, context.loop.now
        self._watches = context.cluster.watches
        self._lock = threading.Lock()
        self._is_served, self._absent_until = False, -float("inf")
        self._listings: dict[str, _Listing] = {}
        self._events: Counter[Topic] = Counter()
        self._csvs: dict[Key, tuple[Json | None, object]] = {}
        self._packages: dict[tuple[str, str, str], tuple[Json | None, float]] = {}
        self._watches.listeners.append(self._on_event)

    def _on_event(self, topic: Topic) -> None:
        self._listings.pop(topic.collection, None)
        if topic.collection == resources.CSVS.collection:
            self._events[topic] += 1
        elif topic.collection == resources.CATALOG_SOURCES.collection:
            self._packages = {key: entry for key, entry in self._packages.copy().items() if entry[0]}
        elif topic == OLM_ARRIVES:
            self._absent_until = -float("inf")

    def olm_is_served(self) -> bool:
        """Without a request that would fail where it is not."""
        api_version = resources.SUBSCRIPTIONS.api_version
        if declared.in_payload(self._context, SUBSCRIPTION):  # so discovery is asked in any case
            return self.serves(api_version, SUBSCRIPTION.kind)
        with self._lock:
            if not self._is_served and self._now() >= self._absent_until:
                response = self._client.get("/apis")
                if not response.found:
                    raise NoAnswerError(response)
                versions = (
                    v for group in entries_at(response.body, "groups") for v in entries_at(group, "versions")
                )
                self._is_served = any(version.get("groupVersion") == api_version for version in versions)
                if (
                    not self._is_served and self._context.cluster.health.is_stable
                ):  # else groups may be missing
                    self._absent_until = self._now() + ASK_AGAIN_AFTER - 1
            return self._is_served

    def serves(self, api_version: str, kind: str) -> bool:
        answer = self._context.cluster.discovery.peek(api_version, kind)
        if isinstance(answer, Unserved) and answer.error:
            raise NoAnswerError(answer.error)
        return not isinstance(answer, Unserved)

    def view_of(self, found: Iterable[Objects | None]) -> OlmView | None:
        """From the collections of `resources.LISTED`. None if the Job may not read enough of them."""
        subscriptions, plans, groups, catalogs = found
        if subscriptions is None or plans is None:
            return None
        return OlmView(subscriptions, plans, groups, catalogs, self.csv, self.package)

    def view(self) -> OlmView | None:
        """For a single look: it starts no watch."""
        if not self.olm_is_served():
            return None
        (subscriptions,) = self.collections(resources.SUBSCRIPTIONS)
        if subscriptions is None:  # with no right to these, asking for the rest would be noise
            return None
        return self.view_of([subscriptions, *self.collections(*resources.LISTED[1:])])

    def collections(self, *wanted: Resource, fresh: bool = False) -> list[Objects | None]:
        """None for each that is denied. All are asked for at once, as each denial takes a second to trust."""
        found = [self._collection(resource, fresh) for resource in wanted]
        for answer in found:
            if isinstance(answer, Response):
                raise NoAnswerError(answer)
        return [answer for answer in found if not isinstance(answer, Response)]

    def _collection(self, resource: Resource, fresh: bool) -> Objects | Response | None:
        if not fresh and (followed := self._watches.followed(resource.collection)) is not None:
            return followed
        with self._lock:
            listing = self._listings.get(resource.collection)
            if listing and not fresh and self._now() < listing.expires_at:
                return listing.objects
            objects = self._list(resource)
            if not isinstance(objects, Response):
                self._listings[resource.collection] = _Listing(objects, self._now() + _LIST_IS_FRESH_FOR)
            return objects

    def _list(self, resource: Resource) -> Objects | Response | None:
        objects = Store()
        for page in self._client.pages(resource.collection, size=_PAGE):
            if not page.found:
                return page if page.unknown else None
            for item in page.items:
                objects[key_of(item)] = resources.without_bulk(item)
        return objects

    def csv(self, namespace: str, name: str, trust_absence: bool = True) -> Json | None:
        """Remembered until the watch on CSVs announces a change."""
        watch = self._watches.running(resources.CSVS.collection)
        events = self._events[resources.CSVS.topic()], self._events[resources.CSVS.topic(namespace, name)]
        csv, asked_at = self._csvs.get((namespace, name), (None, None))
        is_current = asked_at == events and watch and watch.phase is Phase.FOLLOWING
        if not is_current or not (csv or trust_absence):
            response = self._client.get(resources.CSVS.path(namespace, name))
            if not (response.found or response.absent):
                raise NoAnswerError(response)
            csv = _slim(response.body) if response.found else None
            self._csvs[namespace, name] = csv, events
        return csv

    def package(self, subscription: Json) -> Json | None:
        """Only ever a hint, so one that cannot be had is None."""
        namespace, catalog = olm.catalog_of(subscription)
        key = namespace, catalog, olm.package_of(subscription)
        package, asked_at = self._packages.get(key, (None, -float("inf")))
        if package is None and all(key) and self._now() - asked_at >= ASK_AGAIN_AFTER:
            # Package names repeat across catalogs, and a get would return whichever comes first.
            selectors = {
                "labelSelector": f"catalog={catalog},catalog-namespace={namespace}",
                "fieldSelector": f"metadata.name={key[2]}",
            }
            response = self._client.get(resources.PACKAGE_MANIFESTS.path(namespace), selectors, timeout=5)
            package = (
                next((x for x in response.items if name_of(x) == key[2]), None) if response.found else None
            )
            self._packages[key] = package, self._now()
        return package


def _slim(csv: Json) -> Json:
    """Without its icon, examples and deployments."""
    annotations = {olm.PROPERTIES: text_at(csv, "metadata", "annotations", olm.PROPERTIES)}
    return {
        "metadata": mapping_at(csv, "metadata") | {"annotations": annotations, "managedFields": []},
        "spec": {key: value for key, value in mapping_at(csv, "spec").items() if key in _CSV_SPEC},
        "status": mapping_at(csv, "status"),
    }
