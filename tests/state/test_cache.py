"""The cache. An answer that outlived its wait would have the workers retry without a pause."""

from dataclasses import replace

import pytest

from ztp_apply.kube.rules.replies import Reply, Response
from ztp_apply.model.outcome import Blocked, Reason, Topic, or_outcome, waiting
from ztp_apply.state.cache import Cache

POOL = Topic("/pools", "", "master")


def blocked_by(outcome):
    def fetch():
        raise Blocked(outcome)

    return fetch


@pytest.mark.parametrize(("retry_by", "lasts_until"), [(0.5, 0.5), (60, 1)])
def test_a_wait_is_shared_for_a_second_and_not_past_its_end(retry_by, lasts_until):
    now = 0
    cache, wait = Cache(lambda: now), replace(waiting(Reason.NOT_READY, "not yet", POOL), retry_by=retry_by)
    assert or_outcome(cache.get, "key", blocked_by(wait)) is wait
    now = lasts_until - 0.01
    assert or_outcome(cache.get, "key", lambda: "done") is wait
    now = lasts_until
    assert cache.get("key", lambda: "done") == "done"


@pytest.mark.parametrize("response", [Response(Reply(500)), Response(Reply(403))])
def test_an_error_is_never_stored(response):
    cache = Cache(lambda: 0)
    with pytest.raises(Blocked):
        cache.get("key", lambda: response.body)
    assert cache.get("key", lambda: "answer") == "answer"


@pytest.mark.parametrize(
    ("until", "event", "is_kept"),
    [
        (POOL, POOL, False),
        (POOL, Topic("/pools"), False),
        (Topic("/pools"), POOL, False),
        (POOL, POOL._replace(name="worker"), True),
        (POOL, Topic("/nodes"), True),
    ],
)
def test_an_answer_lasts_until_its_topic_changes_even_during_the_fetch(until, event, is_kept):
    cache = Cache(lambda: 0)
    cache.get("key", lambda: cache.invalidate(event) or "old", [until])
    assert cache.get("key", lambda: "new", [until]) == ("old" if is_kept else "new")
