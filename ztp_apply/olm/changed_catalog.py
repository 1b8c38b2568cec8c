"""Holds the head of a channel in doubt after the payload has changed its CatalogSource.

A CatalogSource has no observedGeneration, and goes on saying READY while OLM still serves its former source.
So the Job looks for evidence of the declared source, and waits for that without a limit. The package server
then reads the new content by itself and leaves no trace of that, so it gets a fixed time.
"""

from ztp_apply.kube import paths
from ztp_apply.model import objects
from ztp_apply.model.objects import CATALOG_SOURCE, Json, Key, text_at
from ztp_apply.model.outcome import Cause, Reason, State
from ztp_apply.olm.rules import catalogs
from ztp_apply.olm.rules import facts as olm
from ztp_apply.payload.manifest import Manifest
from ztp_apply.state.context import Context

_PACKAGES_REFRESH_WITHIN = 30


def why_packages_may_be_old(context: Context, key: Key) -> Cause | None:
    """Return why the catalog's PackageManifests may be those from before the payload changed it."""
    if not any(_may_have_changed(context, copy) for copy in copies_of_catalog(context, key)):
        return None
    response = context.client.get(paths.CATALOG_SOURCES.path(*key))
    catalog = response.body_or_none
    if not catalog:
        return None
    title = objects.title(CATALOG_SOURCE.kind, *key)
    trouble = olm.catalog_trouble(catalog)
    if trouble:
        return Cause(Reason.CATALOG_UNAVAILABLE, f"{title} {trouble}")
    generation = objects.dig(catalog, "metadata", "generation")
    if generation == 1:
        return None
    missing = catalogs.missing_evidence(catalog, _pods_of(context, catalog))
    if missing:
        return Cause(Reason.SUBSCRIPTION_PENDING, f"OLM may still serve the former {title}: {missing}")
    connected_for = max(0, response.reply.served_at - catalogs.connected_at(catalog))
    refreshed_at = context.deadline(("catalog", key, generation), _PACKAGES_REFRESH_WITHIN - connected_for)
    if context.loop.now() < refreshed_at:
        message = f"the package server gets {_PACKAGES_REFRESH_WITHIN}s to read the changed {title}"
        return Cause(Reason.SUBSCRIPTION_PENDING, message)
    return None


def copies_of_catalog(context: Context, key: Key) -> list[Manifest]:
    plan = context.plan
    return context.for_this_version(m for m in plan.of_kind(CATALOG_SOURCE) if plan.key_of(m) == key)


def _may_have_changed(context: Context, catalog: Manifest) -> bool:
    """Return True if this try or an earlier one may have merged the manifest into an existing catalog."""
    written = context.state(catalog).written
    return catalog.options.on_existing.merges and written is not None and written.state is not State.CREATED


def _pods_of(context: Context, catalog: Json) -> list[Json]:
    """Return the pods that serve a catalog from an image. Other catalogs cost no request."""
    if not text_at(catalog, "spec", "image"):
        return []
    namespace, name = objects.key_of(catalog)
    selector = {"labelSelector": f"olm.catalogSource={name}"}
    return list(context.client.items(paths.PODS.path(namespace), selector))
