"""A CRD is done once the server serves it as declared."""

from ztp_apply.existing.rules import crds
from ztp_apply.kube.discovery import Unserved
from ztp_apply.model.objects import Json, text_at
from ztp_apply.model.outcome import Outcome
from ztp_apply.target.context import not_served
from ztp_apply.target.target import Target


def await_new_schema(target: Target, crd: Json) -> Outcome | None:
    """For an established CRD that this run has merged."""
    group, kind = text_at(crd, "spec", "group"), text_at(crd, "spec", "names", "kind")
    for version in crds.served_versions(crd):
        answer = target.context.cluster.discovery.lookup(f"{group}/{version}", kind, fresh=True)
        if isinstance(answer, Unserved):
            return not_served(f"{group}/{version}", kind, answer)
    return None
