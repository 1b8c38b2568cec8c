import pytest

from tests.lab import objects as o
from tests.lab.stand_ins.olm import Package


@pytest.fixture
def package(site):
    return Package("widgets", [o.crd(site.group)])
