"""A role that covers only the payload's own kinds, as the first release needed no more."""

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults


@pytest.fixture(scope="module")
def account(plane):
    return plane.account([o.rule(",batch", "configmaps secrets jobs", "create get patch")])


def test_it_is_still_told_that_a_namespace_is_terminating(site, api, account):
    doomed = api.create(o.namespace(name := o.unique("doomed")))
    settings = api.create(o.configmap("c", name))
    api.delete(doomed)
    site.apply(settings, account=account).reaches("NamespaceTerminating")


def test_what_it_cannot_check_is_created_as_declared_with_a_warning(site, api, proxy, account, ns):
    robot = api.create(o.obj("v1", "ServiceAccount", "robot", ns))
    owned = o.configmap("owned", ns)
    reference = {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "name": "robot",
        "uid": robot["metadata"]["uid"],
    }
    owned["metadata"]["ownerReferences"] = [reference]
    annotations = {"kubernetes.io/service-account.name": "robot"}
    token = o.obj("v1", "Secret", "token", ns, annotations, type="kubernetes.io/service-account-token")
    task = o.batch_job("task", ns, {"ttlSecondsAfterFinished": 600})
    proxy.inject("^POST .*/jobs", faults.plain(503, "unavailable"))
    job = site.apply(owned, token, task, account=account, via=proxy).exits(0)
    assert set(job.states.values()) == {"Created"}
    assert job.warnings == dict.fromkeys(["owned", "token"], ["NotCompared"])  # noqa: RUF024
