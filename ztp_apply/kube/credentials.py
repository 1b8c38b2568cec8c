"""Finds the API server's address and the Job's credentials, in the pod's ServiceAccount or a kubeconfig."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import urllib3
import yaml
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject

from ztp_apply.kube.pools import POOL_CLASSES, HttpPool
from ztp_apply.loop import Stopped
from ztp_apply.model import redact
from ztp_apply.model.outcome import Cause, Reason

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_AFTER = 60


class CredentialsError(Stopped):
    def __init__(self, message: str) -> None:
        super().__init__(Cause(Reason.BAD_CONFIGURATION, message))


class Authorization:
    """The Authorization header, which is read again every minute and after a 401.

    The library's own token reader ignores a 401, and prints a token that ends in a newline.
    """

    def __init__(self, read: Callable[[], str], first: str) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._use(first)

    def header(self) -> str:
        if time.monotonic() - self._read_at > _REREAD_AFTER:
            self.reload()
        return self._header

    def reload(self) -> None:
        """Read the credentials again, unless another thread is doing so."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            self._use(self._read())
        except CredentialsError:  # While the file is being replaced, the last token stays in use.
            self._use(self._header)
        finally:
            self._lock.release()

    def _use(self, header: str) -> None:
        token = header.partition(" ")[2]
        redact.remember(token)
        self._header = header
        self._read_at = time.monotonic()


@dataclass(frozen=True)
class Connection:
    """All that is needed to reach one API server."""

    server: str
    pools: urllib3.PoolManager
    authorization: Authorization

    @property
    def label(self) -> str:
        """The server's URL without any password in it, for messages."""
        parts = urlsplit(self.server)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def new_pool(self) -> HttpPool:
        """Forget any earlier pool, and return one that has no connections yet."""
        self.pools.clear()
        return cast(HttpPool, self.pools.connection_from_url(self.server))


def connect(kubeconfig: str | None, context: str | None, pool_size: int) -> Connection:
    """Load the credentials, or raise CredentialsError. No request is made.

    A kubeconfig or context that was asked for wins over the pod's ServiceAccount.
    """
    load: Callable[[Any], str] = _load_service_account
    if kubeconfig or context or not os.environ.get("KUBERNETES_SERVICE_HOST"):
        path = kubeconfig or f"{os.environ.get('HOME', '')}/.kube/config"
        load = partial(_load_kubeconfig, path, context)
    configuration = Configuration()
    authorization = Authorization(read=lambda: load(Configuration()), first=load(configuration))
    configuration.keep_alive = True
    configuration.connection_pool_maxsize = pool_size
    try:
        pools = RESTClientObject(configuration).pool_manager
        pools.pool_classes_by_scheme = POOL_CLASSES
        pools.connection_from_url(configuration.host)  # This checks the URL.
    except ImportError:
        raise CredentialsError("a SOCKS proxy is not supported; use an HTTP proxy, or none") from None
    except (ValueError, urllib3.exceptions.HTTPError):
        raise CredentialsError("the address of the API server, or of its proxy, is not a valid URL") from None
    return Connection(configuration.host.rstrip("/"), pools, authorization)


def _load_service_account(configuration: Any) -> str:
    """Fill in `configuration` from the pod's variables and mount, and return the Authorization header."""
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    if ":" in host:
        host = f"[{host.strip('[]')}]"
    configuration.host = f"https://{host}:{port}"
    configuration.ssl_ca_cert = str(SERVICE_ACCOUNT / "ca.crt")  # Each new connection reads it again.
    configuration.proxy = None  # NO_PROXY rarely covers the service address.
    with suppress(OSError, ValueError):
        token = (SERVICE_ACCOUNT / "token").read_text("ascii").strip()
        if token and os.access(configuration.ssl_ca_cert, os.R_OK):
            return f"Bearer {token}"
    raise CredentialsError(f"{SERVICE_ACCOUNT} has no readable token and ca.crt: is the account mounted?")


def _load_kubeconfig(path: str, context: str | None, configuration: Any) -> str:
    """Fill in `configuration` from a kubeconfig, and return the Authorization header."""
    # The reader imports pydantic, requests and oauthlib. A pod never gets here, so it saves that time.
    from kubernetes.config import ConfigException, kube_config

    files = path.split(os.pathsep)
    if not any(os.access(file, os.R_OK) for file in files):
        cause = "cannot be read" if any(map(os.path.exists, files)) else "does not exist"
        raise CredentialsError(f"no credentials: kubeconfig {path} {cause}")
    try:
        loader = kube_config._get_kube_config_loader(filename=path, active_context=context)
        loader.load_and_set(configuration)
        header: str = configuration.get_api_key_with_prefix("BearerToken") or ""
    except Exception as error:
        cause = str(error) if isinstance(error, ConfigException) else _describe_without_values(error)
        raise CredentialsError(f"kubeconfig {path} is not usable: {cause}") from None
    user = loader._user.value if loader._user else {}
    problem = _unsupported_setting({key for key, value in user.items() if value}, configuration, header)
    if problem:
        raise CredentialsError(f"kubeconfig {path} {problem}")
    return header.strip()


def _unsupported_setting(user_keys: set[str], configuration: Any, header: str) -> str:
    """Describe a setting that the library would pass over in silence and kubectl would not, if any."""
    if not configuration.verify_ssl:
        return "sets insecure-skip-tls-verify; give it a CA instead"
    impersonation = sorted(key for key in user_keys if key == "as" or key.startswith("as-"))
    if impersonation:
        return f"sets {impersonation[0]}, but impersonation is not supported; use that user's own credentials"
    if not (header or configuration.cert_file):
        if "exec" in user_keys:
            return "has an exec plugin that failed or gave no credentials; run it by hand to see why"
        return "has no usable credentials for this context: a token, a client certificate or an exec plugin"
    return ""


def _describe_without_values(error: Exception) -> str:
    """Describe an error without its own text, which may quote a token from the kubeconfig."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, OSError) and "temporary directory" in str(error):
        return "its embedded certificates need a writable temporary folder; set TMPDIR to one"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}"
    return type(error).__name__
