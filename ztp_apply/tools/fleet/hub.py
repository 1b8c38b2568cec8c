"""Two paged lists from the hub. Of each page only a few words per site are kept."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import tenacity

from ztp_apply.kube.client import Client
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.replies import Reply
from ztp_apply.kube.transport import Query
from ztp_apply.model.objects import Json, name_of, namespace_of, text_at
from ztp_apply.tools.fleet.rules import sites
from ztp_apply.tools.fleet.rules.sites import WORK_API, WORK_NAME, Site

Kept = TypeVar("Kept")

_CLUSTERS = Resource("cluster.open-cluster-management.io/v1", "managedclusters", namespaced=False)
_WORKS = Resource(WORK_API, "manifestworks", namespaced=True)
_PAGE = 500
# To pick ours out of etcd, the server decodes every other ManifestWork. Its cache has them decoded, and
# trails by far less than the sites' reports do. Version 0 would use the cache too, but ignore the limit.
_FROM_CACHE: Query = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}


class HubError(Exception):
    """A list could not be read to its end. Part of a fleet must not pass for the whole."""

    def __init__(self, resource: Resource, reply: Reply) -> None:
        cause = "there is no such API, so this is not a hub" if reply.status == 404 else reply.message
        super().__init__(f"cannot list {resource.plural}: {cause}")
        # 410: the list took so long that its later pages have expired.
        self.may_pass = reply.status in (0, 410, 429) or reply.status >= 500
        self.retry_after = reply.retry_after


def read_sites(client: Client, selector: str) -> list[Site]:
    """In order of name. Raises HubError."""
    pool = ThreadPoolExecutor(1)
    ours = {"fieldSelector": f"metadata.name={WORK_NAME}"}
    works = pool.submit(_list, client, _WORKS, ours, lambda w: (namespace_of(w), sites.report_in(w)))
    pool.shutdown(wait=False)  # an error in the other list need not wait for this one
    clusters = _list(
        client,
        _CLUSTERS,
        {"labelSelector": selector},
        lambda c: (name_of(c), sites.is_hub(c), sites.is_online(c)),
    )
    reports = dict(works.result())
    return [
        Site(name, reports.get(name, sites.NO_WORK), online)
        for name, is_hub, online in sorted(clusters)
        if not is_hub
    ]


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, HubError) else 0
    return max(min(asked, 10), tenacity.wait_exponential(0.1)(state))


def _list(client: Client, resource: Resource, query: Query, keep: Callable[[Json], Kept]) -> list[Kept]:
    starts = iter([_FROM_CACHE])  # a second try asks etcd, in case the cache was the trouble
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, HubError) and error.may_pass),
        stop=tenacity.stop_after_attempt(5) | tenacity.stop_after_delay(30),
        wait=_pause,
        reraise=True,
    )
    return retrying(lambda: list(map(keep, _items(client, resource, query, next(starts, {})))))


def _items(client: Client, resource: Resource, query: Query, position: Query) -> Iterator[Json]:
    while True:
        page = client.get(resource.collection, {**query, **position, "limit": _PAGE})
        if not page.found:
            raise HubError(resource, page.reply)
        yield from page.items
        if not (token := text_at(page.body, "metadata", "continue")):
            return
        position = {"continue": token}
