"""What a Policy demands of an object, and whether a write by someone else would violate that demand.

No cluster is at hand, so the answer comes from a small simulation: take an object that is exactly as the
demand declares it, apply the write to that object, and compare the result with the demand by ACM's rules.
"""

import base64
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ztp_apply.existing.rules import acm
from ztp_apply.model import kinds, objects, options
from ztp_apply.model.objects import GroupKind, Json, mapping_at, text_at
from ztp_apply.model.options import OnExisting, OnMissing
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules.object_template import Compliance, ObjectTemplate

Paths = frozenset[tuple[str, ...]]


class ObjectName(NamedTuple):
    """The name of one object. With an empty `name`, it stands for any of its kind in the namespace."""

    kind: GroupKind
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: GroupKind, namespace: str, name: str) -> "ObjectName":
        """Return the name without a namespace that the server would ignore."""
        return cls(kind, "" if kind in kinds.CLUSTER_SCOPED else namespace, name)

    @classmethod
    def of_object(cls, obj: Json) -> "ObjectName":
        return cls.of(objects.kind_of(obj), objects.namespace_of(obj), objects.name_of(obj))

    @classmethod
    def of_manifest(cls, manifest: Manifest) -> "ObjectName":
        return cls.of(manifest.group_kind, manifest.namespace, manifest.name)

    def contains(self, other: "ObjectName") -> bool:
        """Return True if this is the other object's Namespace or CRD, whose deletion takes it along."""
        if self.kind == objects.NAMESPACE:
            return bool(self.name) and self.name == other.namespace
        plural, _, group = self.name.partition(".")
        is_its_group = self.kind == objects.CRD and group == other.kind.group
        return is_its_group and plural in kinds.likely_plurals(other.kind.kind)


@dataclass(frozen=True)
class ObjectChange:
    """What the Job, ACM or the installer does to one object."""

    fields: Json  # What is set on an object that exists.
    status: Json  # What is then awaited.
    replaced: Paths  # These are set whole. Everything else is merged, as under musthave.
    deletes: bool
    is_exact: bool  # Top-level fields that are not declared are removed.

    @classmethod
    def by_the_job(cls, manifest: Manifest) -> "ObjectChange":
        chosen = manifest.options
        fields = comparable(manifest.body()) if chosen.on_existing.merges else {}
        replaced = set(chosen.replace)
        if chosen.on_existing is OnExisting.MERGE:
            # Whether a merge keeps a list's entries depends on a schema, so assume that it does not.
            lists = (path for path, value in objects.walk(fields) if isinstance(value, list))
            replaced.update(tuple(map(str, path)) for path in lists)
        is_exact = chosen.on_existing is OnExisting.EXACT
        return cls(fields, manifest.declared_status(), frozenset(replaced), chosen.deletes, is_exact)

    @classmethod
    def by_acm(cls, template: ObjectTemplate) -> "ObjectChange":
        return cls(
            fields={} if template.is_observed else comparable(template.obj),
            status=mapping_at(template.obj, "status"),
            replaced=frozenset(tuple(path.split(".")) for path in template.exact_metadata),
            deletes=template.compliance is Compliance.MUST_NOT_HAVE,
            is_exact=template.compliance is Compliance.MUST_ONLY_HAVE,
        )

    @classmethod
    def by_the_installer(cls, obj: Json) -> "ObjectChange":
        return cls(comparable(obj), status={}, replaced=frozenset(), deletes=False, is_exact=False)

    def applied_to(self, live: Json) -> Json:
        """Return the object as this write leaves it."""
        result: Json = acm.Comparison(self.replaced).merged(self.fields, live)
        if self.is_exact:
            return self.fields | {"metadata": result["metadata"]}
        return result


class Demands:
    """An index of templates by the object that each one is about."""

    def __init__(self, templates: Iterable[ObjectTemplate]) -> None:
        self._by_name: dict[ObjectName, list[ObjectTemplate]] = defaultdict(list)
        for template in templates:
            self._by_name[ObjectName.of_object(template.obj)].append(template)

    def affected_by(self, name: ObjectName, deletes: bool) -> Iterator[ObjectTemplate]:
        """Yield each template whose compliance a write to this object may change."""
        if not name.name:
            return
        yield from self._by_name.get(name, ())
        yield from self._by_name.get(name._replace(name=""), ())
        if deletes:
            for other, templates in self._by_name.items():
                if name.contains(other):
                    yield from templates

    def affected_by_manifest(self, manifest: Manifest) -> Iterator[ObjectTemplate]:
        return self.affected_by(ObjectName.of_manifest(manifest), manifest.options.deletes)

    def affected_by_template(self, writer: ObjectTemplate) -> Iterator[ObjectTemplate]:
        deletes = writer.compliance is Compliance.MUST_NOT_HAVE
        return self.affected_by(ObjectName.of_object(writer.obj), deletes)

    def later_than(
        self, writers: Iterable[ObjectTemplate]
    ) -> Iterator[tuple[ObjectTemplate, ObjectTemplate]]:
        """Yield each writer with each template that it may affect, and that TALM enforces after it."""
        for writer in writers:
            for other in self.affected_by_template(writer):
                if talm_enforces_in_order(writer, other):
                    yield writer, other


def talm_enforces_in_order(earlier: ObjectTemplate, later: ObjectTemplate) -> bool:
    """Return True if TALM enforces both, in this order. It sorts the Policies of one wave by name."""
    if earlier.talm_wave is None or later.talm_wave is None:
        return False
    return (earlier.talm_wave, earlier.policy) < (later.talm_wave, later.policy)


def changes_anything(manifest: Manifest) -> bool:
    """Return True if the Job may create, change or delete the object, rather than only look at it."""
    chosen = manifest.options
    if chosen.management is options.Management.UNMANAGED:
        return False
    return chosen.deletes or chosen.on_missing is OnMissing.CREATE or chosen.on_existing.merges


def violates(write: ObjectChange, demand: ObjectTemplate) -> bool:
    """Return True if an object that met the demand would no longer meet it after the write."""
    wanted = ObjectChange.by_acm(demand)
    if write.deletes or wanted.deletes:
        return write.deletes != wanted.deletes
    if _statuses_disagree(wanted.status, write.status):
        return True
    if not wanted.fields:
        return False
    changed = write.applied_to(wanted.fields)
    restored = wanted.applied_to(changed)
    comparison = acm.Comparison()
    if restored.keys() != changed.keys():
        return True
    return not all(comparison.is_equivalent(restored[key], changed[key]) for key in restored)


def comparable(obj: Json) -> Json:
    """Return the fields that ACM compares, in the form in which the server stores them."""
    fields = {key: value for key, value in obj.items() if key not in objects.FRAME_FIELDS}
    if objects.kind_of(obj) == objects.SECRET and "stringData" in fields:
        encoded = {
            key: base64.b64encode(str(text).encode(errors="replace")).decode()
            for key, text in mapping_at(obj, "stringData").items()
        }
        del fields["stringData"]
        fields["data"] = mapping_at(obj, "data") | encoded
    annotations = {
        key: value for key, value in objects.annotations_of(obj).items() if not key.startswith(options.PREFIX)
    }
    return fields | {"metadata": {"labels": objects.labels_of(obj), "annotations": annotations}}


def _statuses_disagree(one: Any, other: Any) -> bool:
    """Return True if no object can have both statuses. Conditions are paired by their type."""
    if isinstance(one, dict) and isinstance(other, dict):
        return any(_statuses_disagree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return _statuses_disagree(_by_type(one), _by_type(other))
    return bool(one != other)


def _by_type(entries: list[Any]) -> Json:
    return {text_at(entry, "type"): entry for entry in entries if text_at(entry, "type")}
