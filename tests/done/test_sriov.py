"""When an SR-IOV node state's Succeeded counts."""

import pytest

from ztp_apply.done.rules import sriov

NIC = {"name": "ens1", "pciAddress": "0000:51:00.0", "vendor": "8086", "numVfs": 8}
SPECIFIED = {"pciAddress": NIC["pciAddress"], "numVfs": 8, "vfGroups": [{"policyName": "du"}]}


def written(**seconds):
    managers = [
        {"time": f"1970-01-01T00:00:{s}Z", "fieldsV1": {f"f:{part}": {".": {}}}}
        for part, s in seconds.items()
    ]
    return {"generation": 2, "managedFields": managers}


def policy(name="du", node="master", at=10, **selector):
    spec = {"nodeSelector": {node: ""}, "nicSelector": selector or {"pfNames": ["ens1#0-3"]}}
    return {"metadata": written(spec=at) | {"name": name}, "spec": spec}


def state(specified=(SPECIFIED,), nic=NIC, spec=11, status=20):
    parts = {"spec": {"interfaces": list(specified)}, "status": {"interfaces": [nic]}}
    return {"metadata": written(spec=spec, status=status) | {"name": "node"}, **parts}


@pytest.mark.parametrize(
    ("live", "policies", "words"),
    [
        (state(), [policy()], ""),
        (state([]), [], ""),
        (state([]), [policy(node="worker")], ""),
        (state([]), [policy()], "does not reflect SriovNetworkNodePolicy du yet"),
        (state([]), [policy(vendor="15b3")], "selects none of its NICs: ens1"),
        (state([]), [policy(pfNames=["ens9"])], ""),  # another node has it
        (state(nic=NIC | {"numVfs": 0}), [policy()], "has 0 of 8 virtual functions"),
        (state(spec=28), [policy()], "may be from before its spec changed"),
        (state(spec=11, status=11), [policy()], ""),  # its daemon has had time to object
        (state(), [policy(at=28)], "may not reflect"),
        (state(), [policy(), policy("outranked")], ""),
    ],
)
def test_what_is_still_in_the_way(live, policies, words):
    states = [live, state(nic=NIC | {"name": "ens9"})]
    obstacles = sriov.obstacles(live, policies, lambda: {"node": {"master": ""}}, lambda: states, 30)
    found = [obstacle.verdict.message for obstacle in obstacles if obstacle.seconds > 0]
    assert [words in message for message in found] == ([True] if words else [])
