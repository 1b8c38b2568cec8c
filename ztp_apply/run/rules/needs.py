"""What an object cannot be created without. If that were held behind the object, both would wait."""

from collections.abc import Iterator, Sequence

from ztp_apply.model.kinds import CLUSTER_SCOPED
from ztp_apply.model.objects import NAMESPACE, entries_at, text_at
from ztp_apply.payload.manifest import Manifest
from ztp_apply.run.rules.admission import reach_of

Name = tuple[str, str, str]  # kind, namespace, name


def namespace_of(manifest: Manifest, default: str) -> str:
    return "" if manifest.group_kind in CLUSTER_SCOPED else manifest.namespace or default


def needs_first(
    rows: list[int], manifests: Sequence[Manifest], default: str, owner: Name | None
) -> list[int]:
    """The payload's order, but with the Namespace, CRD and owners of a governor moved up before it."""
    named = {(manifests[r].kind, namespace_of(manifests[r], default), manifests[r].name): r for r in rows}
    crds = {manifests[row].defines: row for row in rows if manifests[row].defines}

    def needs(row: int) -> Iterator[int]:
        manifest = manifests[row]
        namespace = namespace_of(manifest, default)
        names = [(NAMESPACE.kind, "", namespace)]
        if owner:
            names += [owner] if owner[1] else [owner, (owner[0], default, owner[2])]
        if b'"ownerReferences"' in manifest.encoded:
            for reference in entries_at(manifest.body(), "metadata", "ownerReferences"):
                kind, name = text_at(reference, "kind"), text_at(reference, "name")
                names += [(kind, where, name) for where in (namespace, "", default)]
        yield from (named[name] for name in names if name in named)
        if manifest.group_kind in crds:
            yield crds[manifest.group_kind]

    def needs_that_could_block(row: int) -> Iterator[int]:
        crd = crds.get(manifests[row].group_kind)
        if reach_of(manifests[row], default):
            yield from needs(row)
        elif crd is not None and manifests[crd].options.on_existing.merges:  # its resources wait for it
            yield crd

    ordered, seen = [], set()
    for first in rows:
        stack = [] if first in seen else [(first, needs_that_could_block(first))]
        seen.add(first)
        while stack:
            if (needed := next((row for row in stack[-1][1] if row not in seen), None)) is None:
                ordered.append(stack.pop()[0])
            else:
                seen.add(needed)
                stack.append((needed, needs(needed)))
    return ordered
