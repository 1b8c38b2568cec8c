"""The RAN reference's single-node site, from its bundle to exit 0, with a kill in each wave."""

import json
from collections import Counter

from tests.lab import installer
from tests.lab.job import DRIVEN
from tests.lab.stand_ins.ran_site import SITE, RanSite
from tests.lab.waiting import eventually
from tests.tools.bundles import Bundle, bundle, files_in, reference
from tests.tools.compliance import violations


def has_attempted_any(job, manifests):
    names = {(manifest["kind"], manifest["metadata"].get("name", "")) for manifest in manifests}
    rows = (
        entry for entry in map(json.loads, job.lines.copy()) if entry.get("state") not in (None, "Pending")
    )
    return any((row["kind"], row["name"]) in names for row in rows)


def test_a_kill_in_each_wave_repeats_no_write(fresh_plane, shared_data, tmp_path):
    arguments = ("--set", "ZTP_LOG_FORMAT=json", *reference(shared_data))
    assert bundle("--each-site", tmp_path, *arguments).code == 0
    folder = installer.unpack(tmp_path / f"{SITE}.yaml", tmp_path / "openshift")
    waves = {}
    for manifest in Bundle(files_in(folder)).payload:
        waves.setdefault(int(manifest["metadata"]["annotations"]["ztp-apply/wave"]), []).append(manifest)
    assert len(waves) > 3
    with RanSite(fresh_plane.api, shared_data) as site:
        installer.create_files(fresh_plane, folder)
        site.install.open_gate()
        tries = []
        for _, manifests in sorted(waves.items()):
            tries.append(job := installer.start_job(fresh_plane))
            eventually(
                lambda job=job, manifests=manifests: has_attempted_any(job, manifests),
                lambda job=job: job.log,
            )
            assert job.is_running
            job.kill()
        installer.start_job(fresh_plane, command=DRIVEN).hurry_until().exits(0)
        assert sorted(violations(fresh_plane.api, site.policies)) == ["ConfigMap", "SriovFecClusterConfig"]
    stored = Counter(
        (event["verb"], *(event["objectRef"].get(key) for key in ("resource", "namespace", "name")))
        for event in tries[0].requests()
        if event["verb"] in ("create", "update", "delete") and event["responseStatus"]["code"] < 300
    )
    assert set(stored.values()) == {1}
