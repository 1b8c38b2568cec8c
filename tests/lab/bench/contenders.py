"""The programs that the benchmark compares, and how one run of one is measured."""

import os
import shlex
import shutil
import threading
import time
from pathlib import Path

from tests.lab import objects as o
from tests.lab.control_plane import cpu_seconds
from tests.lab.job import COMMAND, in_pod
from tests.lab.stand_ins.install import PACKAGESERVER

APPLY = (
    "apply --server-side --force-conflicts --validate=false"  # validation would fetch the schemas each time
)


class Run:
    """One process, with its own account so that the audit log can tell its requests."""

    def __init__(self, plane, contender, namespace="ztp-profile", manifests=None, gated=False, **env):
        self._plane, self.account = plane, plane.account()
        self.log = plane.folder / o.unique("log")
        command, own_env = contender(plane, self.account, manifests, gated)
        env = {"PATH": "/usr/bin:/bin", "CONFIGMAP_NAMESPACE": namespace, **own_env, **env}
        self._audit_start = plane.audit_position()
        self.peak_mib = self.peak_threads = self.cpu = 0
        with self.log.open("wb") as log:
            self.started_at = time.time()
            self.process = plane.spawn(
                command, env={k: str(v) for k, v in env.items()}, stdout=log, stderr=log
            )
        threading.Thread(target=self._sample, daemon=True).start()

    def finish(self, code=0):
        assert self.process.wait() == code, self.log.read_text()[-2000:]
        self.ended_at = time.time()
        self._plane.end(self.process)
        return self.ended_at - self.started_at

    def requests(self, since=None):
        return self._plane.requests_by(self.account, since or self._audit_start)

    def cpu_seconds(self):
        return cpu_seconds(self.process)

    def _sample(self):
        """The kernel's own peak for a child starts from its parent's, so /proc is read instead."""
        while self.process.returncode is None:
            time.sleep(0.02)
            try:
                status = dict(
                    line.split(":", 1)
                    for line in Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
                )
                self.peak_mib = max(self.peak_mib, int(status["VmHWM"].split()[0]) / 1024)
                self.peak_threads = max(self.peak_threads, int(status["Threads"]))
                self.cpu = self.cpu_seconds()
            except (OSError, KeyError):
                return


def ztp_apply(plane, account, manifests, gated):
    return _as_a_pod(plane, account, *COMMAND, *([] if gated else ["-override"]))


def with_kubeconfig(plane, account, manifests, gated):
    """ztp-apply at a desk, where it imports the library's kubeconfig reader too."""
    return [*COMMAND, *([] if gated else ["-override"])], {"KUBECONFIG": plane.kubeconfig(account.token)}


def kubectl_create(plane, account, manifests, gated):
    kubectl = plane.kubectl_command(plane.kubeconfig(account.token))
    return [*kubectl, "create", "--validate=false", "-f", manifests], {}


def kubectl_loop(plane, account, manifests, gated):
    """It gets the gate by watch, the best that a shell can do."""
    kubectl = shlex.join(plane.kubectl_command(plane.kubeconfig(account.token)))
    packageserver = f"clusteroperator/{PACKAGESERVER['metadata']['name']}"
    gate = f"{kubectl} wait --for=condition=Available --timeout=10m {packageserver}"
    apply = f"{kubectl} {APPLY} -f {shlex.quote(str(manifests))}"
    loop = f"until {apply}; do sleep 1; done"
    return ["sh", "-c", f"{gate} && {loop}" if gated else loop], {}


def aztp(plane, account, manifests, gated):
    return _as_a_pod(
        plane, account, Path(os.environ["AZTP_BIN"]).resolve(), *([] if gated else ["-override"])
    )


def _as_a_pod(plane, account, *command):
    mount = plane.folder / o.unique("mount")
    mount.mkdir()
    (mount / "token").write_text(account.token)
    shutil.copy(plane.certificates.ca, mount / "ca.crt")
    return [*in_pod(mount), *command], {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": plane.port,
    }
