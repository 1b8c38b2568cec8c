"""A merged CRD is done once the server works by it. Until then its resources would lose their new fields.

The server does not say when it takes a new schema into use, so it is shown a field that only one knows.
"""

from dataclasses import dataclass, replace

from ztp_apply.existing.rules import crds
from ztp_apply.existing.rules.pruning import Telltale, holding, telltale
from ztp_apply.kube.discovery import Unserved
from ztp_apply.kube.paths import Resource
from ztp_apply.kube.rules import writes
from ztp_apply.kube.rules.replies import classify, reason_for
from ztp_apply.model.objects import GroupKind, Json, format_path, kind_defined_by
from ztp_apply.model.outcome import SERVER_TROUBLE, Outcome, Reason, waiting
from ztp_apply.target.context import Context, not_served
from ztp_apply.target.target import Target

_SETTLING = 2  # seconds, where no field tells the two schemas apart
_NOT_YET = waiting(Reason.NOT_ESTABLISHED, "the server is not known to use its new schema yet")


@dataclass
class _Switch:
    is_expected: bool = False
    is_due: bool = False
    version: str = ""
    telltale: Telltale | None = None


def expect_new_schema(target: Target, live: Json, wanted: Json) -> None:
    """Before the write, whose reply may be lost, and the old schema with it."""
    switch, old, new = _switch(target), crds.schemas(live), crds.schemas(wanted)
    switch.is_expected, switch.is_due, switch.telltale = True, live["spec"] != wanted["spec"], None
    for version in crds.served_versions(wanted):
        if version in crds.served_versions(live) and not switch.telltale:
            switch.version, switch.telltale = version, telltale(old[version], new[version])


def is_expected(target: Target) -> bool:
    return _switch(target).is_expected


def await_new_schema(target: Target, crd: Json) -> Outcome | None:
    """For an established CRD that this run has merged."""
    context, switch = target.context, _switch(target)
    kind = kind_defined_by(crd)
    for version in crds.served_versions(crd):
        answer = context.cluster.discovery.lookup(f"{kind.group}/{version}", kind.kind, fresh=True)
        if isinstance(answer, Unserved):
            return not_served(f"{kind.group}/{version}", kind.kind, answer)
    namespace = _namespaces_by_kind(context).get(kind)
    if namespace is None or not switch.is_due:  # nothing in the payload is waiting
        return None
    if obstacle := _probe(target, crd, switch, namespace):
        return obstacle
    switch.is_due = False
    return None


def _probe(target: Target, crd: Json, switch: _Switch, namespace: str) -> Outcome | None:
    if switch.telltale:
        spec = crd["spec"]
        api_version = f"{spec['group']}/{switch.version}"
        resource = Resource(api_version, spec["names"]["plural"], spec["scope"] == "Namespaced")
        # The unknown field in its metadata has it refused at once, so no webhook ever sees it.
        frame = {"apiVersion": api_version, "kind": spec["names"]["kind"], "metadata": {"probe": 0}}
        write = writes.create(resource.path(namespace), holding(switch.telltale.path) | frame)
        reply = target.client.send(write, dry_run=True, strict=True)
        if reason_for(reply) in SERVER_TROUBLE:
            return classify(reply)
        if reason_for(reply) is Reason.UNKNOWN_FIELD:
            is_known = f'unknown field "{format_path(switch.telltale.path)}"' not in reply.message
            return None if is_known == switch.telltale.is_new else _NOT_YET
    settled_at = (target.history.wrote_at or 0) + _SETTLING
    left = settled_at - target.context.loop.now()
    return replace(_NOT_YET, retry_after=left, retry_by=settled_at) if left > 0 else None


def _switch(target: Target) -> _Switch:
    return target.context.shared(("new schema", id(target.manifest)), _Switch)


def _namespaces_by_kind(context: Context) -> dict[GroupKind, str]:
    """A namespace in which the payload has that kind, and so one where the Job may create it."""

    def index() -> dict[GroupKind, str]:
        return {m.group_kind: context.namespace_for(m) for m in context.payload.manifests}

    return context.shared("a namespace for each kind", index)
