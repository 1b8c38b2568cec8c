"""A retry across an upgrade does not go back.

Each status was written by the release that it is named for, which ran `payload` until only the latch waited.
"""

import json
from pathlib import Path

import pytest

from tests.lab import objects as o
from tests.lab.soak.judge import WAVE
from tests.lab.soak.plan import annotate, instruct
from tests.record.payloads import WAVES, in_wave, latch, uid

NS = "upgraded"
RELEASES = ["784facc", "406429e", "512b485"]


def payload(release):
    task = o.batch_job("task", NS, {"ttlSecondsAfterFinished": 0})
    if release == "784facc":  # It could not delete in a wave, nor wait for another's object.
        return [task, o.configmap("latch", f"{NS}-late")]
    claim = o.configmap("claim", NS)
    waves = {1: [instruct(claim, on_existing="delete")], 2: [claim, task], 3: [latch(NS)]}
    return [annotate(each, {WAVE: str(wave)}) for wave, manifests in waves.items() for each in manifests]


@pytest.fixture
def upgraded(release, site, api, ns):
    """The cluster as that release has left it. Gives the claim's UID."""
    for namespace in (NS, f"{NS}-late"):
        api.ensure(o.namespace(namespace))
        api.ensure(o.configmap("latch", namespace))
    data = json.loads(Path(__file__).with_name(f"status-{release}.json").read_text())
    api.create(o.configmap("ztp-apply-status", ns, annotations={"ztp-apply/run-started": "1.0"}, data=data))
    return api.ensure(o.configmap("claim", NS))["metadata"]["uid"]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("meanwhile", ["nothing", "a try without the payload", "a correction"])
def test_it_repeats_neither_the_deletion_nor_the_job(site, api, upgraded, release, meanwhile):
    if meanwhile == "a try without the payload":
        site.start(ZTP_MANIFEST_DIR="/nonexistent").exits(1)
    manifests = payload(release) + ([in_wave(4, latch(NS))] if meanwhile == "a correction" else [])
    for _ in range(2):
        assert site.apply(*manifests, **WAVES).exits(0).stored_writes() == []
    assert uid(api, o.configmap("claim", NS)) == upgraded
