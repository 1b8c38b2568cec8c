"""Mistakes that show only beside the payload's other objects."""

from collections.abc import Iterator

from ztp_apply.model import kinds, options
from ztp_apply.model.objects import NAMESPACE, OPERATOR_GROUP, SUBSCRIPTION, GroupKind, mapping_at
from ztp_apply.payload.faults import second_operator_groups
from ztp_apply.payload.findings import Code, Finding, Level
from ztp_apply.payload.manifest import Manifest
from ztp_apply.tools.policies.rules.external import may_need_an_operator
from ztp_apply.tools.policies.rules.origin import origins_of


def between_objects(manifests: list[Manifest], namespaced: set[GroupKind], default: str) -> Iterator[Finding]:
    """Yield the findings that concern several objects.

    `namespaced` has the custom kinds that are known to be namespaced, and `default` is ZTP_NAMESPACE.
    """
    readable = [manifest for manifest in manifests if not manifest.verdict]
    wanted = [manifest for manifest in readable if not manifest.options.deletes]
    if not default:
        yield from _missing_namespaces(readable, namespaced | kinds.NAMESPACED)
    for group, message in second_operator_groups(readable, default):
        level = Level.WARNING if group.options.only_warns else Level.ERROR
        yield _finding(group, level, Code.OPERATOR_GROUP_AMBIGUOUS, message)
    yield from _missing_operator_groups(wanted, default)
    yield from _late_prerequisites(wanted, default)


def _finding(manifest: Manifest, level: Level, code: Code, message: str) -> Finding:
    return Finding(manifest.place, level, f"{manifest.title}: {message}", code)


def _missing_namespaces(manifests: list[Manifest], namespaced: set[GroupKind]) -> Iterator[Finding]:
    for manifest in manifests:
        if manifest.group_kind in namespaced and not manifest.namespace:
            message = "it has no metadata.namespace, and ZTP_NAMESPACE is not set"
            yield _finding(manifest, Level.ERROR, Code.NAMESPACE_REQUIRED, message)


def _missing_operator_groups(manifests: list[Manifest], default: str) -> Iterator[Finding]:
    groups = {m.namespace or default for m in manifests if m.group_kind == OPERATOR_GROUP}
    for subscription in (m for m in manifests if m.group_kind == SUBSCRIPTION):
        namespace = subscription.namespace or default
        if namespace not in groups and namespace != "openshift-operators":  # OpenShift gives that one.
            message = "the payload has no OperatorGroup for its namespace, and OLM needs exactly one"
            yield _finding(subscription, Level.WARNING, Code.OPERATOR_GROUP_MISSING, message)


def _late_prerequisites(manifests: list[Manifest], default: str) -> Iterator[Finding]:
    """Yield a warning for each object whose Namespace or CRD is in a later wave."""
    latest_first = sorted(manifests, key=lambda manifest: -manifest.wave)  # The earliest copy wins below.
    namespaces = {m.name: m for m in latest_first if m.group_kind == NAMESPACE and m.name}
    definitions = {m.defines: m for m in latest_first if m.defines}
    for user in manifests:
        namespace = "" if user.group_kind in kinds.CLUSTER_SCOPED else user.namespace or default
        for needed in (namespaces.get(namespace), definitions.get(user.group_kind)):
            if needed and needed.wave > user.wave:
                message = (
                    f"it is in wave {user.wave} but needs {needed.title} from the later "
                    f"wave {needed.wave}, so with ZTP_WAVES it would wait in vain"
                )
                yield _finding(user, Level.WARNING, Code.WAVE_ORDER, message)


def ahead_of_every_operator(manifests: list[Manifest]) -> Iterator[Finding]:
    """Yield a warning for each custom resource in a wave before the first Subscription's."""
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


def ignored_waves(manifests: list[Manifest]) -> Iterator[Finding]:
    """Yield a finding if manifests have waves or dependencies, for a Job without waves."""
    dependents = [each for each in manifests if any(origin.has_dependencies for origin in origins_of(each))]
    if dependents:
        message = "its Policy has dependencies, which the Job keeps only with ZTP_WAVES=true"
        yield _finding(dependents[0], Level.ERROR, Code.POLICY_DEPENDENCY, message)
    numbered = [manifest for manifest in manifests if manifest.options.has_own_wave]
    if numbered and len({manifest.wave for manifest in manifests}) > 1:
        message = f"{options.WAVE} has no effect, as the Job has no waves; add --set ZTP_WAVES=true"
        yield _finding(numbered[0], Level.WARNING, Code.WAVE_ORDER, message)


def _says_its_wave(manifest: Manifest) -> bool:
    annotations = mapping_at(manifest.body(), "metadata", "annotations")
    return bool(options.wave_key(annotations | dict(manifest.instructions)))
