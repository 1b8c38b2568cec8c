"""Every command of docs/walkthrough.md, with the output that the page shows."""

import re
import shutil
import subprocess
import time
from pathlib import Path

from tests.lab import hub
from tests.lab.demo import IMAGE, REPOSITORY
from tests.lab.job import COMMAND

PAGE = Path(__file__).parents[2] / "docs/walkthrough.md"
STUCK = "Subscription timing/clock-operator"
REPORTS = {
    "du-1": {
        "result": "Succeeded",
        "reason": "AllSucceeded",
        "message": "Succeeded: 7 of 7 done",
        "seconds": "754",
    },
    "du-2": {
        "result": "Running",
        "reason": "CatalogUnavailable",
        "object": STUCK,
        "message": "... check that the site can pull mirror.example.com/catalog:v4.20",
    },
    "du-3": {},
}


def test_the_commands_give_what_the_page_shows(fresh_plane, tmp_path):
    since = time.strftime("%FT%TZ", time.gmtime(time.time() - 42 * 60))
    hub.stage(fresh_plane.api, REPORTS | {"du-2": REPORTS["du-2"] | {"since": since}})
    env = {
        "PATH": f"{Path(COMMAND[0]).parent}:/usr/bin:/bin",
        "IMAGE": IMAGE,
        "KUBECONFIG": str(fresh_plane.kubeconfig(fresh_plane.account().token)),
    }
    folder = shutil.copytree(REPOSITORY, tmp_path / "repository")
    blocks = re.findall(r"(?s)```console\n(.*?)```", PAGE.read_text())
    steps = [step for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]
    assert sum(step.startswith("ztp-apply") for step in steps) >= 5
    for command, _, shown in (step.partition("\n") for step in steps):
        ran = subprocess.run(
            ["sh", "-c", f"exec 2>&1; {command}"], cwd=folder, env=env, capture_output=True, text=True
        )
        assert re.sub(r"for 4[23]m", "for 42m", ran.stdout) == shown, command
