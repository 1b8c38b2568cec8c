"""What the server serves under one apiVersion. An error evicts nothing."""

import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ztp_apply.kube import paths
from ztp_apply.kube.client import Client
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules.looks import Look
from ztp_apply.loop import Loop
from ztp_apply.model.objects import entries_at
from ztp_apply.model.outcome import Topic

_TIMEOUT = 10


class Served(NamedTuple):
    """It is replaced whole, so any thread may read it."""

    kinds: dict[str, Resource]
    error: Look | None

    @property
    def error_status(self) -> int | None:
        return self.error.reply.status if self.error else None


def kind_topic(api_version: str, kind: str) -> Topic:
    return Topic("kind", api_version, kind)


class GroupVersion:
    def __init__(self, name: str, client: Client, loop: Loop, publish: Callable[[Topic], None]) -> None:
        self.name, self._client, self._loop, self._publish = name, client, loop, publish
        self.lock = threading.RLock()
        self.served: Served | None = None
        self.wanted: frozenset[str] = frozenset()
        self.arrived_at: dict[str, float] = {}  # of the kinds that were absent before
        self.not_before: float = 0  # the server's Retry-After

    @property
    def lacks_kinds(self) -> bool:
        return not (self.served and self.wanted <= self.served.kinds.keys())

    def fetch(self) -> Served:
        """Each kind whose answer changes is published."""
        with self.lock:
            before = self.served
            if before and self._loop.now() < self.not_before:
                return before
            look = self._client.look(paths.group_version(self.name), timeout=_TIMEOUT)
            self.not_before = self._loop.now() + look.reply.retry_after
            if look.found or look.absent:
                after = Served(self._resources(look), None)
            else:
                after = Served(before.kinds if before else {}, look)
            if before and not before.error:
                self.arrived_at |= dict.fromkeys(after.kinds.keys() - before.kinds.keys(), self._loop.now())
            self.served = after
            for kind in self._changed(before, after, look) if before else ():
                self._loop.post(partial(self._publish, kind_topic(self.name, kind)))
            return after

    def _changed(self, before: Served, after: Served, look: Look) -> set[str]:
        changed = after.kinds.keys() - before.kinds.keys()
        # A restart is no news about a kind that is known to be absent, and would wake all who wait for it.
        is_restart = look.reply.status in (0, 429) or look.is_doubted
        if before.error_status != after.error_status and not is_restart:
            changed |= self.wanted - after.kinds.keys()
        return changed

    def _resources(self, look: Look) -> dict[str, Resource]:
        return {
            r["kind"]: Resource(
                self.name, r["name"], bool(r.get("namespaced")), "get" in (r.get("verbs") or ())
            )
            for r in (entries_at(look.body, "resources") if look.found else ())
            if "/" not in r["name"]
        }
