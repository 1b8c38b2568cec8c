"""Resolves `dependencies` and `extraDependencies` as ACM does.

On a site, ACM holds a policy template Pending until each of its dependencies has the compliance that it asks
for. A template has its Policy's `dependencies` and its own `extraDependencies`. A dependency names a
template, a Policy, which stands for all of its templates, or a PolicySet, which the hub replaces by its
Policies. So the nodes of the graph are the site's policy templates, known by their position in one list.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import (
    POLICY,
    POLICY_GROUP,
    FieldPath,
    GroupKind,
    Json,
    Key,
    dig,
    entries_at,
    kind_of,
    name_of,
    namespace_of,
    text_at,
)
from ztp_apply.tools.policies.rules.policy import POLICY_SET, definitions_of, root_key_of

_POLICY_VERSION = f"{POLICY_GROUP}/v1"
_SET_VERSION = f"{POLICY_GROUP}/v1beta1"


class Unmet(NamedTuple):
    """A dependency that the Job cannot wait for."""

    path: FieldPath  # The list that has it, from the Policy's root.
    why: str


def without_sets(policy: Json, sets: Mapping[Key, list[str]]) -> Json:
    """Return the Policy with each dependency on a known PolicySet replaced by one on each of its Policies."""

    def expanded(owner: Any, field: str) -> Any:
        if not isinstance(dig(owner, field), list):
            return owner
        return owner | {field: [each for old in owner[field] for each in _members(old, policy, sets)]}

    entries = dig(policy, "spec", "policy-templates")
    if not sets or not isinstance(entries, list):
        return policy
    templates = [expanded(entry, "extraDependencies") for entry in entries]
    return policy | {"spec": expanded(policy["spec"], "dependencies") | {"policy-templates": templates}}


def is_depended_on(policy: Json, others: Iterable[Json]) -> bool:
    """Return True if one of the others depends directly on the Policy, or on one of its templates."""
    own = {(kind_of(definition), name_of(definition)) for definition in definitions_of(policy)}
    own.add((POLICY, ".".join(root_key_of(policy))))
    for other in others:
        dependencies = entries_at(other, "spec", "dependencies")
        for entry in entries_at(other, "spec", "policy-templates"):
            dependencies += entries_at(entry, "extraDependencies")
        if any(_target_of(dependency, other) in own for dependency in dependencies):
            return True
    return False


class DependencyGraph:
    """Which of a site's policy templates wait for which."""

    def __init__(self, nodes: Sequence[tuple[Json, int]]) -> None:
        """Take each node as a Policy and an index into its policy-templates."""
        self._named: dict[tuple[GroupKind, str], list[int]] = defaultdict(list)
        for node, (policy, index) in enumerate(nodes):
            definition = dig(policy["spec"]["policy-templates"][index], "objectDefinition")
            self._named[POLICY, ".".join(root_key_of(policy))].append(node)
            self._named[kind_of(definition), name_of(definition)].append(node)
        self.needs: list[list[int]] = [[] for _ in nodes]  # What each node waits for directly.
        self.unmet: list[list[Unmet]] = [[] for _ in nodes]
        for node, (policy, index) in enumerate(nodes):
            entry = policy["spec"]["policy-templates"][index]
            extra_path = ("spec", "policy-templates", index, "extraDependencies")
            self._add(node, policy, policy["spec"].get("dependencies"), ("spec", "dependencies"))
            self._add(node, policy, dig(entry, "extraDependencies"), extra_path)

    def with_needs(self, nodes: Iterable[int]) -> set[int]:
        """Return the nodes, and all that they wait for, directly or through others."""
        found = set(nodes)
        unvisited = list(found)
        while unvisited:
            new = set(self.needs[unvisited.pop()]) - found
            found |= new
            unvisited += new
        return found

    def upstream_of(self, node: int) -> set[int]:
        """Return all that the node waits for, directly or through others."""
        return self.with_needs(self.needs[node])

    def circle_among(self, nodes: Collection[int]) -> list[int]:
        """Return nodes of which each waits for the next, and the last is the first, if there are such."""
        try:
            TopologicalSorter({node: self.needs[node] for node in sorted(nodes)}).prepare()
        except CycleError as error:
            return list(reversed(error.args[1]))
        return []

    def _add(self, node: int, policy: Json, dependencies: Any, path: FieldPath) -> None:
        if dependencies is None:
            return
        if not (isinstance(dependencies, list) and all(isinstance(each, dict) for each in dependencies)):
            self.unmet[node].append(Unmet(path, f"{path[-1]} must be a list of objects"))
            return
        for dependency in dependencies:
            target = _target_of(dependency, policy)
            why = self._why_unmet(dependency, target)
            if why:
                title = f"{text_at(dependency, 'kind')} {text_at(dependency, 'name')}"
                self.unmet[node].append(Unmet(path, f"it depends on {title}, {why}"))
            else:
                self.needs[node] += self._named[target]

    def _why_unmet(self, dependency: Json, target: tuple[GroupKind, str]) -> str:
        kind, name = target
        version = {POLICY.kind: _POLICY_VERSION, POLICY_SET.kind: _SET_VERSION}.get(kind.kind)
        if version and dependency.get("apiVersion") != version:
            return f"which ACM finds only with apiVersion: {version}"
        if kind == POLICY_SET:
            return "which is not in the input"
        if target not in self._named:
            names = [other for other_kind, other in self._named if other_kind == kind]
            hint = suggestion(name, names, cutoff=0.8).removesuffix("?")
            return (
                f"but the site gets no enabled {kind.kind} called {name}, so ACM would hold it Pending{hint}"
            )
        if dependency.get("compliance") != "Compliant":
            return "but not with compliance: Compliant, which is the only state that the Job can wait for"
        return ""


def _members(dependency: Any, policy: Json, sets: Mapping[Key, list[str]]) -> Iterator[Any]:
    """Yield a dependency on each Policy of the PolicySet that is named, or else the dependency itself."""
    namespace = text_at(dependency, "namespace") or namespace_of(policy)
    key = (namespace, text_at(dependency, "name"))
    is_on_a_set = kind_of(dependency) == POLICY_SET and dependency["apiVersion"] == _SET_VERSION
    if not is_on_a_set or key not in sets:
        yield dependency
        return
    for name in sets[key]:
        yield dependency | {
            "apiVersion": _POLICY_VERSION,
            "kind": "Policy",
            "namespace": namespace,
            "name": name,
        }


def _target_of(dependency: Json, policy: Json) -> tuple[GroupKind, str]:
    """Return the kind and name that ACM looks for on the site, where a Policy is called NAMESPACE.NAME."""
    kind = kind_of(dependency)
    name = text_at(dependency, "name")
    namespace = text_at(dependency, "namespace")
    if kind != POLICY or ("." in name and not namespace):
        return kind, name
    own_namespace, _ = root_key_of(policy)
    return kind, f"{namespace or own_namespace}.{name}"
