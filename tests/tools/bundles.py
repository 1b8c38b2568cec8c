"""Runs `bundle` in this process, and reads what it made with none of the product's code."""

import base64
import contextlib
import gzip
import io
import json
from dataclasses import dataclass

from tests.lab import objects as o
from tests.lab.demo import IMAGE
from ztp_apply.cli import run_tool
from ztp_apply.tools.site import Request, Sites


@dataclass
class Ran:
    code: int
    stdout: bytes
    stderr: str


def run(command, *arguments):
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        code = run_tool(command, [str(argument) for argument in arguments])
    stdout.flush()
    return Ran(code, stdout.buffer.getvalue(), stderr.getvalue())


def bundle(*arguments, image=IMAGE):
    return run("bundle", "--image", image, *arguments)


def check(path, crds=()):
    """The findings and the manifests, as `check` has them."""
    sites = Sites(Request([str(path)], crds=[str(each) for each in crds]))
    site = sites.site(None)
    return site.findings + sites.findings, site.manifests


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


class Repository:
    """Policies and clusters in folders, as a user's CI has them."""

    def __init__(self, folder):
        self.policies, self.clusters, self.out = (folder / name for name in ("policies", "clusters", "out"))
        self.policies.mkdir()
        self.clusters.mkdir()

    def write(self, policies=None, clusters=None):
        for folder, objects in ((self.policies, policies), (self.clusters, clusters)):
            if objects is not None:
                (folder / "in.yaml").write_text(o.to_yaml(*objects))
        return self

    def run(self, command, *arguments):
        image = ["--image", IMAGE] if command == "bundle" else []
        return run(command, *image, "--clusters", self.clusters, self.policies, *arguments)

    def each_site(self, *arguments):
        return self.run("bundle", "--each-site", self.out, *arguments)

    def bundle_of(self, name):
        return Bundle(o.from_yaml((self.out / f"{name}.yaml").read_text())[0]["data"])

    def findings(self, *arguments):
        return json.loads(self.run("check", "-ojson", *arguments).stdout)["findings"]


def reference(shared_data, name="ran"):
    """The arguments for a published reference repository."""
    folder = shared_data / "repos" / name
    excluded = (
        ["ConfigMap/cluster-monitoring-config", "SriovFecClusterConfig/fec-config"] if name == "ran" else []
    )
    paths = [folder / "clusters.yaml", folder / "policies.yaml", folder / "values.yaml"]
    return ["--clusters", *paths, *(f"--exclude={each}" for each in excluded)]
