"""Finds PlacementBindings and PolicySets by which a Policy would be lost on its way to the sites."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import POLICY_GROUP, FieldPath, Json, dig, name_of, namespace_of, text_at
from ztp_apply.payload.findings import Code, Level, Remark
from ztp_apply.tools.policies.rules.policy import members_of

# A search for a similar name reads every name, so only so many missing ones get a suggestion.
_MOST_SUGGESTIONS = 20


class Subjects:
    """The Policies and PolicySets of the input, which a binding or a set may name."""

    def __init__(self, objects: Iterable[Json]) -> None:
        self._names: dict[tuple[str, str], set[str]] = defaultdict(set)
        for obj in objects:
            self._names[obj["kind"], namespace_of(obj)].add(name_of(obj))
        self._suggestions_left = _MOST_SUGGESTIONS

    def remarks_on(self, obj: Json) -> Iterator[Remark]:
        """Yield the errors in a PlacementBinding, a PolicySet or a ManagedClusterSetBinding."""
        if obj["kind"] == "PlacementBinding":
            yield from self._on_binding(obj)
        elif obj["kind"] == "PolicySet":
            for index, name in enumerate(members_of(obj)):
                yield from self._on_name("Policy", namespace_of(obj), name, ("spec", "policies", index))
        elif obj["kind"] == "ManagedClusterSetBinding" and name_of(obj) != text_at(obj, "spec", "clusterSet"):
            yield _refused(("spec", "clusterSet"), "spec.clusterSet must equal metadata.name")

    def _on_binding(self, binding: Json) -> Iterator[Remark]:
        if binding.get("subFilter") not in (None, "restricted"):
            yield _refused(("subFilter",), "subFilter takes only restricted")
        if dig(binding, "bindingOverrides", "remediationAction") not in (None, "enforce", "Enforce"):
            yield _refused(("bindingOverrides",), "bindingOverrides.remediationAction takes only enforce")
        subjects = binding.get("subjects")
        if not subjects or not isinstance(subjects, list):
            yield _refused(("subjects",), "subjects must be a list of Policies or PolicySets")
            return
        for index, subject in enumerate(subjects):
            kind = text_at(subject, "kind")
            path = ("subjects", index)
            if kind in ("Policy", "PolicySet") and subject.get("apiGroup") == POLICY_GROUP:
                yield from self._on_name(kind, namespace_of(binding), text_at(subject, "name"), path)
            else:
                yield _refused(path, f"a subject needs kind Policy or PolicySet, and apiGroup {POLICY_GROUP}")

    def _on_name(self, kind: str, namespace: str, name: str, path: FieldPath) -> Iterator[Remark]:
        names = self._names[kind, namespace]
        if name in names:
            return
        self._suggestions_left -= 1
        hint = suggestion(name, sorted(names)) if self._suggestions_left >= 0 else ""
        message = f"the input has no {kind} {name} in its namespace, so the bundles would lack it{hint}"
        yield Remark(path, Level.ERROR, message, Code.POLICY_MISSING)


def _refused(path: FieldPath, why: str) -> Remark:
    return Remark(path, Level.ERROR, f"the hub refuses it: {why}", Code.POLICY_MALFORMED)
