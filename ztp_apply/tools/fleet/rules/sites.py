"""One site's result, from its ManagedCluster and its ManifestWork. What has not reported is Unknown."""

import re
from enum import StrEnum
from typing import NamedTuple

from ztp_apply.model import redact
from ztp_apply.model.duration import parse_timestamp
from ztp_apply.model.objects import Json, condition, entries_at, is_true, name_of, text_at
from ztp_apply.model.outcome import UNDER_WAY

WORK_NAME = "ztp-apply-status"
WORK_API = "work.open-cluster-management.io/v1"

# Each is stored on the hub once per site, so the long keys stay on the site.
_KEYS = ("result", "reason", "message", "object", "since", "progress", "seconds")

_TAIL = re.compile(r" \([0-9][^()]*\)?$|\S*\.\.\.$")  # its progress, or a word that was cut
_OWN = "[0-9]|-[b-df-hj-np-tv-xz]{5}$"  # a number, an address, or a generated name

_HUB = "local-cluster"
_LONGEST_TEXT = 2000  # a site chooses these, and thousands are held at once


def manifest_work(site: str, namespace: str, configmap: str) -> Json:
    identity = {"name": configmap, "namespace": namespace}
    paths = [{"name": key, "path": f".data.{key}"} for key in _KEYS]
    configuration = {
        "resourceIdentifier": {"group": "", "resource": "configmaps", **identity},
        "updateStrategy": {"type": "ReadOnly"},
        "feedbackRules": [{"type": "JSONPaths", "jsonPaths": paths}],
    }
    return {
        "apiVersion": WORK_API,
        "kind": "ManifestWork",
        "metadata": {"name": WORK_NAME, "namespace": site},
        "spec": {
            "workload": {"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": identity}]},
            "manifestConfigs": [configuration],
        },
    }


class Result(StrEnum):
    """Worst first."""

    FAILED = "Failed"
    UNKNOWN = "Unknown"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"


class Report(NamedTuple):
    result: Result
    reason: str
    message: str
    # An older Job or ManifestWork gives none of these.
    object: str = ""
    since: str | None = None
    progress: str = ""
    seconds: int | None = None


class Site(NamedTuple):
    name: str
    report: Report
    online: bool

    @property
    def is_under_way(self) -> bool:
        return self.report.result is Result.RUNNING and self.report.reason in UNDER_WAY

    @property
    def gist(self) -> frozenset[str]:
        """The words of its message, less what differs between sites that have the same fault."""
        words = re.findall(r"[\w./-]+", _TAIL.sub("", self.report.message))
        own = re.compile(rf"{_OWN}|\b{re.escape(self.name)}\b")
        return frozenset(word for word in words if not own.search(word))

    def age(self, now: float) -> float | None:
        """For how long it has had its reason. A site's clock may be ahead of ours."""
        since = parse_timestamp(self.report.since or "")
        return max(0, now - since) if since else None

    def is_stuck(self, seconds: float, now: float) -> bool:
        """It has failed, or is known not to have moved for that long."""
        age = self.age(now) if self.report.result is Result.RUNNING else None
        return self.report.result is Result.FAILED or (age is not None and age >= seconds)


NO_WORK = Report(
    Result.UNKNOWN, "NoManifestWork", f"it has no ManifestWork {WORK_NAME}; bundle --feedback prints one"
)
_NOT_REPORTED = Report(Result.UNKNOWN, "NotReported", "the site's agent has not reported yet")
_NO_STATUS = Report(Result.UNKNOWN, "NoStatus", "the site has no status ConfigMap: the Job has not started")


def is_hub(cluster: Json) -> bool:
    return name_of(cluster) == _HUB or text_at(cluster, "metadata", "labels", _HUB) == "true"


def is_online(cluster: Json) -> bool:
    return is_true(cluster, "ManagedClusterConditionAvailable")


def report_in(work: Json) -> Report:
    if condition(work, "Available").get("status") == "False":  # any values are of a ConfigMap that is gone
        return _NO_STATUS
    values = {
        text_at(value, "name"): text_at(value, "fieldValue", "string")
        for manifest in entries_at(work, "status", "resourceStatus", "manifests")
        for value in entries_at(manifest, "statusFeedback", "values")
    }
    if not (result := values.get("result")):
        return _NOT_REPORTED
    if result not in tuple(Result):
        return Report(Result.UNKNOWN, "UnknownResult", f"its result is {redact.shorten(result, 80)!r}")
    # A ManifestWork that was written by hand may bring the summary instead, which starts with a headline.
    message = values.get("message") or values.get("summary", "").partition("\n")[0]
    seconds = values.get("seconds", "")
    return Report(
        Result(result),
        redact.shorten(values.get("reason", ""), 80),
        redact.shorten(message, _LONGEST_TEXT),
        redact.shorten(values.get("object", ""), 300),
        values.get("since", "")[:40] or None,
        redact.shorten(values.get("progress", ""), 40),
        int(seconds) if re.fullmatch("[0-9]{1,9}", seconds) else None,
    )
