"""A few seeds of the soak, and proof that its judge notices when a safeguard is taken out of the Job."""

import json
import re
import threading
from collections import Counter
from random import Random

import pytest

from tests.lab import objects as o
from tests.lab.job import COMMAND, patched
from tests.lab.proxy import Proxy, held_until, lose_reply, relay
from tests.lab.site import Site
from tests.lab.soak import creating, ordering, payload
from tests.lab.soak.scenario import BrokenPromiseError, Conditions, Scenario, soak_once
from tests.lab.soak.stage import staged
from tests.lab.waiting import eventually

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def stage():
    with staged() as stage:
        yield stage


@pytest.fixture
def proxy(stage):
    with Proxy(stage.plane) as proxy:
        yield proxy


def without(function, result):
    """The Job's command, with one of its functions giving this result and doing nothing else."""
    return patched({function: f"lambda *_: {result}"})


def plan_of(stage, *parts):
    return payload.compose(Random(0), Site(stage.plane, stage.account), parts)


def objections(stage, plan, proxy, command):
    with pytest.raises(BrokenPromiseError) as broken:
        Scenario(stage, plan, proxy, Conditions(), command).play()
    return "\n".join(broken.value.objections)


def test_a_few_seeds_keep_the_promise(stage):
    tally = sum((soak_once(stage, seed) for seed in (7, 19, 21)), Counter())
    met = ("exit 0", "exit 1", "disaster: kill -9", "late starts", "fault on GET", "fault on POST")
    assert all(tally[name] for name in met), f"pick seeds that meet more: {tally}"


def test_kubectl_reads_the_labs_texts_as_texts(stage):
    texts = ["3398952018424e46", "1e-3", "089", "0o17", "y", "N"]
    data = {f"key-{index}": text for index, text in enumerate(texts)}
    manifest = o.to_yaml(o.configmap("texts", "default", data=data))
    result = stage.plane.kubectl("create", "--dry-run=server", "-o=json", "-f-", stdin=manifest.encode())
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["data"] == data


def test_all_parts_at_once_pass_with_the_job_as_it_is(stage, proxy):
    plan = plan_of(stage, *payload.PARTS)
    tally = Scenario(stage, plan, proxy, Conditions(), COMMAND).play()
    assert tally["objects proved"] == len(plan.claims)


@pytest.mark.parametrize(
    ("function", "result", "parts", "expected"),
    [
        (
            "run.final_check.FinalCheck._about_objects",
            [],
            [creating.deleted_meanwhile],
            ["victim-.*: it is missing"],
        ),
        (
            "attempt.owners.bind_uids",
            None,
            [ordering.token_of_a_late_account, ordering.exported_dependent],
            [f"{name}-.*: it (is missing|will be deleted)" for name in ("token", "dependent")],
        ),
        ("kube.rules.replies.warnings_of", [], [creating.unknown_field], ["typo-.*: it lacks spec.vlanID"]),
    ],
)
def test_the_judge_notices_a_missing_safeguard(stage, proxy, function, result, parts, expected):
    found = objections(stage, plan_of(stage, *parts), proxy, without(function, result))
    assert all(re.search(pattern, found) for pattern in expected), found


def test_the_judge_notices_pods_that_overtake_their_limit_range(stage, proxy):
    pod_exists = threading.Event()
    proxy.inject("POST .*/limitranges", held_until(pod_exists))
    proxy.inject("POST .*/pods", lambda *exchange: (relay(*exchange), pod_exists.set()))
    command = without("run.rules.order.Order._order_admission", "set()")
    found = objections(stage, plan_of(stage, ordering.limit_range), proxy, command)
    assert "it lacks spec.containers[0].resources.limits" in found


def test_the_judge_notices_a_job_that_runs_twice(stage, proxy):
    plan = plan_of(stage, creating.self_removing_job)

    def lose_reply_until_it_has_gone(proxy, request):
        lose_reply(proxy, request)
        eventually(lambda: not stage.plane.api.get(plan.claims[0].manifest), "the Job's TTL")

    proxy.inject("POST .*/jobs", lose_reply_until_it_has_gone)
    found = objections(stage, plan, proxy, without("done.jobs.JobWaiter.find_earlier", None))
    assert "it was created 2 times" in found
