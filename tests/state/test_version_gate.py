"""ztp-apply/cluster-version."""

from tests.lab import objects as o


def for_versions(text):
    return {"ztp-apply/cluster-version": text}


class TestVersionGate:
    def test_the_variant_for_this_version_is_created(self, site, api, install, ns):
        install.begin("4.19.0-rc.2")
        job = site.apply(
            o.configmap("tuning", ns, data={"for": "old"}, annotations=for_versions(">=4.16 <4.19")),
            o.configmap("tuning", ns, data={"for": "new"}, annotations=for_versions(">=4.19")),
            o.widget(site.group, "kind-of-the-future", ns, annotations=for_versions(">=5")),
        ).exits(0)
        assert api.get(o.configmap("tuning", ns))["data"] == {"for": "new"}
        assert sorted(row["state"] for row in job.status["objects"]) == ["Created", "Skipped", "Skipped"]

    def test_a_cluster_version_without_a_version_is_waited_for(self, site, install, ns):
        install.create_cluster_version()
        job = site.apply(o.configmap("c", ns, annotations=for_versions(">=4.16")))
        job.reaches("VersionUnknown")
        install.begin()
        assert job.exits(0).states == {"c": "Created"}

    def test_so_is_one_that_does_not_exist_yet(self, site, install, ns):
        job = site.apply(o.configmap("c", ns, annotations=for_versions(">=4.16")))
        job.reaches("VersionUnknown")
        install.begin()
        assert job.exits(0).states == {"c": "Created"}
