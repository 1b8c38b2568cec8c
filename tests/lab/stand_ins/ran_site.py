"""A single-node cluster for the published RAN reference, with each of its operators played."""

import threading
import time
from contextlib import ExitStack, suppress

import urllib3

from tests.lab import objects as o
from tests.lab.api import ApiError
from tests.lab.stand_ins import machine_config as mco
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import V1ALPHA1, StandInOlm
from tests.lab.stand_ins.profiles import published_profile, read

SITE = "example-ai-sno"
SRIOV, SRIOV_NAMESPACE = "sriovnetwork.openshift.io", "openshift-sriov-network-operator"
NODE_STATE = o.obj(f"{SRIOV}/v1", "SriovNetworkNodeState", "node-0", SRIOV_NAMESPACE)
FORWARDER = o.obj("observability.openshift.io/v1", "ClusterLogForwarder", "instance", "openshift-logging")
_LIFECYCLE = "openshift-operator-lifecycle-manager"
_SINCE = "2026-01-01T00:00:00Z"


def declared_in(policies):
    return [
        entry["objectDefinition"]
        for policy in policies
        for template in policy["spec"]["policy-templates"]
        for entry in template["objectDefinition"]["spec"]["object-templates"]
    ]


class RanSite(ExitStack):
    """Set `sync_error` to have SR-IOV fail, clear `may_sync` to stall it, or change its `nics`."""

    def __init__(self, api, data, delays=mco.QUICK, approves=False):
        super().__init__()
        self._api, self._delays, self._approves = api, delays, approves
        self.policies = read(data / f"repos/ran/expected/{SITE}.yaml")
        self.profile = published_profile(data, "full")
        crds = [*self.profile.platform_crds, *read(*(data / "crds/node").iterdir())]
        self.install = Install(api, [*crds, o.crd(SRIOV, NODE_STATE["kind"])])
        unwanted = o.configmap("collect-profiles-config", _LIFECYCLE)
        for obj in (*self.profile.preinstalled, o.namespace(_LIFECYCLE), unwanted):
            api.create(obj)
        self.sync_error, self.may_sync, self._stopped = "", threading.Event(), threading.Event()
        self.may_sync.set()
        policies = (obj for obj in declared_in(self.policies) if obj["kind"] == "SriovNetworkNodePolicy")
        models = {name: policy["spec"]["nicSelector"] for policy in policies for name in _nics_of(policy)}
        self.nics = [
            {
                "name": name,
                "pciAddress": f"0000:51:00.{n}",
                **{k: model.get(k) for k in ("vendor", "deviceID")},
            }
            for n, (name, model) in enumerate(models.items())
        ]
        self._notices_at = float("inf")

    def __enter__(self):
        self.olm = self.enter_context(StandInOlm(self._api, self.profile.packages, self._approves))
        self.nodes = self.enter_context(mco.StandInMachineConfig(self._api, self._delays))
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(self._stopped.set)
        return self

    def _run(self):
        while not self._stopped.wait(0.05):
            for step in (self._operators, self._logging, self._sriov, self._ptp):
                with suppress(ApiError, urllib3.exceptions.HTTPError):
                    step()

    def _operators(self):
        """OLM lists what belongs to each operator."""
        csvs = self._api.list(V1ALPHA1, "ClusterServiceVersion")
        running = {
            csv["metadata"]["namespace"] for csv in csvs if csv.get("status", {}).get("phase") == "Succeeded"
        }
        for operator in (obj for obj in declared_in(self.policies) if obj["kind"] == "Operator"):
            name = operator["metadata"]["name"]
            if name.partition(".")[2] in running and not self._api.get(operator):
                components = operator["status"]["components"] | {"labelSelector": {}}
                self._api.create(operator | {"status": {"components": components}})

    def _logging(self):
        if (live := self._api.get(FORWARDER)) and not live.get("status"):
            valid = {
                "type": "observability.openshift.io/Valid",
                "status": "True",
                "reason": "ValidationSuccess",
            }
            self._api.set_status(
                live, {"conditions": [valid | {"message": "", "lastTransitionTime": _SINCE}]}
            )

    def _ptp(self):
        if self._api.list("ptp.openshift.io/v1", "PtpConfig"):
            self._api.ensure(o.workload("DaemonSet", "linuxptp-daemon", "openshift-ptp"))

    def _sriov(self):
        """The node's state gets each policy in its spec, and says Succeeded until its daemon notices."""
        policies = self._api.list(f"{SRIOV}/v1", "SriovNetworkNodePolicy")
        if not (state := self._api.get(NODE_STATE)):
            status = {"syncStatus": "Succeeded", "interfaces": self.nics}
            state = self._api.create(NODE_STATE | {"spec": {}, "status": status})
        wanted = [
            {"pciAddress": nic["pciAddress"], "numVfs": 8, "vfGroups": groups}
            for nic in self.nics
            if (
                groups := [
                    {"policyName": p["metadata"]["name"]} for p in policies if nic["name"] in _nics_of(p)
                ]
            )
        ]
        if state["spec"].get("interfaces", []) != wanted:
            self._api.patch(state, {"spec": {"interfaces": wanted}})
            self._notices_at = time.monotonic() + self._delays.status
        elif self._notices_at < time.monotonic():
            self._api.set_status(state, {"syncStatus": "InProgress"})
            self._notices_at = float("inf")
        elif self.may_sync.is_set() and state["status"]["syncStatus"] == "InProgress":
            status = {"syncStatus": "Succeeded", "interfaces": [nic | {"numVfs": 8} for nic in self.nics]}
            failure = {"syncStatus": "Failed", "lastSyncError": self.sync_error}
            self._api.set_status(state, failure if self.sync_error else status)


def _nics_of(policy):
    return [name.partition("#")[0] for name in policy["spec"]["nicSelector"]["pfNames"]]
