"""OLM v1: why a ClusterExtension is not installed."""

import re

from ztp_apply.model import matching
from ztp_apply.model.objects import Json, condition, is_true, mapping_at, name_of, text_at
from ztp_apply.model.outcome import Cause, Reason

_NO_ERROR = ("", "Succeeded", "RollingOut")
_NAME_LABEL = "olm.operatorframework.io/metadata.name"


def package_of(extension: Json) -> str:
    return text_at(extension, "spec", "source", "catalog", "packageName")


def why_not_installed(extension: Json, catalogs: list[Json] | None) -> Cause | None:
    """A failed upgrade leaves it installed. `catalogs` is None if they could not be read."""
    if is_true(extension, "Installed"):
        return None
    title, error = f"ClusterExtension {name_of(extension)}", _error(extension)
    if catalogs is not None and (fault := _catalog_fault(extension, error, catalogs)):
        return Cause(Reason.CATALOG_UNAVAILABLE, f"{title} cannot install because {fault}")
    if error:
        return Cause(Reason.OPERATOR_FAILED, f"{title} cannot install: {error}")
    return Cause(Reason.OPERATOR_INSTALLING, f"{title} is not installed yet")


def _error(obj: Json) -> str:
    progressing, installed = condition(obj, "Progressing"), condition(obj, "Installed")
    if text_at(progressing, "reason") not in _NO_ERROR:
        return f"{progressing['reason']}: {text_at(progressing, 'message')}"
    if not progressing and installed.get("reason") == "Failed":
        return f"Failed: {text_at(installed, 'message')}"
    return ""


def _catalog_fault(extension: Json, error: str, catalogs: list[Json]) -> str:
    if error and not re.search(r"(?i)catalog|no bundles found", error):
        return ""
    selector = mapping_at(extension, "spec", "source", "catalog", "selector")
    selected = sorted((catalog for catalog in catalogs if _selects(selector, catalog)), key=name_of)
    if not selected:
        missing = "no ClusterCatalog matches its selector" if selector else "there is no ClusterCatalog"
        return f"{missing}: {error}" if error else missing
    down = [catalog for catalog in selected if not is_true(catalog, "Serving")]
    named = [catalog for catalog in down if f'"{name_of(catalog)}"' in error]
    if not named and len(down) < len(selected):
        return ""
    culprit = (named or down)[0]
    words = _error(culprit) or text_at(condition(culprit, "Serving"), "reason")
    return ": ".join(filter(None, (f"ClusterCatalog {name_of(culprit)} is not serving", words)))


def _selects(selector: Json, catalog: Json) -> bool:
    labels = mapping_at(catalog, "metadata", "labels") | {_NAME_LABEL: name_of(catalog)}
    return matching.selects(selector, labels)
