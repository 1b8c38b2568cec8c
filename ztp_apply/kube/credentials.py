"""The server's address and our credentials: the pod's service account, or a kubeconfig."""

import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import urllib3
import yaml
from kubernetes import client, config

from ztp_apply import redact

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TOKEN_REREAD_AFTER = 60


class CredentialsError(Exception):
    pass


@dataclass(frozen=True)
class Connection:
    server: str
    pool: urllib3.PoolManager
    authorization: Callable[[], str]
    reload: Callable[[], None]  # after a 401

    @property
    def label(self) -> str:
        """The server's URL without any password in it."""
        parts = urlsplit(self.server)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def connect(kubeconfig: str | None, context: str | None, pool_size: int) -> Connection:
    """Reads local files only. A kubeconfig or context that was asked for wins over the pod's account."""
    configuration = client.Configuration()
    authorization: Callable[[], str]
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not (kubeconfig or context):
        token = _in_cluster(configuration)
        authorization, reload = token.header, token.reload
    else:
        login = _Kubeconfig(kubeconfig or str(Path("~/.kube/config").expanduser()), context, configuration)
        authorization, reload = login.header, login.reload
    configuration.retries, configuration.keep_alive = False, True
    configuration.connection_pool_maxsize = pool_size
    pool = client.ApiClient(configuration).rest_client.pool_manager
    pool.pool_classes_by_scheme = {**pool.pool_classes_by_scheme, "https": _Pool}
    return Connection(configuration.host.rstrip("/"), pool, authorization, reload)


def _in_cluster(configuration: Any) -> "_TokenFile":
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    configuration.host = f"https://[{host.strip('[]')}]:{port}" if ":" in host else f"https://{host}:{port}"
    configuration.ssl_ca_cert = str(SERVICE_ACCOUNT / "ca.crt")  # read anew for each connection
    configuration.proxy = None  # NO_PROXY rarely covers the service address
    token = _TokenFile(SERVICE_ACCOUNT / "token")
    if not token.header() or not os.access(configuration.ssl_ca_cert, os.R_OK):
        raise CredentialsError(f"{SERVICE_ACCOUNT} has no readable token and ca.crt: is the account mounted?")
    return token


class _TokenFile:
    """The library's own reader ignores a 401, and prints the token if it ends in a newline."""

    def __init__(self, path: Path) -> None:
        self._path, self._header, self._read_at = path, "", 0.0
        self.reload()

    def header(self) -> str:
        if time.monotonic() - self._read_at > _TOKEN_REREAD_AFTER:
            self.reload()
        return self._header

    def reload(self) -> None:
        self._read_at = time.monotonic()
        with suppress(OSError, ValueError):  # while it is being replaced, the last one stays in use
            if token := self._path.read_text("ascii").strip():
                redact.remember(token)
                self._header = f"Bearer {token}"


class _Kubeconfig:
    def __init__(self, path: str, context: str | None, configuration: Any) -> None:
        self._path, self._context, self._last_header = path, context, ""
        self._load(configuration)

    def header(self) -> str:
        header: str = (self._configuration.get_api_key_with_prefix("BearerToken") or "").strip()
        if header != self._last_header:
            redact.remember(header.partition(" ")[2])
            self._last_header = header
        return header

    def reload(self) -> None:
        with suppress(CredentialsError):
            self._load(client.Configuration())

    def _load(self, configuration: Any) -> None:
        if not any(os.access(part, os.R_OK) for part in self._path.split(os.pathsep) if part):
            raise CredentialsError(
                f"no credentials: not in a pod, and kubeconfig {self._path} cannot be read"
            )
        try:
            config.load_kube_config(self._path, self._context, configuration, persist_config=False)
        except Exception as error:
            raise CredentialsError(
                f"kubeconfig {self._path} is not usable: {_without_values(error)}"
            ) from None
        if not configuration.verify_ssl:
            raise CredentialsError(
                f"kubeconfig {self._path} sets insecure-skip-tls-verify; give it a CA instead"
            )
        self._configuration = configuration


def _without_values(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    return str(error) if isinstance(error, config.ConfigException) else type(error).__name__


class _GoLikeConnection(urllib3.connection.HTTPSConnection):
    """Verifies chain and host name as Go does, without the RFC 5280 extras of Python 3.13."""

    def connect(self) -> None:
        self.ssl_context = urllib3.util.create_urllib3_context()
        self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not (self.ca_certs or self.ca_cert_data):
            self.ssl_context.load_default_certs()
        super().connect()


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _GoLikeConnection
