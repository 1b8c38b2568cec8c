"""ZTP_DRY_RUN."""

import pytest

from tests.lab import objects as o


def state(value):
    return {"ztp-apply/management-state": value}


class TestDryRun:
    def test_it_tells_what_would_happen_and_writes_nothing(self, site, api, ns):
        site.apply(o.configmap("doomed", ns), o.crd(site.group), ZTP_STATUS_CONFIGMAP="").exits(0)
        same, _, _ = (api.create(o.configmap(name, ns)) for name in ("same", "differs", "merged"))
        merge = {"annotations": {"ztp-apply/on-existing": "merge"}}
        site.payload(
            same,
            o.workload("Deployment", "new", ns),
            o.configmap("differs", ns, data={"key": "new"}),
            o.configmap("merged", ns, data={"added": "1"}, **merge),
            o.configmap("doomed", ns, annotations=state("Removed")),
            o.configmap("homeless", "never-there"),
            o.widget("never.example.com", "kindless", ns),
            o.crd(site.group, schema=o.spec_schema({}), **merge),
        )
        job = site.start_gated("--dry-run", ZTP_WAIT="ready", END_CONDITION_EXTENSION_TIME="1h").exits(0)
        for line in (
            "same: unchanged",
            "new: would create",
            "differs: differs, FieldsDiffer: left as it is, though it differs in data.key",
            "merged: would merge: it differs in data.added",
            "doomed: would delete",
            "homeless: skipped, CannotCheckYet: cannot check yet",
            "kindless: skipped, CannotCheckYet: cannot check yet",
            f"widgets.{site.group}: skipped, CannotCheckYet: cannot check yet",
        ):
            assert job.said(line), job.log
        assert (job.writes(), job.result, job.requests("watch")) == ([], None, [])
        assert api.get(o.configmap("doomed", ns))

    @pytest.mark.parametrize("name", ["Invalid", "differs"])
    def test_it_exits_1_for_what_would_fail(self, site, api, ns, name):
        api.create(o.configmap("differs", ns, data={}))
        assert (
            site.apply(o.configmap(name, ns), ZTP_DRY_RUN="true", ZTP_ON_EXISTING="fail")
            .exits(1)
            .said(f"{name}: failed")
        )

    def test_it_does_not_wait_for_the_configmap(self, site):
        assert "does not exist" in site.start("--dry-run").exits(1).lines[-1]


def test_it_says_that_it_does_not_open_policies_or_a_bundle(site, ns, tmp_path):
    (tmp_path / "payload.yaml").write_text(o.to_yaml(o.configmap("ztp-post-provision", ns)))
    job = site.start("--dry-run", ZTP_MANIFEST_DIR=tmp_path).exits(0)
    assert job.said("WARNING", "is not opened", "ztp-apply plan --output yaml")
