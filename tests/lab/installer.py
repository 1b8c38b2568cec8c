"""Plays an installer that takes a bundle's files, and the kubelet that starts its Job."""

import base64
from functools import partial

from tests.lab import objects as o
from tests.lab.job import Job
from tests.lab.waiting import eventually


def create_files(plane, folder):
    """Create the files one at a time, in order of name, and return what kubectl said."""
    said = []
    for path in sorted(folder.iterdir()):
        result = plane.kubectl("create", "-f", path)
        assert (result.returncode, result.stderr) == (0, b""), result.stderr
        said += result.stdout.decode().splitlines()
    return said


def unpack(hub_file, folder):
    """Write each key of the hub's ConfigMap to a file, as the assisted installer does."""
    folder.mkdir()
    for name, text in o.from_yaml(hub_file.read_text())[0]["data"].items():
        (folder / name).write_text(text)
    return folder


def start_job(plane, namespace="ztp-profile", **options):
    """Start the program with the stored Job's own account, variables and volume."""
    pod = plane.api.get(o.obj("batch/v1", "Job", "ztp-apply", namespace))["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    env = {entry["name"]: entry.get("value", "") for entry in container["env"]}
    for volume in pod.get("volumes", ()):
        secret = plane.api.get(o.obj("v1", "Secret", volume["secret"]["secretName"], namespace))
        folder = plane.folder / o.unique("volume")
        folder.mkdir()
        for key, value in secret["data"].items():
            (folder / key).write_bytes(base64.b64decode(value))
        env["ZTP_MANIFEST_DIR"] = folder
    account = plane.token_for(namespace, pod["serviceAccountName"])
    eventually(partial(plane.allows, account, resource="namespaces", verb="create"), "RBAC")
    if options.get("command"):  # The Job runs on the lab's clock, which a test hurries past any timeout.
        del env["ZTP_TIMEOUT"]
    return Job(plane, account, env | {"KUBECONFIG": plane.kubeconfig(account.token)}, **options)
