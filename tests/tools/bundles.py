"""Runs `bundle` in this process, and reads what it made with none of the product's code."""

import base64
import contextlib
import gzip
import io
from dataclasses import dataclass

from tests.lab import objects as o
from tests.lab.demo import IMAGE
from ztp_apply.tools.bundle.command import main


@dataclass
class Ran:
    code: int
    stdout: bytes
    stderr: str


def run(command, *arguments):
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        code = command([str(argument) for argument in arguments])
    stdout.flush()
    return Ran(code, stdout.buffer.getvalue(), stderr.getvalue())


def bundle(*arguments, image=IMAGE):
    return run(main, "--image", image, *arguments)


def files_in(folder):
    return {path.name: path.read_text() for path in sorted(folder.iterdir())}


class Bundle:
    def __init__(self, files):
        self.files = files
        self.objects = [obj for name in sorted(files) for obj in o.from_yaml(files[name])]
        assert len(self.objects) == len(files)
        self.job, self.carrier = (
            self.objects[-1],
            next(x for x in self.objects if x["kind"] in ("ConfigMap", "Secret")),
        )
        self.pod = self.job["spec"]["template"]["spec"]
        self.env = {entry["name"]: entry["value"] for entry in self.pod["containers"][0]["env"]}

    @property
    def kinds(self):
        return [obj["kind"] for obj in self.objects]

    @property
    def payload(self):
        plain, encoded = (
            ("stringData", "data") if self.carrier["kind"] == "Secret" else ("data", "binaryData")
        )
        texts = self.carrier.get(plain, {}) | {
            key: gzip.decompress(base64.b64decode(value))
            for key, value in self.carrier.get(encoded, {}).items()
        }
        return [obj for key in sorted(texts) for obj in o.from_yaml(texts[key])]
