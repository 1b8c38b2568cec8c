"""`make demo`: an install on a real API server, with the Job's log as it happens."""

import sys
from pathlib import Path

from tests.lab import objects as o
from tests.lab.control_plane import ControlPlane
from tests.lab.job import Job
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import Package, StandInOlm

MANIFESTS = Path(__file__).parents[2] / "manifests"
CLOCK_OPERATOR = Package("clock-operator", [o.crd("timing.example.com", "ClockProfile")], delay=1.5)


def say(text):
    print(f"\n==> {text}", flush=True)


def kubectl(plane, *arguments):
    result = plane.kubectl(*arguments)
    for line in (result.stdout + result.stderr).decode().splitlines():
        print(f"    {line}")
    result.check_returncode()


def main():
    say("Starting etcd and kube-apiserver on loopback")
    with ControlPlane() as plane:
        install = Install(plane.api)
        install.begin()
        say("kubectl apply -f manifests/ -f manifests/examples/payload.yaml")
        kubectl(plane, "apply", "-f", MANIFESTS, "-f", MANIFESTS / "examples/payload.yaml")
        account = plane.token_for("ztp-profile", "ztp-apply")
        with StandInOlm(plane.api, [CLOCK_OPERATOR]):
            say("The Job starts while the install is running and OLM is not up")
            job = Job(plane, account, {"KUBECONFIG": plane.kubeconfig(account.token)}, echo=True)
            job.says("packageserver does not exist yet")
            say("OLM comes up, but the site's catalog is missing")
            install.packageserver()
            job.says("CatalogUnavailable")
            say("The catalog arrives, and OLM installs the operator")
            plane.api.create(o.catalog_source("site-mirror"))
            code = job.wait()
        say(f"The Job exited {code}. On the cluster:")
        kinds = "operatorgroups,subscriptions,clockprofiles,configmaps"
        columns = "custom-columns=KIND:.kind,NAME:.metadata.name,DEVICE:.spec.device"
        kubectl(plane, "get", kinds, "-n", "timing", "-o", columns)
        say("The result outlives the pod: kubectl get configmap ztp-apply-status -n ztp-profile")
        kubectl(
            plane,
            "get",
            "configmap",
            "ztp-apply-status",
            "-n",
            "ztp-profile",
            "-o",
            "jsonpath={.data.summary}",
        )
    return code


if __name__ == "__main__":
    sys.exit(main())
