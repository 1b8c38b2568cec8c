"""`ready` gives the operator of a new resource time to write its first status."""

from email.utils import formatdate
from time import time

from tests.lab import objects as o
from tests.lab.job import DRIVEN, STILL

READY = {"ZTP_WAIT": "ready"}


def test_an_operator_that_speaks_late_is_heard(site, api, ns):
    api.create(o.crd(site.group))
    job = site.apply(widget := o.widget(site.group, "w", ns), command=DRIVEN, **READY).reaches("NotReady")
    api.set_status(widget, {"conditions": [{"type": "Degraded", "status": "True"}]})
    job.reaches("Degraded")
    api.set_status(widget, {"conditions": [{"type": "Degraded", "status": "False"}]})
    job.exits(0)


def test_one_that_never_speaks_gets_thirty_seconds(site, api, ns):
    api.create(o.crd(site.group))
    job = site.apply(o.widget(site.group, "w", ns), command=STILL, **READY)
    job.logs("NotReady", "w")
    job.advance(31)
    assert "because it has no status" in job.exits(0).rows["w"]["message"]


def test_the_age_is_by_the_servers_clock(site, api, proxy, ns):
    def an_hour_later(proxy, request):
        with proxy.upstream(request) as (response, headers):
            headers = [(name, value) for name, value in headers if name != "Date"]
            request.reply(
                response.status, response.read(), [*headers, ("Date", formatdate(time() + 3600, usegmt=True))]
            )

    api.create(o.crd(site.group))
    api.create(widget := o.widget(site.group, "w", ns))
    proxy.inject("^GET .*/widgets/w", an_hour_later, times=100)
    assert not site.apply(widget, via=proxy, **READY).exits(0).said("no status yet")


def test_a_kind_without_a_status_subresource_is_ready_at_once(site, api, ns):
    crd = o.crd(site.group)
    del crd["spec"]["versions"][0]["subresources"]
    api.create(crd)
    assert not site.apply(o.widget(site.group, "w", ns), **READY).exits(0).said("no status yet")
