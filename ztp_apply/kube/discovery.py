"""Which resource serves a kind: one cache, for the group-versions in use only."""

from functools import partial
from typing import NamedTuple

from ztp_apply.kube.client import Client
from ztp_apply.kube.group_version import GroupVersion, kind_topic
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.pursuit import Pursuer
from ztp_apply.kube.rules.looks import Look
from ztp_apply.kube.watches import Watches
from ztp_apply.loop import Loop
from ztp_apply.model.outcome import Topic


class Unserved(NamedTuple):
    error: Look | None  # None: the server says that there is no such kind
    topic: Topic  # published when the answer changes


class Discovery:
    def __init__(self, client: Client, watches: Watches, loop: Loop) -> None:
        self._client, self._watches, self._loop = client, watches, loop
        self._entries: dict[str, GroupVersion] = {}
        self.pursuer = Pursuer(watches, loop)
        self.follow_changes = True  # off for a single pass, which waits for nothing

    def lookup(self, api_version: str, kind: str, fresh: bool = False) -> Resource | Unserved:
        """For worker threads. Only the first to ask about a group-version makes a request."""
        entry = self._entry(api_version)
        if not fresh and entry.served and (resource := entry.served.kinds.get(kind)):
            return resource
        with entry.lock:
            served = entry.served
            if fresh or not served or (served.error and not self.follow_changes):
                served = entry.fetch()
            is_news, entry.wanted = kind not in entry.wanted, entry.wanted | {kind}
        if is_news and kind not in served.kinds:
            self._pursue(entry)
        return served.kinds.get(kind) or Unserved(served.error, kind_topic(api_version, kind))

    def peek(self, api_version: str, kind: str) -> Resource | Unserved:
        """Like `lookup`, for a kind that nothing waits for: its absence is not followed up."""
        entry = self._entry(api_version)
        with entry.lock:
            served = entry.served if entry.served and not entry.served.error else entry.fetch()
        return served.kinds.get(kind) or Unserved(served.error, kind_topic(api_version, kind))

    def arrived_at(self, api_version: str, kind: str) -> float | None:
        """When it was first seen served. None unless it has been seen absent before."""
        return self._entries[api_version].arrived_at.get(kind)

    def doubt(self, api_version: str, kind: str) -> None:
        """The server has answered 404 for a kind that the cache lists."""
        entry = self._entries[api_version]
        with entry.lock:
            entry.wanted |= {kind}
        self._pursue(entry)

    def _pursue(self, entry: GroupVersion) -> None:
        if self.follow_changes:
            self._loop.post(partial(self.pursuer.pursue, entry))

    def _entry(self, api_version: str) -> GroupVersion:
        if known := self._entries.get(api_version):
            return known
        entry = GroupVersion(api_version, self._client, self._loop, self._watches.publish)
        return self._entries.setdefault(api_version, entry)  # another thread may have been quicker
