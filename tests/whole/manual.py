"""Reads the manual's pages, and runs their commands as a user's shell would."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.lab import binaries
from tests.lab.demo import REPOSITORY
from tests.lab.job import COMMAND

DOCS = Path(__file__).parents[2] / "docs"


def code_blocks(page, language):
    """Return the page's code blocks of this language, by the heading above them."""
    blocks = {}
    heading = ""
    pattern = r"(?ms)^```(?P<language>\w*)\n(?P<code>.*?)^```$|^#+ (?P<heading>[^\n]*)"
    for found in re.finditer(pattern, (DOCS / page).read_text()):
        if found["heading"]:
            heading = found["heading"]
        elif found["language"] == language:
            blocks.setdefault(heading, []).append(found["code"])
    return blocks


def console_steps(page):
    """Return each command of the page's console blocks, with the output that is shown below it."""
    text = "".join(block for blocks in code_blocks(page, "console").values() for block in blocks)
    return [tuple(step.split("\n", 1)) for step in re.split(r"(?m)^\$ ", text)[1:]]


class Shell:
    """A shell in a copy of the example repository. It has ztp-apply, the lab's kubectl and no kubeconfig."""

    def __init__(self, folder):
        self.folder = shutil.copytree(REPOSITORY, folder / "repository")
        path = [Path(COMMAND[0]).parent, binaries.directory(), "/usr/bin", "/bin"]
        self.env = {"PATH": ":".join(map(str, path)), "HOME": str(folder)}

    def run(self, script, code=0):
        """Return what the script prints. It stops at its first failure, and must exit with any given code."""
        command = ["bash", "-e", "-o", "pipefail", "-c", f"exec 2>&1\n{script}"]
        ran = subprocess.run(command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True)
        assert code in (None, ran.returncode), f"exit {ran.returncode} from:\n{script}\n{ran.stdout}"
        return ran.stdout

    def edit(self, name, old, new):
        path = self.folder / name
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))
