"""What runs the payload: the Namespace, the account, its binding, and the Job with its variables."""

import copy
import math
import re
from typing import NamedTuple

from ztp_apply.model.names import suggestion
from ztp_apply.model.objects import Json, name_of, with_metadata
from ztp_apply.payload.findings import RefusedError
from ztp_apply.settings import VARIABLES, Settings, read_settings

_MOUNT = "/payload"
_IMAGE = re.compile(
    r"(?:(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?/)?"  # registry
    r"[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*"
    r"(?::\w[\w.-]{0,127})?(?P<digest>@sha256:[0-9a-f]{64}|@sha512:[0-9a-f]{128})?",
    re.ASCII,
)

# A bundle's Job may start after the install is over, so it follows OLM and a clock instead of the install.
DEFAULTS = {"ZTP_GATE": "olm", "ZTP_TIMEOUT": "2h"}

_NOT_IN_A_BUNDLE = {
    "ZTP_MANIFEST_DIR": "the Job reads the payload that the bundle ships",
    "KUBECONFIG": "the Job uses its pod's account",
    "ZTP_CONTEXT": "the Job uses its pod's account",
}


class Frame(NamedTuple):
    """The objects that every bundle has around its payload."""

    namespace: Json
    account: Json
    binding: Json
    job: Json

    @property
    def variables(self) -> dict[str, str]:
        """Return the Job's own variables, and the one with which it gives up its binding."""
        shipped = {entry["name"]: entry["value"] for entry in _container(self.job)["env"]}
        return shipped | {"ZTP_REVOKE_BINDING": name_of(self.binding)}

    def moved_to(self, namespace: str) -> "Frame":
        """Return the same objects in another namespace."""
        subjects = [subject | {"namespace": namespace} for subject in self.binding["subjects"]]
        return Frame(
            with_metadata(self.namespace, name=namespace),
            with_metadata(self.account, namespace=namespace),
            self.binding | {"subjects": subjects},
            with_metadata(self.job, namespace=namespace),
        )


def has_digest(image: str) -> bool:
    """Return True if the image is named by digest. Raise RefusedError if the text is no image's name."""
    found = _IMAGE.fullmatch(image)
    if not found:
        example = "registry.example.com/ztp-apply@sha256: and 64 hex digits"
        raise RefusedError(f"--image takes an image's name, such as {example}, not {image!r}")
    return bool(found["digest"])


def fitted_job(job: Json, image: str, variables: dict[str, str], settings: Settings, mounts: bool) -> Json:
    """Return the Job with its image, settings and deadline. With `mounts`, it mounts its payload's Secret."""
    job = copy.deepcopy(job)
    container = _container(job)
    container["image"] = image
    if mounts:
        variables = variables | {"ZTP_MANIFEST_DIR": _MOUNT}
        container["volumeMounts"] = [{"name": "payload", "mountPath": _MOUNT, "readOnly": True}]
        volume = {"name": "payload", "secret": {"secretName": settings.configmap_name}}
        job["spec"]["template"]["spec"]["volumes"] = [volume]
    # The kubelet expands $(NAME) in a value, unless the $ is doubled.
    container["env"] = [{"name": k, "value": v.replace("$", "$$")} for k, v in sorted(variables.items())]
    if settings.timeout:
        # Without a deadline, a retry could write an old payload a day later.
        job["spec"] = {"activeDeadlineSeconds": math.ceil(2 * settings.timeout)} | job["spec"]
    return job


def _container(job: Json) -> Json:
    container: Json = job["spec"]["template"]["spec"]["containers"][0]
    return container


def read_assignments(assignments: list[str]) -> dict[str, str]:
    """Return the variables that the --set NAME=VALUE flags give. The last one for a name wins."""
    known = [variable.name for variable in VARIABLES]
    chosen = {}
    problems = []
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            problems.append(f"--set takes NAME=VALUE, such as ZTP_TIMEOUT=3h, not {assignment!r}")
        elif name in _NOT_IN_A_BUNDLE:
            problems.append(f"--set cannot take {name}: {_NOT_IN_A_BUNDLE[name]}")
        elif name not in known:
            problems.append(f"--set: {name} is not a setting{suggestion(name, known)}")
        elif not value.isprintable():
            problems.append(f"--set: the value of {name} has a character that is not printable")
        else:
            chosen[name] = value
    if problems:
        raise RefusedError(*problems)
    return chosen


def settings_of(variables: dict[str, str]) -> Settings:
    """Return the settings as the Job will read them. What the Job would only warn of is refused here."""
    settings, problems = read_settings(variables, {}, lenient=False)
    if problems:
        raise RefusedError(*(f"--set: {problem}" for problem in problems))
    return settings
