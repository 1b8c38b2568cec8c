"""`make demo`: from a repository of ACM Policies to a finished site, on a real API server."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.lab import hub, installer
from tests.lab import objects as o
from tests.lab.control_plane import ControlPlane
from tests.lab.job import COMMAND
from tests.lab.stand_ins.install import Install
from tests.lab.stand_ins.olm import Package, StandInOlm

MANIFESTS = Path(__file__).parents[2] / "manifests"
REPOSITORY = MANIFESTS / "examples/repository"
CLOCK_OPERATOR = Package("clock-operator", [o.crd("timing.example.com", "ClockProfile")], delay=1.5)
CLOCK_PROFILE = o.obj("timing.example.com/v1", "ClockProfile", "fronthaul", "timing")
MACHINE_CONFIG_CRD = o.crd("machineconfiguration.openshift.io", "MachineConfig", scope="Cluster")
IMAGE = "registry.example.com/ztp-apply@sha256:" + "0123abcd" * 8


def say(text):
    print(f"\n==> {text}", flush=True)


def show(result):
    for line in (result.stdout + result.stderr).decode().splitlines():
        print(f"    {line}")
    result.check_returncode()


def ztp_apply(*arguments, cwd):
    say(" ".join(["ztp-apply", *arguments]).replace(IMAGE, "$IMAGE"))
    show(subprocess.run([*COMMAND, *arguments], capture_output=True, cwd=cwd))


def show_the_hub(plane, status):
    say("The lab plays the hub and its agents too: du-1 reports its status, and du-2's Job never started")
    reports = {
        "du-1": status | {"job": hub.job(completedAt=hub.timestamp())},
        "du-2": {"available": "False", "job": hub.job(active=1, ready=0)},
    }
    hub.stage(plane.api, reports)
    kubeconfig = plane.kubeconfig(plane.account().token)
    for arguments in (["fleet"], ["fleet", "--site", "du-2"]):
        say(" ".join(["ztp-apply", *arguments]))
        command = [*COMMAND, *arguments, "--kubeconfig", kubeconfig]
        result = subprocess.run(command, capture_output=True, text=True)
        print(textwrap.indent(result.stdout + result.stderr, "    "), end="")


def main():
    say("Starting etcd and kube-apiserver on loopback")
    with ControlPlane() as plane:
        install = Install(plane.api, [MACHINE_CONFIG_CRD])
        install.begin()
        plane.api.create(o.configmap("legacy-ntp", "default"))

        work = shutil.copytree(REPOSITORY, plane.folder / "repository")
        (work / "rendered").mkdir()
        for name in ("policies", "clusters"):
            say(f"kubectl kustomize {name} > rendered/{name}.yaml")
            show(plane.kubectl("kustomize", work / name, "--output", work / f"rendered/{name}.yaml"))
        source = ("--clusters", "rendered/clusters.yaml", "rendered/policies.yaml")
        ztp_apply("check", "--strict", *source, cwd=work)
        ztp_apply("plan", "--site", "du-1", *source, cwd=work)
        ztp_apply("bundle", "--image", IMAGE, "--each-site", "bundles", *source, cwd=work)
        folder = installer.unpack(work / "bundles/du-1.yaml", plane.folder / "openshift")
        say("The installer creates the files of du-1, in order of name")
        print(*(f"    {line}" for line in installer.create_files(plane, folder)), sep="\n")

        with StandInOlm(plane.api, [CLOCK_OPERATOR]):
            say("The Job starts while the install is running and OLM is not up")
            job = installer.start_job(plane, echo=True)
            job.says("packageserver does not exist yet")
            say("OLM comes up; the Job approves the first install, and goes on wave by wave")
            install.packageserver()
            job.says("any ClockProfile", "NotAsDeclared")
            say("The clock locks, which is what the last Policy waits for")
            plane.api.set_status(CLOCK_PROFILE, {"state": "Locked"})
            code = job.wait()

        say(f"The Job exited {code}, and gave up cluster-admin: kubectl get clusterrolebinding ztp-apply")
        print(f"    {plane.kubectl('get', 'clusterrolebinding', 'ztp-apply').stderr.decode().strip()}")
        say("The result outlives the pod: kubectl get configmap ztp-apply-status -n ztp-profile")
        show(
            plane.kubectl(
                "get", "configmap", "ztp-apply-status", "-n", "ztp-profile", "-ojsonpath={.data.summary}"
            )
        )
        show_the_hub(plane, job.result)
    return code


if __name__ == "__main__":
    sys.exit(main())
