"""The RAN reference's single-node site, stuck in one way after another, as the hub then sees it."""

from tests.lab import installer
from tests.lab import objects as o
from tests.lab.hub import work
from tests.lab.job import DRIVEN
from tests.lab.stand_ins import machine_config as mco
from tests.lab.stand_ins.olm import V1ALPHA1
from tests.lab.stand_ins.ran_site import NODE_STATE, SITE, RanSite, declared_in
from tests.lab.waiting import eventually
from tests.tools.bundles import bundle, reference
from ztp_apply.tools.fleet.rules import views
from ztp_apply.tools.fleet.rules.sites import Site, report_in


def test_each_fault_is_a_group_of_its_own_with_its_cause(fresh_plane, shared_data, tmp_path):
    api, seen = fresh_plane.api, []

    def shows(reason, *words):
        def has_it():
            result = job.result or {}
            return result.get("reason") == reason and all(w in result["message"] for w in words) and result

        result = eventually(has_it, lambda: f"{reason} in {job.result['message']}\n{job.log}")
        seen.append(Site(f"site-{len(seen)}", report_in(work("site", **result)), True))

    assert bundle("--each-site", tmp_path, *reference(shared_data)).code == 0
    site = RanSite(api, shared_data)
    site.nics = [nic | {"name": f"other-{nic['name']}"} for nic in site.nics]
    declared = declared_in(site.policies)
    catalog = next(obj for obj in declared if obj["kind"] == "CatalogSource")
    api.create(catalog | {"status": {"connectionState": {"lastObservedState": "TRANSIENT_FAILURE"}}})
    api.create(o.namespace("openshift-ptp"))
    api.create(extra_group := o.operator_group("openshift-ptp", "extra"))
    (ptp,) = (package for package in site.profile.packages if package.name == "ptp-operator")
    ptp.may_succeed.clear()
    with site:
        installer.create_files(fresh_plane, installer.unpack(tmp_path / f"{SITE}.yaml", tmp_path / "files"))
        job = installer.start_job(fresh_plane, command=DRIVEN)
        site.install.open_gate()
        shows("CatalogUnavailable", catalog["spec"]["image"])

        api.set_status(catalog, {"connectionState": {"lastObservedState": "READY"}})
        shows("OperatorGroupAmbiguous", "extra")

        api.delete(extra_group)
        csv = o.obj(V1ALPHA1, "ClusterServiceVersion", ptp.csv_name, "openshift-ptp")
        eventually(lambda: (api.get(csv) or {}).get("status"))
        api.set_status(csv, {"phase": "Failed", "reason": "InstallCheckFailed", "message": "install timeout"})
        shows("OperatorFailed", "install timeout")

        ptp.may_succeed.set()
        shows("Degraded", "selects none of its NICs: other-")

        api.create(bad := mco.machine_config("bad", "master") | {"spec": {"kernelType": mco.BAD_KERNEL}})
        shows("Degraded", "MachineConfigPool", "kernelType=turbo is invalid")

        api.delete(bad)
        site.sync_error = "the firmware has SR-IOV disabled"
        site.nics = [nic | {"name": nic["name"].removeprefix("other-")} for nic in site.nics]
        api.set_status(NODE_STATE, {"interfaces": site.nics})
        shows("Degraded", "syncStatus is Failed", "firmware")
        job.kill()
    lines = views.as_lines(seen[:-1], 0)
    assert sum(line.startswith("Running, ") for line in lines) == len(seen) - 1
    assert "ON THEIR WAY" not in lines
