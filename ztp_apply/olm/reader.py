"""Reads OLM's objects for the diagnosis and the webhook check: from the watches, where they run."""

from collections.abc import Iterable
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Response
from ztp_apply.kube.watches import Phase
from ztp_apply.model.objects import (
    SUBSCRIPTION,
    Json,
    Objects,
    Store,
    entries_at,
    key_of,
    mapping_at,
    name_of,
    text_at,
)
from ztp_apply.olm import resources
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.subscriptions import OlmView
from ztp_apply.state.context import Context

OLM_ARRIVES = paths.CRDS.topic(name="subscriptions.operators.coreos.com")
ASK_AGAIN_AFTER = 60  # what no watch announces
_LIST_IS_FRESH_FOR = 1
_PAGE = 100
_CSV_SPEC = ("webhookdefinitions", "customresourcedefinitions", "apiservicedefinitions")


class NoAnswerError(Exception):
    """Carries a failed request out of the pure rules, which ask for CSVs as they need them."""

    def __init__(self, response: Response) -> None:
        self.response = response


class Reader:
    """For any thread. A method that cannot tell raises NoAnswerError."""

    def __init__(self, context: Context) -> None:
        self._context, self._client, self._cache = context, context.client, context.cache
        self._watches = context.cluster.watches

    def olm_is_served(self) -> bool:
        """Without a request that would fail where it is not."""
        api_version = resources.SUBSCRIPTIONS.api_version
        if self._context.plan.wanted(SUBSCRIPTION):  # so discovery is asked in any case
            return self.serves(api_version, SUBSCRIPTION.kind)

        def fetch() -> bool:
            response = self._client.get("/apis")
            if not response.found:
                raise NoAnswerError(response)
            versions = (
                v for group in entries_at(response.body, "groups") for v in entries_at(group, "versions")
            )
            return any(version.get("groupVersion") == api_version for version in versions)

        # A server that has just started may leave groups out.
        ttl = ASK_AGAIN_AFTER - 1 if self._context.cluster.health.is_stable else 0
        return self._cache.get("OLM is served", fetch, [OLM_ARRIVES], ttl)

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
        """It starts no watch."""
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
        if fresh:
            return self._list(resource)
        return self._cache.get(
            resource, partial(self._list, resource), [resource.topic()], _LIST_IS_FRESH_FOR
        )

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

        def fetch() -> Json | None:
            response = self._client.get(paths.CSVS.path(namespace, name))
            if not (response.found or response.absent):
                raise NoAnswerError(response)
            return _slim(response.body) if response.found else None

        watch, topic = self._watches.running(paths.CSVS.collection), paths.CSVS.topic(namespace, name)
        if not (watch and watch.phase is Phase.FOLLOWING):
            return fetch()
        return self._cache.get(topic, fetch, [topic]) or (None if trust_absence else fetch())

    def package(self, subscription: Json) -> Json | None:
        """Only ever a hint, so one that cannot be had is None."""
        (namespace, catalog), name = olm.catalog_of(subscription), olm.package_of(subscription)
        if not (namespace and catalog and name):
            return None
        # Package names repeat across catalogs, and a get would return whichever comes first.
        selectors = {
            "labelSelector": f"catalog={catalog},catalog-namespace={namespace}",
            "fieldSelector": f"metadata.name={name}",
        }
        response = self._cache.get(
            (resources.PACKAGE_MANIFESTS, namespace, catalog, name),
            partial(self._client.get, resources.PACKAGE_MANIFESTS.path(namespace), selectors, timeout=5),
            [resources.CATALOG_SOURCES.topic(namespace, catalog)],
            ASK_AGAIN_AFTER,
        )
        return (
            next((item for item in response.items if name_of(item) == name), None) if response.found else None
        )


def _slim(csv: Json) -> Json:
    """Without its icon, examples and deployments."""
    annotations = {olm.PROPERTIES: text_at(csv, "metadata", "annotations", olm.PROPERTIES)}
    return {
        "metadata": mapping_at(csv, "metadata") | {"annotations": annotations, "managedFields": []},
        "spec": {key: value for key, value in mapping_at(csv, "spec").items() if key in _CSV_SPEC},
        "status": mapping_at(csv, "status"),
    }
