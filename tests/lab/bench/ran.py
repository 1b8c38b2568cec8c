"""The RAN reference's single-node bundle, against a script that does its waves with kubectl."""

import re
import shlex
import time
from collections import defaultdict
from datetime import datetime
from itertools import groupby, pairwise

from tests.lab import installer
from tests.lab import objects as o
from tests.lab.bench.contenders import APPLY, Run, ztp_apply
from tests.lab.control_plane import ControlPlane
from tests.lab.site import SHARED_DATA
from tests.lab.stand_ins.install import PACKAGESERVER
from tests.lab.stand_ins.machine_config import Delays
from tests.lab.stand_ins.ran_site import SITE, RanSite
from tests.tools.bundles import Bundle, bundle, files_in, reference

DELAYS = Delays(render=0.05, status=3, update=0.05)  # SR-IOV's daemon takes as long as `status`
_SETTLING = re.compile("may not have been rendered|may not reflect|may be from before")


def instruction(manifest, name):
    return manifest["metadata"]["annotations"].get(f"ztp-apply/{name}", "")


def kubectl_waits(manifest):
    status = manifest.get("status", {})
    yield from ["create"] if instruction(manifest, "on-missing") and "name" in manifest["metadata"] else []
    yield from (f"condition={c['type']}={c['status']}" for c in status.get("conditions", []))
    if state := status.get("connectionState", {}).get("lastObservedState"):
        yield f"jsonpath={{.status.connectionState.lastObservedState}}={state}"
    yield from (
        f"jsonpath={{.status.{key}}}={status[key]}" for key in ("state", "syncStatus") if key in status
    )


def wave_script(manifests, folder):
    """One call for all that it deletes, one for all that it applies, and one for each thing to wait for."""
    calls = defaultdict(list)
    for manifest in manifests:
        annotations = manifest["metadata"]["annotations"].items()
        kept = {key: value for key, value in annotations if not key.startswith("ztp-apply/")}
        plain = {key: value for key, value in manifest.items() if key != "status"}
        plain["metadata"] = manifest["metadata"] | {"annotations": kept}
        if instruction(manifest, "on-existing") == "delete":
            calls["delete --ignore-not-found"].append(plain)
        elif plain.get("spec") or not instruction(manifest, "on-missing"):
            calls[APPLY].append(plain)
        for wait in kubectl_waits(manifest):
            calls[f"wait --timeout=10m --for={shlex.quote(wait)}"].append(plain)
    for call in sorted(calls, key=lambda call: (call.startswith("wait"), "=create" not in call)):
        named = [obj for obj in calls[call] if "name" in obj["metadata"]]
        (path := folder / o.unique("objects")).write_text(o.to_yaml(*named))
        nameless = (
            f"{x['kind']} --all -n {x['metadata'].get('namespace', 'default')}"
            for x in calls[call]
            if x not in named
        )
        for what in (*([f"-f {path}"] if named else []), *nameless):
            yield f"until $KUBECTL {call} {what}; do sleep 1; done"
    yield f"sleep {soak_of(manifests)}"


def soak_of(manifests):
    return max(int(instruction(manifest, "soak").removesuffix("s") or 0) for manifest in manifests)


def kubectl_script(plane, account, payload, _gated):
    """It is spared the approval of InstallPlans, which the lab's OLM does for it."""

    def wave(manifest):
        return int(instruction(manifest, "wave"))

    packageserver = f"clusteroperator/{PACKAGESERVER['metadata']['name']}"
    lines = [f"$KUBECTL wait --for=condition=Available --timeout=10m {packageserver}"]
    for _, manifests in groupby(sorted(payload, key=wave), wave):
        lines += wave_script(list(manifests), plane.folder)
    kubectl = " ".join(plane.kubectl_command(plane.kubeconfig(account.token)))
    return ["sh", "-c", "\n".join(lines)], {"KUBECTL": kubectl}


def settling_seconds(log):
    """For how long some object waited for nothing but a time that the Job has chosen itself."""
    lines, settling, seconds = [line for line in log.splitlines() if " INFO " in line], set(), 0
    for line, following in pairwise(lines):
        title = line.partition(" INFO ")[2].partition(": ")[0]
        settling = settling | {title} if _SETTLING.search(line) else settling - {title}
        start, end = (datetime.fromisoformat(each.split()[0]).timestamp() for each in (line, following))
        seconds += (end - start) * bool(settling)
    return seconds


def one_site(contender, rng):
    with ControlPlane() as plane:
        assert bundle("--each-site", plane.folder / "bundles", *reference(SHARED_DATA)).code == 0
        folder = installer.unpack(plane.folder / f"bundles/{SITE}.yaml", plane.folder / "files")
        shipped = Bundle(files_in(folder))
        site = RanSite(plane.api, SHARED_DATA, DELAYS, approves=contender is not ztp_apply)
        for package, delay in zip(site.profile.packages, (2, 4, 6, 7), strict=True):
            package.delay = delay + rng.random()
        with site:
            installer.create_files(plane, folder)
            site.install.begin()
            site.install.packageserver("False")
            run = Run(plane, contender, manifests=shipped.payload, gated=True, **shipped.env)
            time.sleep(8 + rng.random())  # the installer's own objects are old by the time that OLM is up
            opened_at = time.time()
            site.install.packageserver()
            run.finish()
        own = max(package.delay for package in site.profile.packages)
        if contender is ztp_apply:  # the script takes SR-IOV's old Succeeded, and waits for no daemon
            own += DELAYS.status
        soak = soak_of(shipped.payload)
        figures = {
            "lost s": run.ended_at - opened_at - own - soak,
            "requests": len(run.requests()),
            "soak s": soak,
        }
        if contender is ztp_apply:
            figures |= {"settling s": settling_seconds(run.log.read_text()), "MiB": run.peak_mib}
        return figures
