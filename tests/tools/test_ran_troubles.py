"""The RAN reference's single-node site, stuck in one way after another, as the hub then sees it."""

import re

from tests.lab import installer
from tests.lab import objects as o
from tests.lab.job import DRIVEN
from tests.lab.stand_ins import machine_config as mco
from tests.lab.stand_ins.install import OLM_KINDS
from tests.lab.stand_ins.olm import V1ALPHA1
from tests.lab.stand_ins.ran_site import NODE_STATE, SITE, RanSite, declared_in
from tests.lab.waiting import eventually
from tests.olm.records import FAULTS, store
from tests.tools.bundles import bundle, reference
from tests.tools.site_reports import report
from ztp_apply.tools.fleet.rules import views


def test_each_fault_is_a_group_of_its_own_with_its_cause(fresh_plane, shared_data, tmp_path):
    api = fresh_plane.api
    seen = []

    def shows(reason, *words):
        def has_it():
            result = job.result or {}
            return result.get("reason") == reason and all(w in result["message"] for w in words) and result

        result = eventually(has_it, lambda: f"{reason} in {job.result['message']}\n{job.log}")
        seen.append(report(f"site-{len(seen)}", **result))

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
    lines = views.fleet_as_lines(seen[:-1], 0)
    assert sum(line.startswith("Running, ") for line in lines) == len(seen) - 1
    assert "ON THEIR WAY" not in lines


PTP = "openshift-ptp"
SUBSCRIPTION = o.obj(V1ALPHA1, "Subscription", "ptp-operator-subscription", PTP)
CATALOG = o.obj(V1ALPHA1, "CatalogSource", "redhat-operators-disconnected", "openshift-marketplace")
GROUP = o.operator_group(PTP, "ptp-operators")
# The payload has the catalog and the OperatorGroup, so the Job puts either back, and the site is not stuck.
LASTING_FAULTS = {
    name: FAULTS[name] for name in FAULTS if name not in ("catalog-missing", "no-operatorgroup")
}


def as_the_sites_own(text, package):
    """Return a record's objects, renamed after the site's PTP operator and its catalog."""
    (own,) = (x for x in o.from_yaml(text) if x["kind"] == "Subscription" and x["spec"]["name"] == package)
    namespace = own["metadata"]["namespace"]
    catalog = own["spec"]["source"]
    for old, new in (
        (rf"{namespace}/{catalog}", "openshift-marketplace/" + catalog),
        (rf"(?<=subscription ){package}", SUBSCRIPTION["metadata"]["name"]),
        (rf"(?:(?<=amespace: )|(?<=existing/)){namespace}", PTP),
        (package, "ptp-operator"),
        (catalog, CATALOG["metadata"]["name"]),
        ("(?<=name: )group", GROUP["metadata"]["name"]),
    ):
        text = re.sub(rf"\b{old}\b", new, text)
    record = [obj for obj in o.from_yaml(text) if obj["kind"] != "CustomResourceDefinition"]
    for obj in record:
        if obj["kind"] == "Subscription" and obj["spec"]["name"] == "ptp-operator":
            obj["metadata"] |= SUBSCRIPTION["metadata"]
        elif obj["metadata"]["name"] == CATALOG["metadata"]["name"]:
            obj["metadata"] |= CATALOG["metadata"]
    return record


def test_each_recorded_failure_of_olm_is_a_group_of_its_own(fresh_plane, shared_data, tmp_path):
    api = fresh_plane.api
    sites = []
    assert bundle("--each-site", tmp_path, *reference(shared_data)).code == 0
    site = RanSite(api, shared_data)
    installer.create_files(fresh_plane, installer.unpack(tmp_path / f"{SITE}.yaml", tmp_path / "files"))
    site.install.open_gate()
    with site:  # until the other operators are installed
        job = installer.start_job(fresh_plane, command=DRIVEN)
        job.reaches("Created", "du-ptp-slave")
        job.kill()
    for name, (package, reason, words) in LASTING_FAULTS.items():
        for kind, version in OLM_KINDS.items():
            for obj in api.list(f"operators.coreos.com/{version}", kind):
                if obj["metadata"]["namespace"] == PTP or obj["metadata"]["name"] == "unrelated":
                    api.delete(obj)
        api.delete(o.obj("operators.coreos.com/v1", "Operator", f"ptp-operator.{PTP}"))
        api.delete(o.configmap("ztp-apply-status", "ztp-profile"))
        record = as_the_sites_own((shared_data / f"olm-states/{name}.yaml").read_text(), package)
        catalog = next(x for x in record[::-1] if x["metadata"]["name"] == CATALOG["metadata"]["name"])
        store(api, [x for x in record if x["metadata"]["name"] not in ("demo", CATALOG["metadata"]["name"])])
        job = installer.start_job(fresh_plane, command=DRIVEN)
        job.hurry_until(lambda job=job: job.states.get("ptp-operators") in ("Created", "Merged"))
        api.set_status(CATALOG, catalog["status"])  # Any earlier, it would hold up the first wave.

        def result(job=job, reason=reason, words=words):
            found = job.result or {}
            return found.get("reason") == reason and words in found["message"] and found

        job.hurry_until(result)
        sites.append(report(name, **result()))
        job.kill()
        api.set_status(CATALOG, {"connectionState": {"lastObservedState": "READY"}})
    lines = views.fleet_as_lines(sites, 0)
    assert sum(line.startswith("Running, ") for line in lines) == len(LASTING_FAULTS)
    assert "ON THEIR WAY" not in lines
