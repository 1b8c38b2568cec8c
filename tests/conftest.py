import pytest
from hypothesis import HealthCheck, settings

from tests.lab.site import SHARED_DATA

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the published profiles, CRDs and OLM records are not in ../shared/data")
    return SHARED_DATA


def pytest_addoption(parser):
    parser.addoption("--job-kubeconfig", help="for tests/job: a disposable cluster with a kubelet")
    parser.addoption("--job-image", help="for tests/job: the image, as that cluster's nodes know it")
