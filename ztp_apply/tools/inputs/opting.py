"""Tells whether a cluster asks for a bundle.

The hub fixes a ClusterInstance's `extraManifestsRefs` when its install begins. So that list tells, for the
whole life of a site, whether it needs a bundle or can never use one.
"""

from ztp_apply.model.names import typo_of
from ztp_apply.model.objects import Json, mapping_at, walk
from ztp_apply.tools.formats.packing import BUNDLE_SUFFIX, bundle_name
from ztp_apply.tools.hub.rules.clusters import SiteCluster


def wants_bundle(cluster: SiteCluster) -> bool:
    """Return True if the cluster names its bundle, or has only a ManagedCluster, which cannot name one."""
    references = cluster.extra_manifests_refs
    return references is None or bundle_name(cluster.name) in references


def mentions_a_bundle(cluster_instance: Json, name: str) -> bool:
    """Return True if its extra manifests have anything like a bundle's name, even in a misspelt field."""
    spec = mapping_at(cluster_instance, "spec")
    fields = [value for key, value in spec.items() if "manifest" in key.lower()]
    texts = [value for _, value in walk(fields) if isinstance(value, str)]
    return any(text.endswith(BUNDLE_SUFFIX) for text in texts) or bool(typo_of(bundle_name(name), texts))
