"""Plain manifests beside Policies, which are in wave 0 and so ahead of every operator."""

import pytest

from tests.lab import objects as o
from tests.tools.bundles import bundle
from tests.tools.policies import policy


@pytest.mark.parametrize(
    ("api_version", "kind", "is_warned_of"),
    [
        ("route.openshift.io/v1", "Route", False),
        ("security.openshift.io/v1", "SecurityContextConstraints", False),
        ("monitoring.coreos.com/v1", "PrometheusRule", False),
        ("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", False),
        ("operator.openshift.io/v1", "KubeDescheduler", True),
        ("ptp.openshift.io/v1", "PtpConfig", True),
    ],
)
def test_only_a_kind_that_openshift_lacks_may_need_an_operator(tmp_path, api_version, kind, is_warned_of):
    operator = policy(o.operator_group("ns"), o.subscription("op", "ns"))
    (tmp_path / "in.yaml").write_text(o.to_yaml(operator, o.obj(api_version, kind, "x", "ns", spec={"a": 1})))
    ran = bundle("--site", "du-1", tmp_path)
    assert (ran.code, "[WaveOrder]" in ran.stderr) == (0, is_warned_of)
