"""Gets the payload, once: from the post-provision ConfigMap or from a directory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import Reply, reason_for
from ztp_apply.loop import Loop, Stopped
from ztp_apply.model.objects import Json
from ztp_apply.model.outcome import Cause, Mode, Reason
from ztp_apply.payload.limits import PayloadRefusedError
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.manifest import Payload
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.report.reporter import Reporter
from ztp_apply.run.rules import single_pass
from ztp_apply.settings import Settings


class Intake:
    def __init__(self, settings: Settings, cluster: Cluster, loop: Loop, reporter: Reporter) -> None:
        self._settings, self._cluster, self._loop, self._reporter = settings, cluster, loop, reporter
        self._payload: Payload | None = None
        if settings.manifest_dir:  # needs no cluster, so a wrong path need not wait for the gate
            self._load(partial(SourceReader().directory, Path(settings.manifest_dir)))

    def wait(self, mode: Mode) -> Payload:
        if not self._settings.manifest_dir:
            configmap = self._await_configmap() if mode is Mode.APPLY else self._look_for_configmap(mode)
            self._load(partial(SourceReader().configmap, configmap))
        return self._loop.run_until(lambda: self._payload)

    def _await_configmap(self) -> Json:
        namespace, name = self._settings.configmap_namespace, self._settings.configmap_name
        if (reply := self._get()).ok:
            return reply.body
        self._loop.run_for(reply.retry_after)
        watch = self._cluster.watches.follow_one(paths.CONFIG_MAPS, namespace, name)

        def arrived() -> Json | None:
            found = (watch.objects or {}).get((namespace, name))
            if not found:
                reason, problem = self._why(watch.failure or (None if watch.listed else reply))
                self._reporter.blocked(Cause(reason, f"waiting for the payload: {problem}"))
            return found

        configmap = self._loop.run_until(arrived)
        watch.close()
        return configmap

    def _look_for_configmap(self, mode: Mode) -> Json:
        for pause in (0.1 * 2**n for n in range(single_pass.TRIES)):
            reply = self._get()
            if reply.ok:
                return reply.body
            self._reporter.blocked(self._why(reply))
            if reply.not_found:
                break
            self._loop.run_for(max(pause, reply.retry_after))
        raise Stopped(single_pass.ENDINGS[mode])

    def _get(self) -> Reply:
        path = paths.CONFIG_MAPS.path(self._settings.configmap_namespace, self._settings.configmap_name)
        replies: list[Reply] = []
        self._loop.spawn(partial(self._cluster.client.get, path, timeout=10), replies.append)
        return self._loop.run_until(lambda: replies)[0]

    def _why(self, failure: Reply | None) -> Cause:
        title = f"ConfigMap {self._settings.payload_id}"
        if failure is None or failure.not_found:
            return Cause(Reason.CONFIG_MAP_MISSING, f"{title} does not exist")
        return Cause(reason_for(failure), f"cannot read {title}: {failure.message}")

    def _load(self, read: Callable[[], list[Source]]) -> None:
        """On a thread of its own, so that a signal does not have to wait for a large payload."""
        settings = self._settings
        rules = LoadRules(settings.default_options, settings.namespace or "", settings.waves)

        def work() -> Payload | PayloadRefusedError:
            try:
                return load(read(), rules)
            except PayloadRefusedError as refusal:
                return refusal

        self._loop.spawn(work, self._loaded)

    def _loaded(self, result: Payload | PayloadRefusedError) -> None:
        if isinstance(result, Payload):
            self._payload = result
        else:
            self._reporter.blocked(Cause(Reason.PAYLOAD_REFUSED, str(result)))
            self._loop.stop(Reason.PAYLOAD_REFUSED, str(result))
