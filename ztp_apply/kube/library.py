"""The kubernetes package imports all of its parts at once, which takes as long as the rest of the start."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any


def import_parts_on_demand() -> None:
    """Registers its packages without running their __init__, which only imports. For a process of our own."""
    for name in ("kubernetes", "kubernetes.utils"):
        if name not in sys.modules and (spec := find_spec(name)):
            sys.modules[name] = module_from_spec(spec)


@cache
def import_kubeconfig_reader() -> Any:
    """It imports pydantic, requests and oauthlib only to refresh an OIDC token, so those wait until then."""
    client = import_module("kubernetes.client")
    oauthlib, session = ModuleType("oauthlib"), ModuleType("requests_oauthlib")
    vars(oauthlib)["__getattr__"] = lambda name: import_module(f"oauthlib.{name}")
    vars(session)["OAuth2Session"] = _imported_when_called("requests_oauthlib", "OAuth2Session")
    stand_ins = {"oauthlib": oauthlib, "oauthlib.oauth2": oauthlib, "requests_oauthlib": session}
    if "oauthlib" in sys.modules:
        return import_module("kubernetes.config.kube_config")
    sys.modules.update(stand_ins)
    vars(client)["ApiClient"] = _imported_when_called("kubernetes.client.api_client", "ApiClient")
    try:
        return import_module("kubernetes.config.kube_config")
    finally:
        del vars(client)["ApiClient"]
        for name in stand_ins:
            del sys.modules[name]


def _imported_when_called(module: str, name: str) -> Callable[..., Any]:
    return lambda *arguments, **options: getattr(import_module(module), name)(*arguments, **options)
