"""Takes the Policies out of a payload's documents, and puts the objects that they enforce in their place.

`reader` picks the policy templates and reads their objects, `rules/waves` gives each object its wave, and
`rules/combine` makes one of two that name the same object in a wave. What comes out are plain manifests with
ztp-apply/ annotations, which still know their lines in the user's Policies.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ztp_apply.model import objects, options
from ztp_apply.model.objects import Json, kind_of
from ztp_apply.payload import secrets
from ztp_apply.payload.documents import Document
from ztp_apply.payload.findings import Code, Finding
from ztp_apply.tools.policies.configuration import Fill, TemplateRules
from ztp_apply.tools.policies.entry import PolicyObject
from ztp_apply.tools.policies.part import Part, finding
from ztp_apply.tools.policies.reader import PolicyReader
from ztp_apply.tools.policies.rules import dependencies, policy, waves
from ztp_apply.tools.policies.rules.combine import combined
from ztp_apply.tools.policies.rules.object_template import ObjectTemplate, to_manifest
from ztp_apply.tools.policies.rules.origin import PolicySummary
from ztp_apply.tools.policies.rules.policy import NotCarriedError, title_of
from ztp_apply.tools.reuse import reused

Item = Document | Finding


def is_policy(part: Part) -> bool:
    """Return True for a Policy to unwrap. One inside the payload's ConfigMap is created as it is."""
    return not part.source.is_key and policy.is_meant_as_policy(part.value)


class PolicyUnwrapper:
    """Unwraps the Policies of one site. Its public fields are known once `rewrite` has been consumed."""

    def __init__(
        self,
        templates_allowed: bool,
        excluded: Callable[[Json], bool],
        fill: Fill | None = None,
        lacks: Callable[[str | None], bool] = lambda _: False,
    ) -> None:
        """Prepare for one site.

        With `templates_allowed`, a template that is not filled in is no error.
        `lacks` says whether the cluster is known to lack a capability.
        """
        self._templates_allowed = templates_allowed
        self._excluded = excluded
        self._reader = PolicyReader(TemplateRules(templates_allowed, fill), excluded, lacks)
        self._policies: list[Part] = []
        self._placements: list[Part] = []
        self.settings: dict[str, str] = {}  # The Job needs these variables for the objects.
        self.templates: list[ObjectTemplate] = []  # There is one for each Policy and object, with its wave.
        self.left_out: list[ObjectTemplate] = []  # ACM or TALM will enforce these, but the Job will not.
        self.summaries: list[PolicySummary] = []

    def rewrite(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the payload with the Policies unwrapped. It must be whole, as they bear on each other."""
        others = list(Part.sifted(items, self._takes))
        if not self._policies:
            yield from (*others, *self._placements)
            return
        placements = [part.value for part in self._placements]
        namespaces = policy.hub_namespaces([part.value for part in self._policies], placements)
        others = list(_less_the_hubs(others, namespaces))
        reader = self._reader
        reader.read(_as_on_a_site(self._policies, placements), [part.value for part in _objects_in(others)])
        plain_waves = {_wave_of(part) for part in _objects_in(others)} if reader.upstream else set()
        schedule = waves.WaveSchedule(
            [each.template for each in reader.objects], reader.upstream, plain_waves
        )
        self.left_out = reader.left_out
        self.summaries = reader.summaries
        yield from _renumbered(others, schedule.renumbered) if reader.upstream else others
        yield from _on_placements(self._placements)
        yield from reader.findings
        scheduled = [
            PolicyObject(reader.objects[position].part, template)
            for position, template in schedule.templates()
        ]
        self.templates = [each.template for each in scheduled]
        yield from self._manifests(scheduled)

    def _takes(self, part: Part) -> bool:
        if is_policy(part):
            has_nothing_inside = "policy-templates" not in objects.mapping_at(part.value, "spec")
            if self._templates_allowed and has_nothing_inside:
                return self._excluded(part.value)  # It is checked like any other object.
            self._policies.append(part)
            return True
        if kind_of(part.value) in policy.PLACEMENT_KINDS and not part.source.is_key:
            self._placements.append(part)
            return True
        return False

    def _manifests(self, scheduled: list[PolicyObject]) -> Iterator[Item]:
        """Yield one manifest for each object and wave, and an error where two Policies conflict."""
        slots: dict[tuple[waves.ObjectIdentity, int | None], PolicyObject] = {}
        for later in scheduled:
            slot = (waves.identity_of(later.template), later.template.wave)
            earlier = slots.setdefault(slot, later)
            if earlier is later or earlier.part.has_templates or later.part.has_templates:
                continue
            # The one that is enforced leads, so that findings point at the fields that are written.
            first, second = sorted([earlier, later], key=lambda each: each.template.is_observed)
            try:
                slots[slot] = PolicyObject(first.part, combined(first.template, second.template))
            except NotCarriedError as error:
                message = f"Policy {second.template.policy}: {title_of(second.template.obj)}: {error}"
                yield finding(second.part, error.code, message, error.path)
        for part, template in slots.values():
            self.settings |= {"ZTP_WAVES": "true", "ZTP_MARK_CREATED": "false"}  # ACM owns them afterwards.
            if kind_of(template.obj) == objects.SUBSCRIPTION:  # TALM approves their InstallPlans.
                self.settings["ZTP_APPROVE_INSTALL_PLANS"] = "true"
            yield _as_document(part, template, not self._reader.is_partly_unknown)


@reused
def _as_document(part: Part, template: ObjectTemplate, is_of_whole_site: bool) -> Part:
    """Return the template's manifest, which stands at the place of the part."""
    return replace(
        part,
        # The loader looks for Secrets in this text, which is the whole Policy's. That is done here, once.
        text=part.text if secrets.may_be_in(part.text) else b"",
        value=to_manifest(template),
        origins=template.origins,
        is_of_whole_site=is_of_whole_site,
    )


def _as_on_a_site(policies: list[Part], placements: list[Json]) -> list[Part]:
    """Return the Policies as the hub would copy them, given the bindings and PolicySets beside them."""
    if not placements:
        return policies
    enforced = policy.enforced_by_bindings(placements)
    sets = policy.members_by_set(placements)
    copies = []
    for part in policies:
        value = policy.enforced(part.value) if objects.key_of(part.value) in enforced else part.value
        copies.append(replace(part, value=dependencies.without_sets(value, sets)))
    return copies


def _objects_in(items: list[Item]) -> Iterator[Part]:
    for item in items:
        if isinstance(item, Document):
            yield from (Part.of(item, path, value) for path, value in item.objects())


def _wave_of(part: Part) -> int:
    """Return a plain manifest's wave. A malformed one counts as 0 here, and the loader reports it."""
    annotations: Json = {key: str(value) for key, value in objects.annotations_of(part.value).items()}
    return options.read_wave(annotations, part.source.name) or 0


def _renumbered(items: list[Item], numbers: dict[int, int]) -> Iterator[Item]:
    """Yield the plain manifests, moved up where dependencies have moved up the Policies' waves."""
    moved: list[Part] = []

    def takes(part: Part) -> bool:
        wave = _wave_of(part)
        if numbers.get(wave, wave) == wave or not isinstance(part.value, dict):
            return False
        annotations = objects.annotations_of(part.value) | {options.WAVE: str(numbers[wave])}
        moved.append(replace(part, value=objects.with_metadata(part.value, annotations=annotations)))
        return True

    yield from Part.sifted(items, takes)
    yield from moved


def _less_the_hubs(items: list[Item], namespaces: set[str]) -> Iterator[Item]:
    """Yield the items, with a warning in place of each object that belongs to one of the hub's namespaces."""
    left_out: list[Finding] = []

    def takes(part: Part) -> bool:
        if part.source.is_key or not policy.is_in(namespaces, part.value):
            return False
        why = "it belongs to a namespace of the hub's Policies; to ship it, put it in a Policy"
        left_out.append(finding(part, Code.HUB_OBJECT, f"{title_of(part.value)}: left out: {why}"))
        return True

    yield from Part.sifted(items, takes)
    yield from left_out


def _on_placements(placements: list[Part]) -> Iterator[Finding]:
    """Yield the findings on placements that stand beside Policies, when there is no --clusters."""
    for part in placements:
        message = "left out: without --clusters, every Policy here is taken for the site"
        yield finding(part, Code.POLICY_SKIPPED, f"{title_of(part.value)}: {message}")
    if policy.placements_differ([part.value for part in placements]):
        message = (
            "the Placements differ, so these Policies are not all for one site, yet all are taken; "
            "give --clusters to have each site get its own"
        )
        first = next(part for part in placements if part.value["kind"] in ("Placement", "PlacementRule"))
        yield finding(first, Code.PLACEMENT_IGNORED, message)
