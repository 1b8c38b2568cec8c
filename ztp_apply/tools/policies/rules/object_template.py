"""What a Policy demands of one object, and the manifest that asks the Job for the same."""

import shlex
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from ztp_apply.model import objects, options
from ztp_apply.model.objects import FieldPath, Json, dig, kind_of, mapping_at, name_of
from ztp_apply.model.options import ON_EXISTING, ON_MISSING, REPLACE, SOAK, WAIT
from ztp_apply.payload.findings import Code
from ztp_apply.tools.policies.rules import external
from ztp_apply.tools.policies.rules.origin import Origin
from ztp_apply.tools.policies.rules.policy import NotCarriedError, Terms, whole_number


class Compliance(StrEnum):
    MUST_HAVE = "musthave"
    MUST_ONLY_HAVE = "mustonlyhave"
    MUST_NOT_HAVE = "mustnothave"


@dataclass(frozen=True)
class ObjectTemplate:
    obj: Json  # with the user's annotations, less ztp-apply/wave
    compliance: Compliance
    exact_metadata: tuple[str, ...]  # the paths of the maps that mustonlyhave covers
    policy: str
    wave: int | None
    soak: int
    origin: int  # the caller's number for where it was written
    origins: tuple[Origin, ...]
    talm_wave: int | None = None  # The Policy's ztp-deploy-wave, if it is TALM that enforces the object.
    is_left_to_the_user: bool = False  # though it is a platform default
    is_observed: bool = False  # nothing enforces it
    is_enforced_at_once: bool = False  # by ACM, whatever its wave

    @property
    def annotations(self) -> Json:
        return mapping_at(self.obj, "metadata", "annotations")

    @property
    def is_awaited(self) -> bool:
        """Rather than created."""
        if ON_MISSING in self.annotations:
            return bool(self.annotations[ON_MISSING] == options.OnMissing.WAIT)
        if self.is_observed:
            return True
        is_ours = self.compliance is Compliance.MUST_NOT_HAVE or self.is_left_to_the_user
        return not is_ours and external.is_made_by_others(self.obj)


def title_of(obj: Json) -> str:
    return objects.title(
        kind_of(obj).kind or "object", objects.namespace_of(obj), name_of(obj) or "(no name)"
    )


def leave_it(obj: Json) -> str:
    """The end of an error about a Policy, a template or an object: the flag to paste."""
    steps = [kind_of(obj).kind, *filter(None, [objects.namespace_of(obj)]), name_of(obj)]
    return f"or leave it to ACM with --exclude {shlex.quote('/'.join(steps))}"


def read_template(entry: Json, terms: Terms, origin: int, is_enforced_at_once: bool) -> ObjectTemplate:
    """From an entry of object-templates. The paths in errors start there."""
    obj = entry["objectDefinition"]
    compliance = _compliance(entry, "complianceType", None)
    for path in (("metadata",), ("metadata", "annotations")):
        if not isinstance(dig(obj, *path), dict | None):
            message = f"{'.'.join(path)} must be a mapping"
            raise NotCarriedError(Code.POLICY_MALFORMED, ("objectDefinition", *path), message)
    if kind_of(obj).kind.endswith("List") and "items" in obj:
        message = "a List is no object; give each item an entry of its own"
        raise NotCarriedError(Code.POLICY_MALFORMED, ("objectDefinition",), message)
    own_annotations = objects.annotations_of(obj)
    annotations = terms.instructions | own_annotations
    wave = terms.wave
    if options.WAVE in annotations:
        wave = whole_number(annotations, options.WAVE, "[-+]?", below=("objectDefinition",))
        del annotations[options.WAVE]
    metadata_compliance = _compliance(entry, "metadataComplianceType", compliance)
    exact_metadata = _mentioned_metadata(obj) if metadata_compliance is Compliance.MUST_ONLY_HAVE else ()
    if annotations or wave != terms.wave:
        obj = objects.with_metadata(obj, annotations=annotations)
    origins = (Origin(terms.namespace, terms.name),)
    template = ObjectTemplate(obj, compliance, exact_metadata, terms.name, wave, terms.soak, origin, origins)
    template = replace(template, talm_wave=None if is_enforced_at_once else terms.wave)
    if is_enforced_at_once and options.WAVE not in terms.instructions | own_annotations:
        template = replace(template, is_enforced_at_once=True)
    if refusal := _refusal(template, entry):
        raise NotCarriedError(*refusal)
    return template


def observation(template: ObjectTemplate) -> ObjectTemplate:
    """For a template that nothing enforces. The Job can await an object and its status, and no more."""
    is_observable = not name_of(template.obj) or not external.has_content(template.obj)
    if template.compliance is Compliance.MUST_NOT_HAVE or not is_observable:
        raise NotCarriedError(Code.POLICY_SKIPPED, (), "left out: under InformOnly it is only reported on")
    return replace(template, is_observed=True)


def to_manifest(template: ObjectTemplate) -> Json:
    obj, instructions = template.obj, dict[str, str]()
    if template.compliance is Compliance.MUST_NOT_HAVE:  # deletes it, whatever its fields
        identity = {key: value for key, value in obj["metadata"].items() if key in ("name", "namespace")}
        kept = {key: value for key, value in template.annotations.items() if key.startswith(options.PREFIX)}
        obj = {key: obj[key] for key in ("apiVersion", "kind") if key in obj}
        obj["metadata"] = identity | {"annotations": kept}
        instructions[ON_EXISTING] = options.OnExisting.DELETE.value
    elif template.is_observed:
        instructions[ON_EXISTING] = options.OnExisting.KEEP.value
    elif name_of(obj):
        is_exact = template.compliance is Compliance.MUST_ONLY_HAVE
        policy = options.OnExisting.EXACT if is_exact else options.OnExisting.EXTEND
        instructions[ON_EXISTING] = policy.value
        if template.exact_metadata and template.annotations.get(ON_EXISTING) not in ("keep", "fail"):
            instructions[REPLACE] = ",".join(template.exact_metadata)
        if kind_of(obj) == objects.SUBSCRIPTION and dig(obj, "status", "state") == "AtLatestKnown":
            instructions[options.APPROVE] = "upgrades"  # as TALM does
    if template.compliance is not Compliance.MUST_NOT_HAVE:
        instructions[options.VALIDATE] = "strict"
    if template.is_awaited:
        instructions[ON_MISSING] = options.OnMissing.WAIT.value
    if obj.get("status"):
        instructions[WAIT] = options.Wait.STATUS.value
    if template.soak:
        instructions[SOAK] = f"{template.soak}s"
    written = objects.annotations_of(obj)
    return objects.with_metadata(obj, annotations=instructions | written | {options.WAVE: str(template.wave)})


def _mentioned_metadata(obj: Json) -> tuple[str, ...]:
    """ACM leaves alone a map that the Policy does not mention. Our own instructions do not count."""
    metadata = mapping_at(obj, "metadata")
    annotations = metadata.get("annotations")
    has_annotations = annotations == {} or any(
        not key.startswith(options.PREFIX) for key in annotations or ()
    )
    mentioned = {"metadata.labels": "labels" in metadata, "metadata.annotations": has_annotations}
    return tuple(path for path, is_mentioned in mentioned.items() if is_mentioned)


def _compliance(entry: Json, field: str, default: Compliance | None) -> Compliance:
    text: Any = entry.get(field) or default
    try:
        return Compliance(str(text).lower())
    except ValueError:
        message = f"{field} takes one of: {', '.join(Compliance)}"
        raise NotCarriedError(Code.POLICY_MALFORMED, (field,), message) from None


def _refusal(template: ObjectTemplate, entry: Json) -> tuple[Code, FieldPath, str] | None:
    obj, chosen = template.obj, template.annotations.get(ON_EXISTING)
    if not name_of(obj):
        if entry.get("objectSelector") is not None:
            message = f"objectSelector picks objects that only the site knows; name each one, {leave_it(obj)}"
            return Code.POLICY_SELECTOR, ("objectSelector",), message
        if template.compliance is not Compliance.MUST_HAVE:
            message = (
                f"the Job cannot tell {template.compliance} without a name; name the object, {leave_it(obj)}"
            )
            return Code.POLICY_UNSUPPORTED, ("complianceType",), message
    if template.compliance is Compliance.MUST_NOT_HAVE:
        if chosen not in (None, options.OnExisting.DELETE):
            message = (
                f"with its annotation {ON_EXISTING} it would be created, against mustnothave; remove that"
            )
            return Code.POLICY_CONFLICT, ("objectDefinition", "metadata", "annotations", ON_EXISTING), message
    elif kind_of(obj) == objects.CLUSTER_VERSION and dig(obj, "spec", "desiredUpdate") and not chosen:
        message = (
            "spec.desiredUpdate would start an upgrade while the cluster installs; "
            f"if you mean that, annotate it {ON_EXISTING}: extend, {leave_it(obj)}"
        )
        return Code.POLICY_UNSUPPORTED, ("objectDefinition", "spec", "desiredUpdate"), message
    return None
