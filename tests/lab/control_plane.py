"""A real etcd and kube-apiserver on loopback, which can be killed, frozen and audited."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import urllib3

from tests.lab import binaries, pki
from tests.lab.api import Api, ApiError
from tests.lab.objects import RBAC, obj, rule, unique
from tests.lab.waiting import eventually

EVERYTHING = (rule("*", "*", "*"),)

# Outlives even a kill -9 of its parent, which it notices as the end of its input.
_JANITOR = """
import os, shutil, sys
alive = set()
for line in sys.stdin:
    alive ^= {int(line)}
for pid in alive:
    try:
        os.kill(pid, 9)
    except ProcessLookupError:
        pass
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}, {"level": "None"}],
}


@dataclass(frozen=True)
class Account:
    user: str
    token: str


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class ControlPlane:
    def __init__(self, spare_cpu=False):
        """With `spare_cpu` its daemons collect garbage less often. The benchmark leaves them as they come."""
        self._go_settings = {"GOGC": "400", "GOMEMLIMIT": "1GiB"} if spare_cpu else {}

    def __enter__(self):
        self._bin = binaries.directory()
        self.folder = Path(tempfile.mkdtemp(prefix="ztp-lab-"))
        janitor = [sys.executable, "-c", _JANITOR, self.folder]
        self._janitor = subprocess.Popen(janitor, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        self._processes, self._reserved = [], []
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes.copy()):
            self.end(process)
        for reservation in self._reserved:
            reservation.close()
        self._janitor.stdin.close()
        self._janitor.wait()

    def spawn(self, command, **options):
        """A process that does not outlive the lab."""
        process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
        self._processes.append(process)
        self._janitor.stdin.write(b"%d\n" % process.pid)
        return process

    def end(self, process):
        if process in self._processes:
            self._processes.remove(process)
            process.kill()
            self._janitor.stdin.write(b"%d\n" % process.pid)
            process.wait()

    def kill_server(self):
        self.end(self._server)

    def start_server(self):
        folder, tls = self.folder, self.certificates
        self._server = self._daemon(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            f"--tls-cert-file={tls.cert}",
            f"--tls-private-key-file={tls.key}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={tls.key}",
            f"--service-account-signing-key-file={tls.key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--audit-policy-file={folder / 'audit-policy.json'}",
            f"--audit-log-path={folder / 'audit.log'}",
        )
        eventually(self._is_ready, lambda: f"the API server:\n{self._log_of('kube-apiserver')}")

    @contextmanager
    def frozen(self):
        self._server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._server.send_signal(signal.SIGCONT)

    @contextmanager
    def controllers(self, *names):
        """The real kube-controller-manager, with just these controllers."""
        flags = ["--leader-elect=false", "--secure-port=0", f"--controllers={','.join(names)}"]
        flags += ["--kube-api-qps=500", "--kube-api-burst=500", f"--kubeconfig={self.admin_kubeconfig}"]
        flags += [f"--service-account-private-key-file={self.certificates.key}"]
        self._controller_flags = [*flags, f"--flex-volume-plugin-dir={self.folder}"]
        self._controllers = self._daemon("kube-controller-manager", *self._controller_flags)
        try:
            yield
        finally:
            self.end(self._controllers)

    def restart_controllers(self):
        self.end(self._controllers)
        self._controllers = self._daemon("kube-controller-manager", *self._controller_flags)

    def account(self, rules=EVERYTHING):
        """A new service account with these rights in every namespace."""
        name = unique("account")
        self.api.create(obj("v1", "ServiceAccount", name, "default"))
        account = self.token_for("default", name)
        self.grant(account, rules)
        return account

    def token_for(self, namespace, name):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        reply = self.api.request("POST", path, {"spec": {"expirationSeconds": 86400}})
        return Account(f"system:serviceaccount:{namespace}:{name}", reply["status"]["token"])

    def grant(self, account, rules):
        name = unique("grant")
        marker = rule("lab.example.com", name, "get")
        self.api.create(obj(f"{RBAC}/v1", "ClusterRole", name, rules=[*rules, marker]))
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        subjects = [{"apiGroup": RBAC, "kind": "User", "name": account.user}]
        self.api.create(obj(f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=subjects))
        eventually(lambda: self.allows(account, group="lab.example.com", resource=name, verb="get"), "RBAC")

    def allows(self, account, **attributes):
        review = {"spec": {"user": account.user, "resourceAttributes": attributes}}
        return self.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)[
            "status"
        ]["allowed"]

    def kubeconfig(self, token, server=None, ca=None):
        path = self.folder / unique("kubeconfig")
        cluster = {"server": server or self.url, "certificate-authority": str(ca or self.certificates.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        path.write_text(json.dumps(config))
        return path

    def kubectl_command(self, kubeconfig=None):
        flags = [
            f"--kubeconfig={kubeconfig or self.admin_kubeconfig}",
            f"--cache-dir={self.folder / 'cache'}",
        ]
        return [str(self._bin / "kubectl"), *flags]

    def kubectl(self, *arguments, stdin=None):
        command = [*self.kubectl_command(), *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, env={"HOME": str(self.folder)})

    def cpu_seconds(self):
        """The CPU time that the API server and etcd have used since they started."""
        return cpu_seconds(self._server) + cpu_seconds(self._etcd)

    def audit_position(self):
        return (self.folder / "audit.log").stat().st_size

    def requests_by(self, account, since=0):
        """The server's own record of what an account asked for, one event per request."""
        with (self.folder / "audit.log").open("rb") as log:
            log.seek(since)
            lines = [line for line in log if account.user.encode() in line and line.endswith(b"}\n")]
        events = (
            json.loads(line)
            for line in lines
            if line.startswith(b'{"kind"') and line.count(b'"auditID"') == 1
        )
        return list({event["auditID"]: event for event in events}.values())

    def _start(self):
        self.port, etcd_port, peer_port = (self._reserve_port() for _ in range(3))
        self.url, self._etcd_url = f"https://127.0.0.1:{self.port}", f"http://127.0.0.1:{etcd_port}"
        self.certificates = pki.issue(self.folder, "server")
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},lab,lab,system:masters\n")
        (self.folder / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
        self.api, self.admin_kubeconfig = Api(self.url, self.certificates, token), self.kubeconfig(token)
        self._etcd = self._daemon(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
            "--unsafe-no-fsync",
        )
        self.start_server()
        eventually(lambda: self.api.get(obj("v1", "Namespace", "default")), "the default namespace")

    def _reserve_port(self):
        """Bound but not listening: nobody else is given the port, even while its server is down."""
        reservation = socket.socket()
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        self._reserved.append(reservation)
        return reservation.getsockname()[1]

    def _daemon(self, name, *flags):
        with (self.folder / f"{name}.log").open("ab") as log:
            env = {"HOME": str(self.folder), **self._go_settings}
            return self.spawn([self._bin / name, *flags], stdout=log, stderr=log, env=env)

    def _log_of(self, name):
        return (self.folder / f"{name}.log").read_text()[-3000:]

    def _is_ready(self):
        if self._server.poll() is not None:
            raise binaries.LabError(f"kube-apiserver has exited:\n{self._log_of('kube-apiserver')}")
        try:
            return self.api.request("GET", "/readyz") == "ok"
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
