"""Credentials from a kubeconfig. A pod has no use for this, nor for the libraries that it imports."""

import os
from typing import Any

import yaml

from ztp_apply.kube.library import import_kubeconfig_reader

kube_config = import_kubeconfig_reader()


class KubeconfigError(Exception):
    pass


def load(path: str, context: str | None, configuration: Any) -> str:
    """Fills in `configuration`, and returns the Authorization header."""
    files = path.split(os.pathsep)
    if not any(os.access(file, os.R_OK) for file in files):
        cause = "cannot be read" if any(map(os.path.exists, files)) else "does not exist"
        raise KubeconfigError(f"no credentials: kubeconfig {path} {cause}")
    try:
        loader = kube_config._get_kube_config_loader(filename=path, active_context=context)
        loader.load_and_set(configuration)
        header: str = configuration.get_api_key_with_prefix("BearerToken") or ""
    except Exception as error:
        raise KubeconfigError(f"kubeconfig {path} is not usable: {_without_values(error)}") from None
    user = {key for key, value in (loader._user.value if loader._user else {}).items() if value}
    if objection := _objection(user, configuration, header):
        raise KubeconfigError(f"kubeconfig {path} {objection}")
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


def _without_values(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, OSError) and "temporary directory" in str(error):
        return "its embedded certificates need a writable temporary folder; set TMPDIR to one"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, kube_config.ConfigException) else type(error).__name__
