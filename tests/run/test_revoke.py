"""ZTP_REVOKE_BINDING."""

import signal

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import STILL
from tests.lab.waiting import eventually
from tests.record.payloads import latch


@pytest.fixture
def run(site, plane, api, ns):
    """Applies objects under an account whose only rights come from a binding named like the site."""

    def run(*objects, others=(), **options):
        api.create(o.obj("v1", "ServiceAccount", "job", ns))
        role = {"apiGroup": o.RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": ns} for name in ("job", *others)]
        api.create(binding(ns) | {"roleRef": role, "subjects": subjects})
        account = plane.token_for(ns, "job")
        eventually(lambda: plane.allows(account, resource="secrets", verb="get"))
        return site.apply(*objects, account=account, **{"ZTP_REVOKE_BINDING": ns} | options)

    return run


def binding(name):
    return o.obj(f"{o.RBAC}/v1", "ClusterRoleBinding", name)


@pytest.mark.parametrize("fault", [None, faults.lose_reply, faults.plain(503, "unavailable")])
def test_it_goes_after_success_as_the_last_act(run, api, proxy, ns, fault):
    proxy.inject("^DELETE", fault or faults.relay)
    job = run(o.configmap("c", ns), via=proxy).exits(0)
    assert not api.get(binding(ns))
    assert (job.result["result"], job.warnings, job.said("WARNING")) == ("Succeeded", {}, [])
    granted = [e for e in job.requests() if e["responseStatus"]["code"] < 300 and e["verb"] != "get"]
    assert granted[-1]["objectRef"]["resource"] == "clusterrolebindings"


@pytest.mark.parametrize(("name", "env", "code"), [("Invalid", {}, 1), ("c", {"ZTP_DRY_RUN": "true"}, 0)])
def test_it_stays_after_a_failure_or_a_dry_run(run, api, ns, name, env, code):
    run(o.configmap(name, ns), ZTP_REJECT_TIMEOUT="0s", **env).exits(code)
    assert api.get(binding(ns))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"others": ["colleague"]}, "is not its only subject"),
        ({"ZTP_REVOKE_BINDING": "cluster-admin"}, "is not its only subject"),
        ({"ZTP_REVOKE_BINDING": "misspelt"}, "it does not exist"),
        ({}, "a policy protects it"),
    ],
)
def test_one_that_stays_is_a_warning_in_the_status(run, api, proxy, ns, options, words):
    proxy.inject("^DELETE", faults.refuse(422, "Invalid", "a policy protects it"), times=100)
    job = run(o.configmap("c", ns), via=proxy, **options).exits(0)
    assert (job.result["result"], job.warnings) == ("Succeeded", {None: ["BindingNotRevoked"]})
    assert words in job.termination_message
    assert api.get(binding(ns))


def test_the_pod_fails_if_it_can_neither_revoke_nor_say_so(site, run, api, proxy, ns):
    job = run(o.configmap("c", ns), via=proxy, ZTP_SUCCESS_DELAY="1h").reaches("AllSucceeded")
    proxy.inject(".", faults.drop, times=10**6)  # The node shuts down.
    job.process.terminate()
    assert job.exits(1).termination_message.startswith("Failed, BindingNotRevoked")
    assert api.get(binding(ns))
    site.start(account=job.account, ZTP_REVOKE_BINDING=ns).exits(0)
    assert not api.get(binding(ns))


@pytest.mark.parametrize("is_revoking", [False, True])
def test_an_older_pod_that_finishes_first_leaves_the_end_to_the_newer(site, run, api, ns, is_revoking):
    """The older pod's clock stands still, so only its final write shows it the newer one."""
    revoke = {"ZTP_REVOKE_BINDING": ns if is_revoking else None}
    older = run(latch(ns), command=STILL, **revoke)
    older.hurry_until(lambda: older.states == {"latch": "Waiting"})
    newer = site.start(account=older.account, **revoke)
    eventually(lambda: newer.status["tries"] == 2)
    newer.process.send_signal(signal.SIGSTOP)
    api.create(o.configmap("latch", ns))
    assert "Interrupted: a newer pod has taken over" in older.exits(1).termination_message
    assert not older.said("Succeeded")
    assert api.get(binding(ns))
    newer.process.send_signal(signal.SIGCONT)
    assert newer.exits(0).result["result"] == "Succeeded"
    assert (api.get(binding(ns)) is None) == is_revoking


@pytest.mark.parametrize("source", ["ConfigMap", "gate", "folder"])
def test_a_retry_after_the_revocation_ends_by_itself_and_leaves_the_success(
    site, run, plane, ns, tmp_path, source
):
    first = run(manifest := o.configmap("c", ns)).exits(0)
    result = first.result
    eventually(lambda: not plane.allows(first.account, resource="secrets", verb="get"))
    (tmp_path / "c.yaml").write_text(o.to_yaml(manifest))
    env = {"ConfigMap": {}, "gate": {"ZTP_GATE": "olm"}, "folder": {"ZTP_MANIFEST_DIR": tmp_path}}[source]
    retry = site.start(account=first.account, ZTP_REVOKE_BINDING=ns, ZTP_TIMEOUT="0", **env).exits(1)
    assert "the Job has no rights" in retry.termination_message
    assert retry.result == result
