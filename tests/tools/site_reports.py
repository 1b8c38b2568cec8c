"""Builds the report on a site from a hub's objects, on a clock that stands still."""

from tests.lab import hub
from ztp_apply.tools.fleet.rules.feedback import read_feedback
from ztp_apply.tools.fleet.rules.managed_clusters import read_managed_cluster
from ztp_apply.tools.fleet.rules.sites import report_on

NOW = 1_800_000_000
SUCCEEDED = {"result": "Succeeded", "reason": "AllSucceeded", "message": "2 of 2 done"}
FAILED = {"result": "Failed", "reason": "CatalogUnavailable", "message": "no catalog"}


def ago(minutes):
    return NOW - 60 * minutes


def stamp(minutes):
    return hub.timestamp(ago(minutes))


def job(heard=100, **values):
    return hub.job(heard_at=ago(heard), **values)


def report(
    name="du-1",
    *,
    created=600,
    work_created=600,
    deployed=600,
    imported=120,
    connected=None,
    offline=None,
    ztp_done=None,
    heard=100,
    work=None,
    **reported,
):
    """Each time is in minutes ago, or None for never. `reported` has the arguments of `hub.work`."""
    available = "True" if offline is None else "Unknown"
    changed = offline or connected or imported
    cluster = hub.managed_cluster(name, imported and available, {}, ago(imported or 0), ago(changed or 0))
    cluster["metadata"]["creationTimestamp"] = stamp(created)
    if ztp_done is not None:
        cluster["metadata"]["labels"] = {"ztp-done": ""}
        fields = {"f:metadata": {"f:labels": {"f:ztp-done": {}}}}
        cluster["metadata"]["managedFields"] = [{"time": stamp(ztp_done), "fieldsV1": fields}]
    feedback = None
    if work_created is not None:
        work = work or hub.work(name, heard_at=ago(heard), **reported)
        work["metadata"]["creationTimestamp"] = stamp(work_created)
        feedback = read_feedback(work)
    return report_on(read_managed_cluster(cluster), feedback, ago(deployed))
