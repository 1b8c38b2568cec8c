"""Finds etcd, kube-apiserver and kubectl, installing them once into the user's cache."""

import fcntl
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

VERSION = "1.34"
NEEDED = ("etcd", "kube-apiserver", "kubectl")


class LabError(Exception):
    pass


@cache
def directory():
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if missing := [name for name in NEEDED if not Path(assets, name).is_file()]:
            raise LabError(f"KUBEBUILDER_ASSETS={assets} has no {', '.join(missing)}")
        return Path(assets)
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ztp-apply")
    prefix = home / f"kubernetes-{VERSION}"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            _install(prefix)
    return prefix / "bin"


def _install(prefix):
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not installer:
        raise LabError(
            "the lab needs etcd, kube-apiserver and kubectl: put micromamba, mamba or conda on PATH "
            "to have them installed, or set KUBEBUILDER_ASSETS to a directory that holds them"
        )
    print(f"Installing Kubernetes {VERSION} and etcd from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    packages = [f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}", "etcd"]
    command = [
        installer,
        "create",
        "-yq",
        "-p",
        prefix,
        "--override-channels",
        "-c",
        "conda-forge",
        *packages,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise LabError(f"{installer} could not install the lab:\n{(result.stderr or result.stdout)[-2000:]}")
    (prefix / "complete").touch()


if __name__ == "__main__":
    try:
        directory()
    except LabError as error:
        sys.exit(f"error: {error}")
