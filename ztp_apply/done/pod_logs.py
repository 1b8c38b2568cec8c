"""The last log lines of a Job or Pod that has failed. They are best effort: the verdict stands without."""

from ztp_apply.done.rules.workloads import container_statuses
from ztp_apply.kube import paths
from ztp_apply.kube.transport import TEXT
from ztp_apply.model import objects, redact
from ztp_apply.model.objects import Json, entries_at, text_at
from ztp_apply.state.target import Target

_PODS = 2
_LINES = 20
_BYTES_FETCHED = 32 * 1024
_CHARACTERS_SHOWN = 1200


def of_job(target: Target, job: Json) -> str:
    """Return the logs of the Job's latest pods, with those that have failed first."""
    selector = {"labelSelector": f"batch.kubernetes.io/controller-uid={objects.uid_of(job)}"}
    listing = target.client.get(paths.PODS.path(target.namespace), selector, timeout=5)
    pods = listing.items if listing.found else []
    pods.sort(key=lambda pod: text_at(pod, "metadata", "creationTimestamp"))
    pods.sort(key=lambda pod: text_at(pod, "status", "phase") == "Failed")
    return "".join(of_pod(target, pod) for pod in reversed(pods[-_PODS:]))


def of_pod(target: Target, pod: Json) -> str:
    container = _failed_container(pod)
    query: dict[str, str | int] = {"container": container, "tailLines": _LINES, "limitBytes": _BYTES_FETCHED}
    path = f"{paths.PODS.path(target.namespace, objects.name_of(pod))}/log"
    reply = target.client.get(path, query, TEXT, timeout=5).reply
    text = reply.text if reply.ok else ""
    if len(text.encode()) >= _BYTES_FETCHED:
        text = text.rpartition("\n")[0]  # A secret that is cut in two would not be recognised.
    tail = redact.scrub(text).strip()[-_CHARACTERS_SHOWN:]
    return f"; log of pod {objects.name_of(pod)}, container {container}: {tail}" if tail else ""


def _failed_container(pod: Json) -> str:
    failing = [c for c in container_statuses(pod) if objects.dig(c, "state", "terminated", "exitCode")]
    return text_at(next(iter(failing + entries_at(pod, "spec", "containers")), {}), "name")
