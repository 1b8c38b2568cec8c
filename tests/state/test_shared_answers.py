"""An answer that workers share. One that outlived its wait would have them retry without a pause."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from ztp_apply.done.recent import recent
from ztp_apply.loop import Loop
from ztp_apply.model.outcome import Mode, Reason, Topic, waiting
from ztp_apply.state.context import Context

SHARERS = {
    "once": lambda context, ask: context.once("question", ask),
    "recent": lambda context, ask: recent(context, "question", None, ask),
}


@pytest.mark.parametrize("share", SHARERS.values(), ids=SHARERS)
@pytest.mark.parametrize(("retry_by", "lasts_until"), [(0.5, 0.5), (60, 1)])
def test_a_wait_is_shared_for_a_second_and_not_past_its_end(share, retry_by, lasts_until):
    now = 0
    cluster = SimpleNamespace(client=None, watches=SimpleNamespace(listeners=[], published=0))
    context = Context(None, cluster, Loop(lambda: now), SimpleNamespace(manifests=[]), Mode.APPLY)
    wait = replace(waiting(Reason.NOT_READY, "not yet", Topic("/pools")), retry_by=retry_by)
    assert share(context, lambda: wait) is wait
    now = lasts_until - 0.01
    assert share(context, lambda: "done") is wait
    now = lasts_until
    assert share(context, lambda: "done") == "done"
