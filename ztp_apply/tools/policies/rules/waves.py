"""Puts the objects of a site's Policies into the Job's waves.

Three things order them.

- TALM enforces a Policy in its ztp-deploy-wave, so such an object has a fixed wave.
- ACM enforces a Policy that is set to `enforce` at once, and retries while TALM's waves go on. The Job's
  waves hold each other up, so such an object goes into the first wave that has what it needs: its Namespace,
  CRD, catalog or operator. Those are its providers.
- A policy template with dependencies starts only after the wave in which the last of them is compliant.

The schedule goes through TALM's waves in order. In each it takes rounds of all the objects that can go, until
none can. Each round becomes one of the Job's waves, and keeps TALM's number unless earlier rounds have used
that up. Providers are a guess and dependencies are not, so where the two disagree, the dependencies win.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ztp_apply.model import objects
from ztp_apply.model.objects import CRD, GroupKind, kind_of, name_of, namespace_of, text_at
from ztp_apply.model.options import WAIT
from ztp_apply.tools.policies.rules import external
from ztp_apply.tools.policies.rules.object_template import Compliance, ObjectTemplate
from ztp_apply.tools.reuse import reused

# For a policy template, all those that must be compliant before it. Both are nodes of the dependency graph.
Upstream = Mapping[int, Collection[int]]


class ObjectIdentity(NamedTuple):
    """What tells one object from another, in whichever wave it stands."""

    kind: GroupKind
    namespace: str
    name: str  # For an object with no name, this is all that it declares.
    cluster_versions: str


@reused
def identity_of(template: ObjectTemplate) -> ObjectIdentity:
    """Return the object that the template is about."""
    obj = template.obj
    name = name_of(obj) or json.dumps(obj, sort_keys=True)
    versions = text_at(template.annotations, "ztp-apply/cluster-version")
    return ObjectIdentity(kind_of(obj), namespace_of(obj), name, versions)


class WaveSchedule:
    """The Job's wave for each object. The dependencies must have no circle."""

    def __init__(
        self, templates: list[ObjectTemplate], upstream: Upstream, plain_waves: Collection[int] = ()
    ) -> None:
        """Take `plain_waves` as those of manifests beside the Policies, which keep their place too."""
        self._templates = _without_idle_waves(templates)
        self._upstream = upstream
        self._depended_on = {node for nodes in upstream.values() for node in nodes}
        self._providers = _Providers(self._templates, upstream, self._depended_on)
        self._pending = set(range(len(templates)))
        self._numbers: dict[int, int] = {}  # The key is a position in `_templates`.
        self.renumbered: dict[int, int] = {}  # The Job's number for the start of each wave of the input.
        fixed = {template.wave for template in self._templates if template.wave is not None}
        first = min(min(fixed, default=1) - 1, 0)
        self._take_rounds(sorted({first, *fixed, *(wave for wave in plain_waves if wave > first)}))

    def templates(self) -> Iterator[tuple[int, ObjectTemplate]]:
        """Yield each template with its wave, after its position in the input.

        What ACM enforces at once is awaited only in the last wave, unless another Policy depends on it.
        """
        last = max(self._numbers.values(), default=0)
        for position, template in enumerate(self._templates):
            wave = self._numbers[position]
            may_be_awaited_last = template.wave is None and template.node not in self._depended_on
            if not may_be_awaited_last or template.compliance is Compliance.MUST_NOT_HAVE:
                yield position, _in_wave(template, wave)
            elif _is_only_awaited(template):
                yield position, _in_wave(template, last)
            elif template.obj.get("status") and wave < last and WAIT not in template.annotations:
                unawaited = {key: value for key, value in template.obj.items() if key != "status"}
                yield position, replace(template, obj=unawaited, wave=wave, soak=0)
                yield position, _in_wave(template, last)
            else:
                yield position, _in_wave(template, wave)

    def _take_rounds(self, waves: list[int]) -> None:
        free = waves[0]  # The lowest number that no round has taken.
        for wave in waves:
            number = max(wave, free)
            self.renumbered[wave] = number
            free = number + 1
            while positions := self._next_round(wave, is_last=wave == waves[-1]):
                self._numbers |= dict.fromkeys(positions, number)
                self._pending -= positions
                number += 1
                free = number

    def _next_round(self, wave: int, is_last: bool) -> set[int]:
        """Return the objects that go next within one of TALM's waves. The set is empty once it is over."""
        unfinished = {self._templates[position].node for position in self._pending}
        released = {node for node in unfinished if unfinished.isdisjoint(self._upstream.get(node, ()))}
        free = {position for position in self._pending if self._templates[position].node in released}
        ready = self._provided({position for position in free if self._is_due(position, wave) is not False})
        if ready:
            return ready
        # If something that is due still waits, then what it depends on goes without its providers.
        overdue = [position for position in self._pending if is_last or self._is_due(position, wave)]
        awaited = {
            node for position in overdue for node in self._upstream.get(self._templates[position].node, ())
        }
        return {position for position in free if self._templates[position].node in awaited}

    def _is_due(self, position: int, wave: int) -> bool | None:
        """Return whether the object's own wave has come, or None if it has none."""
        own = self._templates[position].wave
        return None if own is None else own <= wave

    def _provided(self, candidates: set[int]) -> set[int]:
        """Return the candidates whose providers have gone already, or can go along with them."""
        while True:
            absent = self._pending - candidates
            lacking = {
                position
                for position in candidates
                if any(absent.issuperset(choices) for choices in self._providers.needs[position])
            }
            if not lacking:
                return candidates
            candidates = candidates - lacking


class _Providers:
    """For each object with no wave of its own, the objects that it likely cannot do without."""

    def __init__(self, templates: list[ObjectTemplate], upstream: Upstream, depended_on: set[int]) -> None:
        self._templates = templates
        self._depended_on = depended_on
        self._known_as: dict[tuple[GroupKind, str], list[int]] = defaultdict(list)
        for position, template in enumerate(templates):
            if template.compliance is not Compliance.MUST_NOT_HAVE:
                self._known_as[_name_to_others(template)].append(position)
        # One position of each inner list must go no later than the object.
        self.needs: list[list[list[int]]] = []
        for template in templates:
            # What depends on an object comes after it, and so cannot be its provider.
            needs = (
                [each for each in choices if template.node not in upstream.get(templates[each].node, ())]
                for choices in self._needs_of(template)
            )
            self.needs.append([choices for choices in needs if choices])

    def _needs_of(self, template: ObjectTemplate) -> Iterator[list[int]]:
        if template.wave is not None or template.compliance is Compliance.MUST_NOT_HAVE:
            return
        obj = template.obj
        kind = kind_of(obj)
        definitions = self._known_as[CRD, kind.group]
        yield from ([position] for position in definitions)
        if namespace_of(obj):
            yield self._known_as[objects.NAMESPACE, namespace_of(obj)]
        if kind == objects.SUBSCRIPTION:
            yield self._known_as[objects.OPERATOR_GROUP, namespace_of(obj)]
            yield self._known_as[objects.CATALOG_SOURCE, text_at(obj, "spec", "source")]
        holds_up_others = template.is_awaited and template.node in self._depended_on
        if holds_up_others or (external.may_need_an_operator(kind) and not definitions):
            yield from ([position] for position in self._known_as[objects.SUBSCRIPTION, ""])
        if holds_up_others and _is_only_awaited(template):
            yield from ([each] for each, other in enumerate(self._templates) if _may_bring(other, template))


@reused
def _in_wave(template: ObjectTemplate, wave: int | None) -> ObjectTemplate:
    return replace(template, wave=wave)


def _may_bring(other: ObjectTemplate, awaited: ObjectTemplate) -> bool:
    """Return True for a write that the wait may be for, as it is of the same policy template or object."""
    if other.compliance is Compliance.MUST_NOT_HAVE or other.is_awaited:
        return False
    return other.node == awaited.node or identity_of(other) == identity_of(awaited)


@reused
def _name_to_others(template: ObjectTemplate) -> tuple[GroupKind, str]:
    """Return the kind and the text by which an object that needs this one can find it."""
    obj = template.obj
    by_kind = {
        CRD: text_at(obj, "spec", "group"),
        objects.OPERATOR_GROUP: namespace_of(obj),
        objects.SUBSCRIPTION: "",  # Any operator may bring any kind.
    }
    return kind_of(obj), by_kind.get(kind_of(obj), name_of(obj))


def _is_only_awaited(template: ObjectTemplate) -> bool:
    is_merged_into = external.is_platform_default(template.obj) and external.has_content(template.obj)
    return template.is_awaited and not is_merged_into


def _without_idle_waves(templates: list[ObjectTemplate]) -> list[ObjectTemplate]:
    """Drop the wave of what ACM enforces at once.

    It stays only where several waves name one object, as nothing else says which of them is to win.
    """
    if not any(template.is_enforced_at_once for template in templates):
        return templates
    waves: dict[ObjectIdentity, set[int | None]] = defaultdict(set)
    for template in templates:
        waves[identity_of(template)].add(template.wave)
    return [
        _in_wave(template, None)
        if template.is_enforced_at_once and len(waves[identity_of(template)]) == 1
        else template
        for template in templates
    ]
