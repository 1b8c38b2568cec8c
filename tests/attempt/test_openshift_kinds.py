"""Kinds that OpenShift's own API servers treat unlike any other. CRDs and the proxy stand in for them."""

import json

import pytest

from tests.lab import objects as o
from tests.lab import proxy as faults
from tests.lab.job import patched
from tests.lab.waiting import eventually
from ztp_apply.attempt.create import marked

NO_SAFETY_NET = patched({"kube.discovery._SAFETY_NET": "1e6"})
PROJECTS = "project.openshift.io/v1"


@pytest.fixture
def project_request(api, proxy):
    def without_get(proxy, request):
        with proxy.upstream(request) as (response, headers):
            listed = json.loads(response.read())
            for resource in listed["resources"]:
                resource["verbs"] = ["create", "list"]
            request.reply(response.status, json.dumps(listed).encode(), headers)

    api.ensure(o.crd("project.openshift.io", "ProjectRequest", scope="Cluster"))
    proxy.inject(f"GET /apis/{PROJECTS}$", without_get, times=100)
    proxy.inject("GET .*/projectrequests/", faults.refuse(405, "MethodNotAllowed", "no"), times=100)
    return o.obj(PROJECTS, "ProjectRequest", o.unique("project"))


def test_one_that_cannot_be_read_back_succeeds_on_a_rerun(site, proxy, project_request):
    assert set(site.apply(project_request, via=proxy).exits(0).reasons.values()) == {"Created"}
    assert set(site.start(via=proxy).exits(0).reasons.values()) == {"AlreadyExists"}


def test_no_dry_run_is_sent_where_the_server_would_write(site, api, proxy, project_request, ns):
    api.ensure(o.crd("image.openshift.io", "ImageStreamTag"))
    tag = api.create(o.obj("image.openshift.io/v1", "ImageStreamTag", "tag", ns, tag={"name": "old"}))
    site.payload(project_request, tag | {"tag": {"name": "new"}})
    job = site.start("--dry-run", via=proxy, ZTP_ON_EXISTING="merge").exits(0)
    assert len(job.said("CannotCheckYet")) == 2
    assert {event["verb"] for event in job.requests()} <= {"get", "list"}
    real = site.start(via=proxy, ZTP_ON_EXISTING="fail").exits(1)
    assert real.reasons["tag"] == "NotCompared"
    assert not [event for event in real.requests() if "dryRun" in event["requestURI"]]


@pytest.mark.parametrize("annotations", [{"a": "b"}, {}])
def test_a_tags_annotations_stay_equal_to_its_own(annotations):
    declared = o.obj("image.openshift.io/v1", "ImageStreamTag", "a:b", "ns", annotations)
    body = marked(
        declared | {"tag": {"annotations": annotations | {"ztp-apply/wait": "none"}}},
        {"ztp-apply/created-by": "x/y"},
    )
    assert body["tag"]["annotations"] == body["metadata"]["annotations"] != annotations


def test_an_aggregated_api_is_noticed_by_its_api_service(site, api, proxy, ns):
    """The kind is a CRD's, but no CRD event and no timer gets through."""
    api.create(o.crd(site.group))
    absent = proxy.inject(f"GET /apis/{site.group}/v1$", faults.plain(404, "404 page not found"), 10**6)
    others = [o.widget(f"absent-{n}.example.com", "w", ns) for n in range(6)]
    job = site.apply(*others, o.widget(site.group, "route", ns), via=proxy, command=NO_SAFETY_NET)
    job.reaches("Waiting", "route")
    eventually(
        lambda: (
            len(absent.hits) > 1
            and any("apiservices?" in line and "watch=" in line for _, line in proxy.seen)
        )
    )
    proxy.heal()
    service = o.obj("apiregistration.k8s.io/v1", "APIService", f"v1.{site.group}")
    api.patch(service, {"metadata": {"annotations": {"available": "now"}}})
    job.reaches("Created", "route")
