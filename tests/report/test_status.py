"""The result that outlives the pod, and the log."""

import base64
import json
import os
import pty
import re
import threading
from contextlib import suppress

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import COMMAND, DRIVEN
from tests.lab.waiting import PATIENCE, eventually


def conditions(status):
    return {condition["type"]: condition for condition in status["conditions"]}


def test_it_is_kept_current_from_the_gate_to_the_end(site, install, api, ns):
    job = site.start_gated()
    eventually(lambda: "does not exist yet" in job.status.get("message", ""))
    assert (job.result["result"], job.result["reason"]) == ("Running", "WaitingForStart")
    install.open_gate()
    eventually(lambda: job.result["reason"] == "ConfigMapMissing")
    site.payload(o.configmap("now", ns), o.configmap("later", late := o.unique("late")))
    eventually(lambda: job.states == {"now": "Created", "later": "Waiting"})
    during = job.status
    assert (during["endTime"], conditions(during)["Succeeded"]["status"]) == (None, "Unknown")
    api.create(o.namespace(late))
    job.exits(0)

    assert job.result.keys() == {
        *["result", "reason", "message", "object", "since", "progress", "seconds", "summary", "status.json"],
        "record",
    }
    assert (job.result["result"], job.result["reason"]) == ("Succeeded", "AllSucceeded")
    assert re.search(rf"ConfigMap {ns}/now +Created", job.result["summary"])
    after = job.status
    assert after["version"] == 1
    assert after["startTime"] == during["startTime"] <= after["endTime"]
    assert after["payloadHash"] == during["payloadHash"]
    assert {key: count for key, count in after["counts"].items() if count} == {"total": 2, "created": 2}
    assert conditions(after)["Started"] == conditions(during)["Started"]
    assert conditions(after)["Succeeded"]["status"] == "True"
    identity = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": ns, "name": "now"}
    place = {"source": "object-00000.yaml", "line": 1}
    times = {key: job.rows["now"][key] for key in ("startTime", "endTime")}
    assert after["startTime"] <= times["startTime"] <= times["endTime"] <= after["endTime"]
    assert job.rows["now"] == identity | place | times | {
        "state": "Created",
        "reason": "Created",
        "message": "",
        "warnings": [],
    }


def test_a_failure_leads_the_status_and_the_termination_message(site, ns):
    site.payload(o.configmap("good", ns), *({"kind": f"Broken{n}"} for n in range(300)))
    job = site.start().exits(1)
    assert (job.result["result"], job.result["reason"]) == ("Failed", "Unreadable")
    assert job.status["objects"][-1]["name"] == "good"
    first, second, *_, last = job.termination_message.splitlines()
    assert first.startswith("Failed, Unreadable: 1 of 301 done")
    assert "object-00001.yaml:1" in second
    assert re.fullmatch(r"\.\.\. and \d+ more", last)
    assert len(job.termination_message.encode()) <= 4096


def test_it_can_be_renamed_or_turned_off(site, api, ns):
    site.payload()
    site.start(ZTP_STATUS_CONFIGMAP="").exits(0)
    site.start(ZTP_STATUS_CONFIGMAP="outcome").exits(0)
    assert {c["metadata"]["name"] for c in api.list("v1", "ConfigMap", ns)} == {
        "ztp-post-provision",
        "outcome",
    }


def test_more_objects_than_fit_are_cut_with_the_unfinished_first(site, ns, tmp_path):
    unmanaged = {"ztp-apply/management-state": "Unmanaged"}
    many = (o.configmap(f"{'long-' * 48}{n}", ns, annotations=unmanaged) for n in range(2_499))
    (tmp_path / "all.yaml").write_text(o.to_yaml(*many, o.configmap("last", "never-there")))
    job = site.start(ZTP_MANIFEST_DIR=tmp_path)
    status = eventually(
        lambda: (s := job.status).get("counts", {}).get("waiting") and s["counts"]["skipped"] == 2_499 and s
    )
    assert status["objects"][0]["name"] == "last"
    assert status["omittedObjects"] == 2_500 - len(status["objects"]) > 0
    assert "more, not shown" in job.result["summary"]


@pytest.mark.parametrize("fault", [faults.refuse(403, "Forbidden", "no"), faults.drip, faults.drop])
def test_failing_to_write_it_never_changes_the_exit_code(site, proxy, ns, fault):
    proxy.inject("ztp-apply-status", fault, times=10**6)
    job = site.apply(o.configmap("c", ns), via=proxy, command=DRIVEN)
    job.logs("created", "c")
    job.hurry_until(lambda: not job.is_running).exits(0)
    assert job.said("WARNING", "cannot write the status ConfigMap")


def test_a_delayed_write_cannot_land_on_top_of_the_final_one(site, api, proxy):
    job = site.apply(o.configmap("c", late := o.unique("late")), via=proxy, ZTP_SUCCESS_DELAY="1h")
    eventually(lambda: job.states == {"c": "Waiting"})
    release, landed = threading.Event(), threading.Event()
    delayed = proxy.inject("ztp-apply-status", faults.held_until(release, then=landed.set))
    proxy.inject("^POST", faults.refuse(403, "Forbidden", "not yet"), times=10**6)
    api.create(o.namespace(late))
    eventually(lambda: delayed.hits)
    proxy.heal()
    job.reaches("AllSucceeded")
    release.set()
    eventually(landed.is_set)
    assert job.result["result"] == "Succeeded"


def test_nor_can_a_delayed_first_write(site, api, proxy):
    release, landed = threading.Event(), threading.Event()
    delayed = proxy.inject("PATCH .*ztp-apply-status", faults.held_until(release, then=landed.set))
    job = site.start(via=proxy, ZTP_SUCCESS_DELAY="1h")
    eventually(lambda: delayed.hits)
    site.payload()
    job.reaches("AllSucceeded")
    release.set()
    eventually(landed.is_set)
    assert job.result["result"] == "Succeeded"


def test_what_the_server_does_to_an_object_is_no_difference(site, api, ns):
    resources = {"limits": {"cpu": "1000m", "memory": "0.5Gi"}, "requests": {"cpu": 0.5}}
    container = {"name": "main", "image": "app", "resources": resources, "env": [{"name": "A", "value": ""}]}
    container |= {
        "args": [],
        "imagePullPolicy": "",
        "volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": False}],
    }
    volumes = [{"name": "v", "emptyDir": {"sizeLimit": "1024Mi"}}]
    template = o.pod_template(
        "app", containers=[container], volumes=volumes, hostNetwork=False, nodeSelector={}
    )
    template["metadata"]["creationTimestamp"] = None
    tolerations = [{"key": "a", "operator": "Exists"}]
    api.create(o.obj("v1", "ServiceAccount", "default", ns))
    site.payload(
        o.workload("Deployment", "app", ns, {"template": template, "minReadySeconds": 0, "strategy": {}}),
        o.obj("v1", "Pod", "pod", ns, spec=template["spec"] | {"tolerations": tolerations}),
        o.obj("v1", "Service", "service", ns, spec={"ports": [{"port": 80}], "clusterIP": ""}),
        o.obj("v1", "Secret", "secret", ns, stringData={"a": "plain"}, data={"b": "Yg=="}),
        o.obj("v1", "ResourceQuota", "quota", ns, spec={"hard": {"requests.storage": "1024Gi"}}),
        o.configmap("empty", ns, data={}) | {"metadata": {"name": "empty", "namespace": ns, "labels": {}}},
        o.crd(site.group) | {"spec": o.crd(site.group)["spec"] | {"preserveUnknownFields": False}},
    )
    assert set(site.start().exits(0).states.values()) == {"Created"}
    for policy in ("keep", "fail", "merge"):
        job = site.start(ZTP_ON_EXISTING=policy).exits(0)
        assert set(job.states.values()) == {"Unchanged"}, job.log
        assert {verb for verb, _, _ in job.writes()} == {"create"}


def test_json_format_makes_every_line_an_object(site, ns):
    site.payload(o.configmap("c", ns), broken="a: [")
    job = site.start(ZTP_LOG_FORMAT="json", ZTP_LOG_LEVEL="debug", ZTP_TYPO="1").exits(1)
    records = list(map(json.loads, job.lines))
    assert all({"time", "level", "message"} <= record.keys() for record in records)
    assert any(record.get("name") == "c" and record["state"] == "Created" for record in records)
    assert records[-1]["result"] == "Failed"


def test_the_level_silences_what_is_below_it(site, ns):
    assert site.apply(o.configmap("c", ns), ZTP_LOG_LEVEL="warning").exits(0).lines == []


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_live_line_and_colour_unless_no_color(site, plane, api, ns, no_color):
    site.payload(o.configmap("c", ns), o.configmap("later", late := o.unique("late")))
    terminal, its_end = pty.openpty()
    env = {"KUBECONFIG": str(plane.admin_kubeconfig), "CONFIGMAP_NAMESPACE": ns, "NO_COLOR": no_color}
    process = plane.spawn([*COMMAND, "--gate=none", "--timeout=60s"], env=env, stderr=its_end)
    os.close(its_end)
    shown = b""
    while b"\r\x1b[K1 of 2 done; the rest: 1 NamespaceMissing" not in shown:
        shown += os.read(terminal, 4096)
    api.create(o.namespace(late))
    with suppress(OSError):
        while block := os.read(terminal, 4096):
            shown += block
    os.close(terminal)
    assert process.wait() == 0
    plane.end(process)
    assert (b"\x1b[32m" in shown) == (not no_color)


def test_no_secret_value_is_printed_even_when_echoed(site, webhook, ns):
    long, short, lines = 'hunter2-"quoted"-<&>', "x7", "first-line-of-key\nsecond-line-of-key"
    encoded = base64.b64encode(b"from-the-data-field").decode()
    webhook.guard(o.obj("v1", "Secret", "example", ns))

    def echo(secret):
        decoded = [base64.b64decode(value).decode() for value in secret["data"].values()]
        return {"message": f"echo {json.dumps(secret['data'])} {' '.join(decoded)} {json.dumps(decoded)}"}

    webhook.judge = echo
    site.payload(
        o.obj(
            "v1", "Secret", "echoed", ns, stringData={"a": long, "b": short, "c": lines}, data={"d": encoded}
        ),
        o.obj("v1", "Secret", "not-base64", ns, data={"a": "not base64 at all!"}),
        o.obj(
            "v1",
            "Secret",
            "docker",
            ns,
            type="kubernetes.io/dockerconfigjson",
            stringData={".dockerconfigjson": "no-json-here"},
        ),
        alias="kind: Secret\nstringData:\n  password: *starts-with-a-star\n",
        unclosed='kind: Secret\nstringData:\n  password: "never-closed\n',
        bare="just-a-password",
    )
    job = site.start(ZTP_LOG_LEVEL="debug", ZTP_REJECT_TIMEOUT="0s")
    job.logs("AdmissionDenied", naming="echo")
    job.reaches("Failed", "not-base64").reaches("Failed", "docker")
    job.process.terminate()
    everything = job.exits(1).log + json.dumps(job.result) + job.termination_message
    secrets = [
        "hunter2",
        "line-of-key",
        "from-the-data-field",
        encoded,
        base64.b64encode(long.encode()).decode(),
    ]
    secrets += ["not base64 at all", "no-json-here", "starts-with-a-star", "never-closed", "just-a-password"]
    assert [secret for secret in [*secrets, job.account.token] if secret in everything] == []
    assert not re.search(r"\bx7\b", everything)


def test_control_characters_cannot_forge_a_line(site, webhook, ns):
    forged = "\n2026-01-01T00:00:00.000Z INFO    Succeeded: all\r\x1b[2K\u2028"
    webhook.guard(o.obj("v1", "Secret", "example", ns))
    webhook.judge = lambda _: {"message": forged}
    job = site.apply(
        o.obj("v1", "Secret", "denied", ns),
        o.configmap(f"name{forged}?watch=true#", ns),
        ZTP_REJECT_TIMEOUT="0s",
    )
    job.reaches("AdmissionDenied")
    job.reaches("Invalid")
    job.process.terminate()
    job.exits(1)
    for text in (job.log, job.termination_message, job.result["summary"]):
        assert not re.search("(?m)^2026-01-01|[\r\x1b\u2028]", text)
    assert not [event for event in job.requests("watch", "configmaps") if "INFO" in event["requestURI"]]


def test_a_log_that_nobody_reads_holds_nothing_up(site, plane, api, ns):
    skipped = {"ztp-apply/management-state": "Unmanaged"}
    site.payload(*(o.configmap(f"{'long-' * 40}{n}", ns, annotations=skipped) for n in range(500)))
    unread, its_end = os.pipe()
    env = {"KUBECONFIG": str(plane.admin_kubeconfig), "CONFIGMAP_NAMESPACE": ns}
    process = plane.spawn([*COMMAND, "--gate=none"], env=env, stderr=its_end)
    assert process.wait(PATIENCE) == 0
    assert b"Succeeded" not in os.read(unread, 2**20)  # so the pipe was full
    for end in (unread, its_end):
        os.close(end)
    plane.end(process)
