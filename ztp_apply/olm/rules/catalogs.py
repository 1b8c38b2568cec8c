"""Rules on whether OLM serves the source that a CatalogSource declares: an image, address or ConfigMap."""

from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import Json, entries_at, is_true, name_of, text_at


def missing_evidence(catalog: Json, pods: list[Json]) -> str:
    """Return what does not show the declared source yet, or "" if everything does.

    `pods` are those that OLM has labelled as the catalog's. As in OLM, an image wins over an address.
    """
    image = text_at(catalog, "spec", "image")
    address = text_at(catalog, "spec", "address")
    configmap = text_at(catalog, "spec", "configMap")
    if image:
        return _missing_from_pods(image, pods, connected_at(catalog))
    if address and address != text_at(catalog, "status", "connectionState", "address"):
        return f"it has not connected to {address}"
    if configmap and configmap != text_at(catalog, "status", "configMapReference", "name"):
        return f"it has not read ConfigMap {configmap}"
    return ""


def connected_at(catalog: Json) -> float:
    """Return when OLM last connected to the catalog, or 0 if it does not say."""
    return parse_timestamp(text_at(catalog, "status", "connectionState", "lastConnect"))


def _missing_from_pods(image: str, pods: list[Json], last_connect: float) -> str:
    # A pod that has ended, as in the node's shutdown, serves nothing.
    pods = [pod for pod in pods if text_at(pod, "status", "phase") not in ("Succeeded", "Failed")]
    for pod in pods:
        # With extractContent, the catalog's image is that of an init container.
        containers = entries_at(pod, "spec", "containers") + entries_at(pod, "spec", "initContainers")
        if image not in (container.get("image") for container in containers):
            return f"its pod {name_of(pod)} has another image than {image}"
    ready = [pod for pod in pods if is_true(pod, "Ready")]
    if not ready:
        return f"no pod with the image {image} is ready"
    if all(last_connect < parse_timestamp(text_at(pod, "metadata", "creationTimestamp")) for pod in ready):
        return f"it has not connected to its pod {name_of(ready[0])}"
    return ""
