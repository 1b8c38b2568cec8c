"""What users install, rather than the checkout, runs the main job and makes the same bundle."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.lab import objects as o
from tests.lab.demo import IMAGE
from tests.tools.bundles import bundle

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_install_outside_the_checkout(site, tmp_path, ns, form):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for name in ("ztp_apply", "manifests"):
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    for name in ("job.yaml", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if form == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (requirement,) = tmp_path.glob("*.whl")
        assert "ztp_apply/py.typed" in zipfile.ZipFile(requirement).namelist()
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
            run("git", *arguments, cwd=source)
        requirement = f"git+file://{source}"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    install = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile"]
    if form == "wheel":
        run(*install, requirement)
    else:  # the wheel has shown that the declared packages are enough, so these are borrowed
        run(*install, "--no-deps", requirement)
        (packages,) = venv.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(str(Path(yaml.__file__).parents[1]))
    shutil.rmtree(source)
    job = site.apply(o.configmap("c", ns), command=(venv / "bin/ztp-apply",)).exits(0)
    assert job.states == {"c": "Created"}
    arguments = ("--site", "du-1", ROOT / "manifests/examples/payload.yaml")
    printed = run(venv / "bin/ztp-apply", "bundle", "--image", IMAGE, *arguments, cwd=tmp_path)
    assert printed.encode() == bundle(*arguments).stdout
