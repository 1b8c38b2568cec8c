"""What a Policy demands of one object, and the manifest that asks the Job for the same."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ztp_apply.model import objects, options
from ztp_apply.model.objects import Json, dig, kind_of, mapping_at, name_of
from ztp_apply.model.options import ON_EXISTING, ON_MISSING, REPLACE, SOAK, WAIT
from ztp_apply.payload.findings import Code
from ztp_apply.tools.policies.rules import external
from ztp_apply.tools.policies.rules.exclusion import advice
from ztp_apply.tools.policies.rules.origin import Origin
from ztp_apply.tools.policies.rules.policy import NotCarriedError, Terms, whole_number


class Compliance(StrEnum):
    """The values of complianceType."""

    MUST_HAVE = "musthave"
    MUST_ONLY_HAVE = "mustonlyhave"
    MUST_NOT_HAVE = "mustnothave"


@dataclass(frozen=True)
class ObjectTemplate:
    """One entry of a ConfigurationPolicy's object-templates, with the terms of its Policy."""

    obj: Json  # It has the user's annotations, less ztp-apply/wave.
    compliance: Compliance
    exact_metadata: tuple[str, ...]  # The paths of the metadata maps that mustonlyhave covers.
    wave: int | None
    soak: int
    origins: tuple[Origin, ...]  # There are several once templates have been combined.
    namespace_selector: Json
    compliant_interval: str
    talm_wave: int | None = None  # The Policy's ztp-deploy-wave, if it is TALM that enforces the object.
    is_enforced_at_once: bool = False  # ACM enforces it whatever its wave, and the user has chosen none.
    is_observed: bool = False  # Nothing enforces it.
    is_left_to_the_user: bool = False  # It is a platform default that this cluster will not make.
    node: int = 0  # Its policy template, as a node of the dependency graph.

    @property
    def policy(self) -> str:
        """Return the name of its Policy."""
        return self.origins[0].name

    @property
    def annotations(self) -> Json:
        return mapping_at(self.obj, "metadata", "annotations")

    @property
    def is_awaited(self) -> bool:
        """Return True if the Job must wait for the object to appear, rather than create it."""
        if ON_MISSING in self.annotations:
            return bool(self.annotations[ON_MISSING] == options.OnMissing.WAIT)
        if self.is_observed:
            return True
        is_ours = self.compliance is Compliance.MUST_NOT_HAVE or self.is_left_to_the_user
        return not is_ours and external.is_made_by_others(self.obj)


def read_template(entry: Json, terms: Terms, namespace_selector: Json) -> ObjectTemplate:
    """Return the template for an entry of object-templates. The paths in errors start at the entry."""
    obj = entry["objectDefinition"]
    compliance = _compliance(entry, "complianceType", None)
    _refuse_malformed(obj)
    annotations = terms.instructions | objects.annotations_of(obj)
    own_wave = whole_number(annotations, options.WAVE, "[-+]?", below=("objectDefinition",))
    annotations.pop(options.WAVE, None)
    metadata_compliance = _compliance(entry, "metadataComplianceType", compliance)
    exact_metadata = _mentioned_metadata(obj) if metadata_compliance is Compliance.MUST_ONLY_HAVE else ()
    if annotations or own_wave is not None:
        obj = objects.with_metadata(obj, annotations=annotations)
    is_enforced_by_acm = terms.action == "enforce"
    return ObjectTemplate(
        obj,
        compliance,
        exact_metadata,
        wave=terms.wave if own_wave is None else own_wave,
        soak=terms.soak,
        origins=(Origin(terms.namespace, terms.name),),
        namespace_selector=namespace_selector,
        compliant_interval=terms.compliant_interval,
        talm_wave=None if is_enforced_by_acm else terms.wave,
        is_enforced_at_once=is_enforced_by_acm and own_wave is None,
    )


def refuse_unsupported(template: ObjectTemplate, entry: Json) -> None:
    """Raise NotCarriedError if the entry asks for something that the Job cannot, or must not, do."""
    obj = template.obj
    chosen = template.annotations.get(ON_EXISTING)
    if not name_of(obj) and entry.get("objectSelector") is not None:
        message = f"objectSelector picks objects that only the site knows; name each one, {advice(obj)}"
        raise NotCarriedError(Code.POLICY_SELECTOR, ("objectSelector",), message)
    if not name_of(obj) and template.compliance is not Compliance.MUST_HAVE:
        message = f"the Job cannot tell {template.compliance} without a name; name the object, {advice(obj)}"
        raise NotCarriedError(Code.POLICY_UNSUPPORTED, ("complianceType",), message)
    if template.compliance is Compliance.MUST_NOT_HAVE:
        if chosen not in (None, options.OnExisting.DELETE):
            path = ("objectDefinition", "metadata", "annotations", ON_EXISTING)
            message = (
                f"with its annotation {ON_EXISTING} it would be created, against mustnothave; remove that"
            )
            raise NotCarriedError(Code.POLICY_CONFLICT, path, message)
    elif kind_of(obj) == objects.CLUSTER_VERSION and dig(obj, "spec", "desiredUpdate") and not chosen:
        message = (
            "spec.desiredUpdate would start an upgrade while the cluster installs; "
            f"if you mean that, annotate it {ON_EXISTING}: extend, {advice(obj)}"
        )
        raise NotCarriedError(Code.POLICY_UNSUPPORTED, ("objectDefinition", "spec", "desiredUpdate"), message)


def is_observable(template: ObjectTemplate) -> bool:
    """Return True if a wait can cover the template. Of a named object, the Job awaits only the status."""
    if template.compliance is Compliance.MUST_NOT_HAVE:
        return False
    return not name_of(template.obj) or not external.has_content(template.obj)


def to_manifest(template: ObjectTemplate) -> Json:
    """Return the object, with the annotations that ask the Job for what the Policy demands."""
    obj = template.obj
    if template.compliance is Compliance.MUST_NOT_HAVE:
        obj = _only_identity(obj)  # ACM deletes it whatever its fields.
        instructions = {ON_EXISTING: options.OnExisting.DELETE.value}
    else:
        instructions = _write_instructions(template) | {options.VALIDATE: "strict"}
    if template.is_awaited:
        instructions[ON_MISSING] = options.OnMissing.WAIT.value
    if obj.get("status"):
        instructions[WAIT] = options.Wait.STATUS.value
    if template.soak:
        instructions[SOAK] = f"{template.soak}s"
    written = objects.annotations_of(obj)
    return objects.with_metadata(obj, annotations=instructions | written | {options.WAVE: str(template.wave)})


def _write_instructions(template: ObjectTemplate) -> dict[str, str]:
    """Return the annotations that say what to do with an object that is to exist, and does."""
    obj = template.obj
    if template.is_observed:
        return {ON_EXISTING: options.OnExisting.KEEP.value}
    if not name_of(obj):
        return {}
    is_exact = template.compliance is Compliance.MUST_ONLY_HAVE
    on_existing = options.OnExisting.EXACT if is_exact else options.OnExisting.EXTEND
    instructions = {ON_EXISTING: on_existing.value}
    if template.exact_metadata and template.annotations.get(ON_EXISTING) not in ("keep", "fail"):
        instructions[REPLACE] = ",".join(template.exact_metadata)
    if kind_of(obj) == objects.SUBSCRIPTION and dig(obj, "status", "state") == "AtLatestKnown":
        instructions[options.APPROVE] = "upgrades"  # TALM approves them too.
    return instructions


def _only_identity(obj: Json) -> Json:
    """Return the object's kind and name, and the user's instructions for it."""
    identity = {key: value for key, value in obj["metadata"].items() if key in ("name", "namespace")}
    kept = {
        key: value for key, value in objects.annotations_of(obj).items() if key.startswith(options.PREFIX)
    }
    frame = {key: obj[key] for key in ("apiVersion", "kind") if key in obj}
    return frame | {"metadata": identity | {"annotations": kept}}


def _refuse_malformed(obj: Json) -> None:
    for path in (("metadata",), ("metadata", "annotations")):
        if not isinstance(dig(obj, *path), dict | None):
            message = f"{'.'.join(path)} must be a mapping"
            raise NotCarriedError(Code.POLICY_MALFORMED, ("objectDefinition", *path), message)
    if kind_of(obj).kind.endswith("List") and "items" in obj:
        message = "a List is no object; give each item an entry of its own"
        raise NotCarriedError(Code.POLICY_MALFORMED, ("objectDefinition",), message)


def _mentioned_metadata(obj: Json) -> tuple[str, ...]:
    """Return the paths of the labels and annotations, if the Policy has them. ACM leaves others alone."""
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
