"""Intake reads the payload once, from its ConfigMap or a directory, and notices if it changes later."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tenacity import RetryCallState, RetryError, Retrying, retry_if_result, stop_after_attempt

from ztp_apply.kube import paths
from ztp_apply.kube.cluster import Cluster
from ztp_apply.kube.rules.replies import Response, reason_for
from ztp_apply.kube.watches import Scope
from ztp_apply.loop import Loop, Stopped
from ztp_apply.model.duration import backoff
from ztp_apply.model.objects import POLICY, Json, mapping_at
from ztp_apply.model.outcome import UNDER_WAY, Cause, Mode, Outcome, Reason, or_outcome
from ztp_apply.payload.limits import PayloadRefusedError
from ztp_apply.payload.loader import LoadRules, load
from ztp_apply.payload.manifest import Payload
from ztp_apply.payload.sources import Source, SourceReader
from ztp_apply.report.reporter import Reporter
from ztp_apply.run.rules import single_pass
from ztp_apply.settings import Gate, Settings
from ztp_apply.status import StatusMap

_POLL_SECONDS = 10


class Intake:
    def __init__(self, settings: Settings, cluster: Cluster, loop: Loop, reporter: Reporter) -> None:
        self._settings = settings
        self._cluster = cluster
        self._loop = loop
        self._reporter = reporter
        self._title = f"ConfigMap {settings.payload_id}"
        self._payload: Payload | None = None
        self._content = b""  # This is a fingerprint of what was read.
        # This is set while the payload is known to have other content.
        self.unapplied_change: Cause | None = None
        # A directory needs no cluster, so a wrong path is reported without waiting for the gate.
        if settings.manifest_dir:
            self._title = settings.manifest_dir
            self._content = self._mount_version()
            self._start_loading(partial(SourceReader().directory, Path(settings.manifest_dir)))

    def wait(self, mode: Mode) -> Payload:
        """Return the payload once it is loaded. Only a real run waits for a ConfigMap that is missing."""
        if not self._settings.manifest_dir:
            configmap = self._await_configmap() if mode is Mode.APPLY else self._get_configmap(mode)
            self._content = _fingerprint(configmap)
            self._start_loading(partial(SourceReader().configmap, configmap))
        return self._loop.run_until(lambda: self._payload)

    def change(self) -> Cause | None:
        """Return a warning if the payload is no longer what was read. This runs on a thread of its own."""
        if self._settings.manifest_dir:
            is_same = self._mount_version() == self._content
        else:
            response = self._get()
            if response.absent:
                message = f"{self._title} was deleted; this run goes on with what it had read"
                return Cause(Reason.PAYLOAD_CHANGED, message)
            is_same = response.denied or _fingerprint(response.body) == self._content
        self.unapplied_change = None if is_same else self._change_warning()
        return self.unapplied_change

    def _change_warning(self) -> Cause:
        remedy = "The retry reads it; to have that start now, delete this pod"
        if self._settings.gate is Gate.INSTALL and not self._settings.override:
            remedy += ". Once the install is over, that takes ZTP_OVERRIDE=true"
        message = f"{self._title} has changed, so this run goes on with what it had read, and then fails"
        return Cause(Reason.PAYLOAD_CHANGED, f"{message}. {remedy}")

    def follow(self, status: StatusMap, waited: int = 0) -> None:
        """Warn as soon as the payload changes, once the run is in trouble or has lasted a while."""

        def warn(change: Cause | Outcome | None) -> None:
            if isinstance(change, Cause):
                status.warn(change)
            # The server gave no answer, or there is nothing to watch, so the payload is polled.
            elif change or self._settings.manifest_dir:
                self._loop.after(_POLL_SECONDS, ask)

        def ask(*_: object) -> None:
            self._loop.spawn(partial(or_outcome, self.change), warn)

        trouble = status.trouble
        if waited < _POLL_SECONDS and (not trouble or trouble.reason in UNDER_WAY):
            self._loop.after(1, partial(self.follow, status, waited + 1))
        elif self._settings.manifest_dir:
            ask()
        else:
            path = paths.CONFIG_MAPS.path(self._settings.configmap_namespace)
            self._cluster.watches.follow(Scope(path, self._settings.configmap_name, poll=_POLL_SECONDS), ask)

    def _mount_version(self) -> bytes:
        """Return the target of the mount's ..data link, which stands for its content.

        The kubelet updates a mounted Secret or ConfigMap by pointing this link at a new folder.
        """
        return bytes(Path(self._settings.manifest_dir or "", "..data").resolve())

    def _await_configmap(self) -> Json:
        """Return the ConfigMap. If a GET does not find it, watch for it and report why the run waits."""
        namespace = self._settings.configmap_namespace
        name = self._settings.configmap_name
        response = self._loop.wait_for(self._get)
        if response.found:
            return response.body
        self._loop.run_for(response.reply.retry_after)
        watch = self._cluster.watches.follow_one(paths.CONFIG_MAPS, namespace, name)

        def arrived() -> Json | None:
            found = (watch.objects or {}).get((namespace, name))
            if not found:
                reason, problem = self._cause_of(watch.failure or (None if watch.listed else response))
                self._reporter.blocked(Cause(reason, f"waiting for the payload: {problem}"))
            return found

        configmap = self._loop.run_until(arrived)
        watch.close()
        return configmap

    def _get_configmap(self, mode: Mode) -> Json:
        """Read the ConfigMap for a single pass, which tries a few times and does not wait for it."""

        def get() -> Response:
            response = self._loop.wait_for(self._get)
            if not response.found:
                self._reporter.blocked(self._cause_of(response))
            return response

        def pause(state: RetryCallState) -> float:
            asked: float = state.outcome.result().reply.retry_after if state.outcome else 0
            return max(asked, backoff(state.attempt_number, 0.1, 4))

        retrying = Retrying(
            retry=retry_if_result(lambda response: response.unknown),
            stop=stop_after_attempt(single_pass.TRIES),
            wait=pause,
            sleep=self._loop.run_for,
        )
        with suppress(RetryError):
            response = retrying(get)
            if response.found:
                return response.body
        raise Stopped(single_pass.ENDINGS[mode])

    def _get(self) -> Response:
        path = paths.CONFIG_MAPS.path(self._settings.configmap_namespace, self._settings.configmap_name)
        return self._cluster.client.get(path, timeout=10)

    def _cause_of(self, failure: Response | None) -> Cause:
        if failure is None or failure.absent:
            return Cause(Reason.CONFIG_MAP_MISSING, f"{self._title} does not exist")
        return Cause(reason_for(failure.reply), f"cannot read {self._title}: {failure.reply.message}")

    def _start_loading(self, read: Callable[[], list[Source]]) -> None:
        """Load the payload on a thread of its own, so that a signal need not wait for a large one."""
        settings = self._settings
        rules = LoadRules(settings.default_options, settings.namespace or "", settings.waves)

        def work() -> Payload | PayloadRefusedError:
            try:
                return load(read(), rules)
            except PayloadRefusedError as refusal:
                return refusal

        self._loop.spawn(work, self._on_loaded)

    def _on_loaded(self, result: Payload | PayloadRefusedError) -> None:
        if isinstance(result, Payload):
            self._payload = _with_packaging_noted(result, self._settings)
        else:
            self._reporter.blocked(Cause(Reason.PAYLOAD_REFUSED, str(result)))
            self._loop.stop(Reason.PAYLOAD_REFUSED, str(result))


def _with_packaging_noted(payload: Payload, settings: Settings) -> Payload:
    """Return the payload with a warning if this is a dry run of Policies or of a bundle.

    Such a run tries those very objects, and nothing inside them.
    """
    for manifest in payload.manifests if settings.dry_run else ():
        is_named_so = manifest.name == settings.configmap_name or manifest.name.endswith("-ztp-apply")
        is_bundle = is_named_so and manifest.kind in ("ConfigMap", "Secret")
        if is_bundle or manifest.group_kind == POLICY:
            advice = "to try the objects inside, run this on the output of ztp-apply plan --output yaml"
            warning = Cause(Reason.PAYLOAD_WARNING, f"{manifest.title} is not opened; {advice}")
            return replace(payload, warnings=(warning, *payload.warnings))
    return payload


def _fingerprint(configmap: Json) -> bytes:
    content = [mapping_at(configmap, section) for section in ("data", "binaryData")]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
