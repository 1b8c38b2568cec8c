import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import binaries
from tests.lab import objects as o
from tests.lab.control_plane import ControlPlane
from tests.lab.job import in_pod
from tests.lab.proxy import Proxy
from tests.lab.site import SHARED_DATA, Site
from tests.lab.stand_ins.install import OLM_KINDS, Install
from tests.lab.stand_ins.webhook import Webhook
from ztp_apply.model import redact

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    """A process remembers each Secret that it has read, and would mask its words in a later test."""
    monkeypatch.setattr(redact, "_known", redact._Pieces())


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the published profiles, CRDs and OLM records are not in ../shared/data")
    return SHARED_DATA


def pytest_addoption(parser):
    parser.addoption("--job-kubeconfig", help="for tests/job: a disposable cluster with a kubelet")
    parser.addoption("--job-image", help="for tests/job: the image, as that cluster's nodes know it")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"plane", "fresh_plane"} & set(item.fixturenames):
            item.add_marker("cluster")


@pytest.fixture(scope="session")
def plane():
    try:
        binaries.directory()
    except binaries.LabError as error:
        pytest.exit(str(error), returncode=1)
    with ControlPlane(spare_cpu=True) as plane:
        Install(plane.api)
        yield plane


@pytest.fixture
def fresh_plane():
    """A cluster with nothing on it: no OpenShift, no OLM."""
    with ControlPlane(spare_cpu=True) as plane:
        yield plane


@pytest.fixture
def api(plane):
    return plane.api


@pytest.fixture
def site(plane):
    site = Site(plane, plane.account())
    yield site
    site.close()


@pytest.fixture
def ns(site):
    return site.ns


@pytest.fixture
def install(api):
    install = Install(api)
    yield install
    install.reset()


@pytest.fixture
def olm_objects(api):
    """A ready catalog named lab. The diagnosis looks at the whole cluster, so OLM's objects go afterwards."""
    api.create(o.catalog_source("lab"))
    yield
    for kind, version in OLM_KINDS.items():
        for leftover in api.list(f"operators.coreos.com/{version}", kind):
            api.delete(leftover)


@pytest.fixture
def proxy(plane):
    with Proxy(plane) as proxy:
        yield proxy


@pytest.fixture
def webhook(plane):
    with Webhook(plane) as webhook:
        yield webhook
    plane.api.delete(o.obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", webhook.name))


@pytest.fixture
def mount(tmp_path):
    """The folder that a Job started with `in_pod` sees as its service account."""
    try:
        subprocess.run([*in_pod(tmp_path), "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this system does not allow the user namespace that a token mount needs")
    return tmp_path
