"""The server's address and our credentials: the pod's service account, or a kubeconfig."""

import os
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import urllib3
import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject

from ztp_apply.loop import Stopped
from ztp_apply.model import redact
from ztp_apply.model.outcome import Cause, Reason

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_AFTER = 60


class CredentialsError(Stopped):
    def __init__(self, message: str) -> None:
        super().__init__(Cause(Reason.BAD_CONFIGURATION, message))


class Authorization:
    """The Authorization header, read again every minute and after a 401.

    The library's own token reader ignores a 401, and prints a token that ends in a newline.
    """

    def __init__(self, read: Callable[[], str], first: str) -> None:
        self._read, self._lock = read, threading.Lock()
        self._use(first)

    def header(self) -> str:
        if time.monotonic() - self._read_at > _REREAD_AFTER:
            self.reload()
        return self._header

    def reload(self) -> None:
        if self._lock.acquire(blocking=False):  # else another thread is at it
            try:
                self._use(self._read())
            except CredentialsError:  # while the file is being replaced, the last token stays in use
                self._use(self._header)
            finally:
                self._lock.release()

    def _use(self, header: str) -> None:
        redact.remember(header.partition(" ")[2])
        self._header, self._read_at = header, time.monotonic()


@dataclass(frozen=True)
class Connection:
    server: str
    pools: urllib3.PoolManager
    authorization: Authorization

    @property
    def label(self) -> str:
        """The server's URL without any password in it."""
        parts = urlsplit(self.server)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def connect(kubeconfig: str | None, context: str | None, pool_size: int) -> Connection:
    """Makes no request. A kubeconfig or context that was asked for wins over the pod's account."""
    configuration = Configuration()
    load: Callable[[Any], str] = _load_service_account
    if kubeconfig or context or not os.environ.get("KUBERNETES_SERVICE_HOST"):
        load = partial(_load_kubeconfig, kubeconfig or f"{os.environ.get('HOME', '')}/.kube/config", context)
    authorization = Authorization(lambda: load(Configuration()), load(configuration))
    configuration.retries, configuration.keep_alive = False, True
    configuration.connection_pool_maxsize = pool_size
    try:
        pools = RESTClientObject(configuration).pool_manager
        pools.pool_classes_by_scheme = {**pools.pool_classes_by_scheme, "https": _Pool}
        pools.connection_from_url(configuration.host)
    except ImportError:
        raise CredentialsError("a SOCKS proxy is not supported; use an HTTP proxy, or none") from None
    except (ValueError, urllib3.exceptions.HTTPError):
        raise CredentialsError("the address of the API server, or of its proxy, is not a valid URL") from None
    return Connection(configuration.host.rstrip("/"), pools, authorization)


def _load_service_account(configuration: Any) -> str:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    configuration.host = f"https://[{host.strip('[]')}]:{port}" if ":" in host else f"https://{host}:{port}"
    configuration.ssl_ca_cert = str(SERVICE_ACCOUNT / "ca.crt")  # read anew for each connection
    configuration.proxy = None  # NO_PROXY rarely covers the service address
    with suppress(OSError, ValueError):
        token = (SERVICE_ACCOUNT / "token").read_text("ascii").strip()
        if token and os.access(configuration.ssl_ca_cert, os.R_OK):
            return f"Bearer {token}"
    raise CredentialsError(f"{SERVICE_ACCOUNT} has no readable token and ca.crt: is the account mounted?")


def _load_kubeconfig(path: str, context: str | None, configuration: Any) -> str:
    """Fills in `configuration`, and returns the Authorization header."""
    # The reader imports pydantic, requests and oauthlib. A pod never gets here, so it saves that time.
    from kubernetes.config import kube_config

    files = path.split(os.pathsep)
    if not any(os.access(file, os.R_OK) for file in files):
        cause = "cannot be read" if any(map(os.path.exists, files)) else "does not exist"
        raise CredentialsError(f"no credentials: kubeconfig {path} {cause}")
    try:
        loader = kube_config._get_kube_config_loader(filename=path, active_context=context)
        loader.load_and_set(configuration)
        header: str = configuration.get_api_key_with_prefix("BearerToken") or ""
    except Exception as error:
        why = _without_values(error, kube_config)
        raise CredentialsError(f"kubeconfig {path} is not usable: {why}") from None
    user = {key for key, value in (loader._user.value if loader._user else {}).items() if value}
    if objection := _objection(user, configuration, header):
        raise CredentialsError(f"kubeconfig {path} {objection}")
    return header.strip()


def _objection(user_keys: set[str], configuration: Any, header: str) -> str:
    """What the library would pass over in silence, and kubectl would not."""
    if not configuration.verify_ssl:
        return "sets insecure-skip-tls-verify; give it a CA instead"
    if impersonation := sorted(key for key in user_keys if key == "as" or key.startswith("as-")):
        return f"sets {impersonation[0]}, but impersonation is not supported; use that user's own credentials"
    if not (header or configuration.cert_file):
        if "exec" in user_keys:
            return "has an exec plugin that failed or gave no credentials; run it by hand to see why"
        return "has no usable credentials for this context: a token, a client certificate or an exec plugin"
    return ""


def _without_values(error: Exception, kube_config: Any) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, OSError) and "temporary directory" in str(error):
        return "its embedded certificates need a writable temporary folder; set TMPDIR to one"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, kube_config.ConfigException) else type(error).__name__


class _GoLikeConnection(urllib3.connection.HTTPSConnection):
    """Verifies chain and host name as Go does, from any trusted certificate and without RFC 5280's extras."""

    def connect(self) -> None:
        self.ssl_context = urllib3.util.create_urllib3_context()
        self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.ssl_context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not (self.ca_certs or self.ca_cert_data):
            self.ssl_context.load_default_certs()
        super().connect()


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _GoLikeConnection
