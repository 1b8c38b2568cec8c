"""Policies turn waves on, and a plain manifest beside them is then in wave 0, ahead of their operators."""

from collections.abc import Iterator

from ztp_apply.model import options
from ztp_apply.model.objects import SUBSCRIPTION, mapping_at
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules.makers import may_need_an_operator


def ahead_of_every_operator(manifests: list[Manifest]) -> Iterator[Finding]:
    first = min((m.wave for m in manifests if m.group_kind == SUBSCRIPTION), default=None)
    defined = {m.defines for m in manifests}
    for manifest in manifests:
        if first is None or manifest.wave >= first or manifest.group_kind in defined:
            continue
        if may_need_an_operator(manifest.group_kind) and not _says_its_wave(manifest):
            message = (
                f"{manifest.title}: it is in wave {manifest.wave} and no Subscription before wave {first}, "
                f"so if its kind comes with an operator it would wait in vain; annotate it {options.WAVE}"
            )
            yield Finding(manifest.place, Level.WARNING, message, Code.WAVE_ORDER)


def _says_its_wave(manifest: Manifest) -> bool:
    annotations = mapping_at(manifest.body(), "metadata", "annotations")
    return bool(options.wave_key(annotations | dict(manifest.instructions)))
