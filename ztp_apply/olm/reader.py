"""Reads OLM's objects, from the watches where they run and from the server otherwise.

Subscriptions, InstallPlans, OperatorGroups and CatalogSources are few, so they are kept whole. CSVs are
large, so only what the rules need of them is kept.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ztp_apply.kube import paths
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Absent, Denied
from ztp_apply.kube.watches import Phase, Scope, without_managed_fields
from ztp_apply.model import objects
from ztp_apply.model.objects import SUBSCRIPTION, Json, Objects, entries_at, mapping_at
from ztp_apply.model.outcome import Blocked, Topic, ask_all
from ztp_apply.olm.rules import facts as olm
from ztp_apply.olm.rules.subscriptions import OlmView
from ztp_apply.state.context import Context

OLM_ARRIVES = paths.CRDS.topic(name="subscriptions.operators.coreos.com")
ASK_AGAIN_AFTER = 60  # This is for changes that no watch announces.
_LIST_IS_FRESH_FOR = 1
_PAGE = 100
_CSV_PAGE = 10
_CSV_SPEC = ("webhookdefinitions", "customresourcedefinitions", "apiservicedefinitions")
# A view holds these collections whole, and asks for CSVs one by one.
LISTED = (paths.SUBSCRIPTIONS, paths.INSTALL_PLANS, paths.OPERATOR_GROUPS, paths.CATALOG_SOURCES)


def install_topics(namespace: str) -> list[Topic]:
    """Return the topics whose change shows progress of an install in this namespace."""
    return [resource.topic(namespace) for resource in (paths.SUBSCRIPTIONS, paths.INSTALL_PLANS, paths.CSVS)]


def without_bulk(obj: Json) -> Json:
    """Return the object without its managed fields, and without the manifests in a plan's steps."""
    for step in entries_at(obj, "status", "plan"):
        step.get("resource", {}).pop("manifest", None)
    return without_managed_fields(obj)


def scopes(awaits_csvs: bool) -> list[Scope]:
    """Return how OLM's resources are to be watched.

    OLM copies a CSV into every namespace that its operator serves. The copies are watched only if the
    payload itself has a CSV. That watch then keeps nothing, and each CSV is fetched when it is needed.
    """
    held_whole = (*LISTED, paths.OPERATORS, paths.EXTENSIONS, paths.CLUSTER_CATALOGS)
    all_csvs = Scope(paths.CSVS.collection, poll=5)
    original_csvs = replace(all_csvs, labels="!olm.copiedFrom", full=True, keep=_slim, full_page=_CSV_PAGE)
    return [
        all_csvs if awaits_csvs else original_csvs,
        Scope(paths.ENDPOINT_SLICES.collection, poll=60),  # A refused create has its backoff too.
        *(Scope(resource.collection, full=True, keep=without_bulk, poll=5) for resource in held_whole),
    ]


class OlmReader:
    """Reads OLM's objects. Any thread may use it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._client = context.client
        self._cache = context.cache
        self._watches = context.cluster.watches

    def olm_is_served(self) -> bool:
        """Return True if the cluster serves OLM's API, without a request that fails where it does not."""
        api_version = paths.SUBSCRIPTIONS.api_version
        if self._context.plan.wanted(SUBSCRIPTION):  # Discovery is then asked in any case.
            return bool(self._context.cluster.discovery.peek(api_version, SUBSCRIPTION.kind))

        def fetch() -> bool:
            groups = entries_at(self._client.get("/apis").body, "groups")
            return api_version in (v.get("groupVersion") for g in groups for v in entries_at(g, "versions"))

        # A server that has just started may leave groups out.
        ttl = ASK_AGAIN_AFTER - 1 if self._context.cluster.health.is_stable else 0
        return self._cache.get("OLM is served", fetch, [OLM_ARRIVES], ttl)

    def view_of(self, found: Iterable[Objects | None]) -> OlmView | None:
        """Return a view of the collections in `LISTED`, or None if the Job may not read enough of them."""
        subscriptions, plans, groups, catalogs = found
        if subscriptions is None or plans is None:
            return None
        return OlmView(subscriptions, plans, groups, catalogs, self.csv, self.package)

    def view(self) -> OlmView | None:
        """Return a view of OLM's objects, or None if it is absent or unreadable. This starts no watch."""
        subscriptions = self.collection(paths.SUBSCRIPTIONS) if self.olm_is_served() else None
        if subscriptions is None:  # With no right to these, asking for the rest would be noise.
            return None
        return self.view_of([subscriptions, *ask_all(self.collection, LISTED[1:])])

    def collection(self, resource: Resource) -> Objects | None:
        """Return a resource's objects from its watch or from a recent list, or None if that is denied."""
        followed = self._watches.followed(resource.collection)
        if followed is not None:
            return followed
        return self._cache.get(resource, partial(self.list, resource), [resource.topic()], _LIST_IS_FRESH_FOR)

    def list(self, resource: Resource) -> Objects | None:
        """List a resource's objects from the server. Return None if the Job may not read them."""
        with suppress(Absent, Denied):
            found = objects.Store()
            for item in self._client.items(resource.collection, size=_PAGE):
                found[objects.key_of(item)] = without_bulk(item)
            return found
        return None

    def csv(self, namespace: str, name: str) -> Json | None:
        """Return a CSV as the watch last saw it, or else from the server. Return None if there is none."""
        watched = self._watches.whole_objects(paths.CSVS.collection)
        if watched is not None:
            return watched.get((namespace, name))
        watch = self._watches.running(paths.CSVS.collection)
        if not (watch and watch.phase is Phase.FOLLOWING):
            return self.read_csv(namespace, name)
        topic = paths.CSVS.topic(namespace, name)
        return self._cache.get(topic, partial(self.read_csv, namespace, name), [topic])

    def read_csv(self, namespace: str, name: str) -> Json | None:
        """Return a CSV from the server, or None if it does not exist."""
        csv = self._client.get(paths.CSVS.path(namespace, name)).body_or_none
        return csv and _slim(csv)

    def package(self, subscription: Json) -> Json | None:
        """Return the Subscription's PackageManifest as a hint: up to a minute old, and None on an error."""

        def fetch() -> Json | None:
            with suppress(Denied):
                return self.read_package(subscription)
            return None

        topic = paths.CATALOG_SOURCES.topic(*olm.catalog_of(subscription))
        with suppress(Blocked):
            return self._cache.get((topic, olm.package_of(subscription)), fetch, [topic], ASK_AGAIN_AFTER)
        return None

    def read_package(self, subscription: Json) -> Json | None:
        """Return the Subscription's PackageManifest from the server, or None if there is none."""
        namespace, catalog = olm.catalog_of(subscription)
        name = olm.package_of(subscription)
        if not (namespace and catalog and name):
            return None
        # Package names repeat across catalogs, and a get would return whichever comes first.
        selectors = {
            "labelSelector": f"catalog={catalog},catalog-namespace={namespace}",
            "fieldSelector": f"metadata.name={name}",
        }
        with suppress(Absent):
            listed = self._client.get(paths.PACKAGE_MANIFESTS.path(namespace), selectors, timeout=5)
            return next((item for item in listed.items if objects.name_of(item) == name), None)
        return None


def _slim(csv: Json) -> Json:
    """Return the CSV without its icon, examples and deployments."""
    annotations = {olm.PROPERTIES: objects.text_at(csv, "metadata", "annotations", olm.PROPERTIES)}
    return {
        "metadata": mapping_at(csv, "metadata") | {"annotations": annotations, "managedFields": []},
        "spec": {key: value for key, value in mapping_at(csv, "spec").items() if key in _CSV_SPEC},
        "status": mapping_at(csv, "status"),
    }
