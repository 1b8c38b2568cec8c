"""Reads the hub: paged lists of ManagedClusters, ManifestWorks and ClusterDeployments, side by side.

Each object is cut down to a few values as its page arrives, so memory does not grow with the objects' size.
A list that fails on the way starts over, since part of a fleet must not pass for the whole.
"""

import gc
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import tenacity

from ztp_apply.flags import complain
from ztp_apply.kube.client import METADATA_LIST, Client
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.credentials import CredentialsError
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.kube.transport import JSON, Query
from ztp_apply.loop import Loop
from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import Json, name_of, namespace_of, text_at
from ztp_apply.payload.findings import RefusedError
from ztp_apply.settings import Settings
from ztp_apply.tools.fleet.rules.feedback import Feedback, read_feedback
from ztp_apply.tools.fleet.rules.managed_clusters import ManagedCluster, read_managed_cluster
from ztp_apply.tools.fleet.rules.sites import SiteReport, report_on
from ztp_apply.tools.formats.manifest_work import WORK_API, WORK_NAME

Kept = TypeVar("Kept")

_MANAGED_CLUSTERS = Resource("cluster.open-cluster-management.io/v1", "managedclusters", namespaced=False)
_MANIFEST_WORKS = Resource(WORK_API, "manifestworks", namespaced=True)
_CLUSTER_DEPLOYMENTS = Resource("hive.openshift.io/v1", "clusterdeployments", namespaced=True)
_PAGE_SIZE = 500
_LONGEST_PAUSE = 10
# To pick ours out of etcd, the server decodes every other ManifestWork. Its cache has them decoded, and
# trails by far less than the sites' reports do. Version 0 would use the cache too, but ignore the limit.
_FROM_CACHE: Query = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}


class HubError(Exception):
    """A list could not be read to its end."""

    def __init__(self, resource: Resource, reply: Reply) -> None:
        cause = "there is no such API, so this is not a hub" if reply.status == 404 else reply.message
        super().__init__(f"cannot list {resource.plural}: {cause}")
        self.status = reply.status
        self.retry_after = reply.retry_after

    @property
    def is_transient(self) -> bool:
        """Return True if another try may work. A 410 says that the list's later pages have expired."""
        return self.status in (0, 410, 429) or self.status >= 500


class _Listing(NamedTuple):
    """One list request. Its selectors are in `query`."""

    resource: Resource
    query: Query
    accept: str = JSON


@contextmanager
def connect(settings: Settings) -> Iterator[Client]:
    """Yield a client that only reads, and turn a failure to read the hub into an error message."""
    gc.disable()  # The pages make many objects, and no cycles to speak of.
    try:
        cluster = Cluster(settings, Loop(time.monotonic))
        yield cluster.client.without_writes()
    except CredentialsError as error:
        raise RefusedError(str(error)) from error
    except HubError as error:
        raise RefusedError(f"{cluster.server}: {error}") from error
    finally:
        gc.enable()


def read_sites(client: Client, selector: str, site: str | None) -> list[SiteReport]:
    """Return a report on each site that has the labels and, if given, the name. Raises HubError."""
    pool = ThreadPoolExecutor(2)
    feedback_future = pool.submit(_read_feedback, client, site)
    deployments_future = pool.submit(_read_deployment_times, client, site)
    pool.shutdown(wait=False)  # An error in the list below need not wait for these two.
    clusters = read_clusters(client, selector, site)
    feedback = feedback_future.result()
    deployed_at = deployments_future.result()
    return [
        report_on(cluster, feedback.get(cluster.name), deployed_at.get(cluster.name, 0))
        for cluster in clusters
    ]


def read_clusters(client: Client, selector: str, site: str | None = None) -> list[ManagedCluster]:
    """Return the ManagedClusters in order of name, without the hub's own. Raises HubError."""
    query = {"labelSelector": selector, "fieldSelector": f"metadata.name={site}" if site else ""}
    clusters = _read_all(client, _Listing(_MANAGED_CLUSTERS, query), read_managed_cluster)
    return sorted(cluster for cluster in clusters if not cluster.is_hub)


def _read_feedback(client: Client, site: str | None) -> dict[str, Feedback]:
    """Return each site's feedback by the site's name, which is also its namespace on the hub."""
    fields = f"metadata.name={WORK_NAME}" + (f",metadata.namespace={site}" if site else "")
    listing = _Listing(_MANIFEST_WORKS, {"fieldSelector": fields})
    return dict(_read_all(client, listing, lambda work: (namespace_of(work), read_feedback(work))))


def _read_deployment_times(client: Client, site: str | None) -> dict[str, float]:
    """Return when each site's ClusterDeployment was created, which is when its present install began."""
    query = {"fieldSelector": f"metadata.name={site}" if site else ""}
    try:
        found = _read_all(client, _Listing(_CLUSTER_DEPLOYMENTS, query, METADATA_LIST), _identity_and_age)
    except HubError as error:
        if error.status == 404:  # A hub without Hive installs no site, so it reinstalls none.
            return {}
        if error.status == 403:  # A role that was written for release 0.2 lacks this right.
            complain(f"ztp-apply fleet: warning: a reinstalled site may show its old result: {error}")
            return {}
        raise
    return {name: created_at for namespace, name, created_at in found if namespace == name}


def _identity_and_age(obj: Json) -> tuple[str, str, float]:
    return namespace_of(obj), name_of(obj), parse_timestamp(text_at(obj, "metadata", "creationTimestamp"))


def _read_all(client: Client, listing: _Listing, keep: Callable[[Json], Kept]) -> list[Kept]:
    """Return what `keep` makes of each object in the list."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, HubError) and error.is_transient),
        stop=tenacity.stop_after_attempt(5) | tenacity.stop_after_delay(30),
        wait=_pause,
        reraise=True,
    )
    kept: list[Kept] = []
    for attempt in retrying:
        # A second try asks etcd, in case the cache was the trouble.
        start = _FROM_CACHE if attempt.retry_state.attempt_number == 1 else {}
        with attempt:
            kept = [keep(obj) for obj in _objects(client, listing, start)]
    return kept


def _pause(state: tenacity.RetryCallState) -> float:
    """Return the seconds until the next try: a back-off, or longer if the server asks for that."""
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, HubError) else 0
    return max(min(asked, _LONGEST_PAUSE), tenacity.wait_exponential(0.1)(state))


def _objects(client: Client, listing: _Listing, position: Query) -> Iterator[Json]:
    while True:
        query = {**listing.query, **position, "limit": _PAGE_SIZE}
        page = client.get(listing.resource.collection, query, listing.accept)
        if not page.found:
            raise HubError(listing.resource, page.reply)
        yield from page.items
        token = text_at(page.body, "metadata", "continue")
        if not token:
            return
        position = {"continue": token}
