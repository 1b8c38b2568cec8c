"""What an upgrade of a CRD could do to its stored resources, and so what has to be tried first."""

from typing import NamedTuple

from ztp_apply.model.objects import Json, dig, entries_at, mapping_at, text_at
from ztp_apply.olm.rules.facts import alongside_csvs


class Trial(NamedTuple):
    """The existing resources, as they are in one version, against the new schema of another."""

    source: str
    destination: str
    validates: bool  # storage only prunes; a client's write is validated too


def is_managed_by_olm(crd: Json) -> bool:
    labels = mapping_at(crd, "metadata", "labels")
    has_label = labels.get("olm.managed") == "true" or any(
        k.startswith("operators.coreos.com/") for k in labels
    )
    return has_label or bool(alongside_csvs(crd))


def served_versions(crd: Json) -> list[str]:
    return [text_at(v, "name") for v in entries_at(crd, "spec", "versions") if v.get("served")]


def stored_versions(crd: Json) -> list[str]:
    return list(dict.fromkeys([*(dig(crd, "status", "storedVersions") or []), _storage_version(crd)]))


def schemas(crd: Json) -> dict[str, Json]:
    """By version. A CRD from before v1 may switch pruning off as a whole."""
    keeps_all = dig(crd, "spec", "preserveUnknownFields")
    extra = {"x-kubernetes-preserve-unknown-fields": True} if keeps_all else {}
    versions = entries_at(crd, "spec", "versions")
    return {text_at(v, "name"): mapping_at(v, "schema", "openAPIV3Schema") | extra for v in versions}


def dropped_stored_versions(live: Json, wanted: Json) -> list[str]:
    return [version for version in stored_versions(live) if version not in schemas(wanted)]


def trials(live: Json, wanted: Json) -> list[Trial]:
    before, after, stored = served_versions(live), served_versions(wanted), stored_versions(live)
    old, new, storage = schemas(live), schemas(wanted), _storage_version(wanted)
    # A resource is pruned by its stored version's schema whenever it is read, be that version served or not.
    pruned = [(version, version) for version in stored if old[version] != new[version]]
    validated = [
        (version, version) for version in after if version in before and old[version] != new[version]
    ]
    if not _has_webhook(wanted):  # so every version shows the stored fields as they are
        for source in stored:
            if _has_webhook(live) or storage != _storage_version(live):
                pruned.append((source, storage))
            if _has_webhook(live):
                validated += [(source, version) for version in after]
            elif source in before and source not in after:
                validated += [(source, version) for version in ([storage] if storage in after else after)]
    verdicts = dict.fromkeys(pruned, False) | dict.fromkeys(validated, True)
    return [
        Trial(source, destination, validates)
        for (source, destination), validates in verdicts.items()
        if source != destination or old[source] != new[source]
    ]


def readable_as(live: Json, version: str) -> str:
    """The served version that shows resources as they are in `version`; "" if none does."""
    served = served_versions(live)
    if version in served:
        return version
    return served[0] if served and not _has_webhook(live) else ""


def stops_serving(live: Json, wanted: Json) -> bool:
    return bool(served_versions(live)) and not served_versions(wanted)


def relies_on_a_new_webhook(live: Json, wanted: Json) -> bool:
    """The stored resources could then be listed only through a webhook that has converted none so far."""
    if not _has_webhook(wanted) or _webhook_address(live) == _webhook_address(wanted):
        return False
    storage = _storage_version(wanted)
    return stored_versions(live) != [storage] or storage not in served_versions(wanted)


def _storage_version(crd: Json) -> str:
    return next(text_at(v, "name") for v in entries_at(crd, "spec", "versions") if v.get("storage"))


def _has_webhook(crd: Json) -> bool:
    return text_at(crd, "spec", "conversion", "strategy") == "Webhook"


def _webhook_address(crd: Json) -> object:
    config = mapping_at(crd, "spec", "conversion", "webhook", "clientConfig")
    return config.get("url"), config.get("service")
