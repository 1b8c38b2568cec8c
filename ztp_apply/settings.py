"""The settings come from environment variables and their flags, and are read once into a frozen Settings."""

import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

from ztp_apply.model import names
from ztp_apply.model.duration import parse_duration
from ztp_apply.model.options import Management, OnExisting, Options, Validation, Wait, choose


class Gate(StrEnum):
    INSTALL = "install"
    OLM = "olm"
    NONE = "none"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Owner(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str


@dataclass(frozen=True)
class Settings:
    configmap_name: str
    configmap_namespace: str
    manifest_dir: str | None
    namespace: str | None
    gate: Gate
    override: bool
    abort_interval: float
    end_condition_extension_time: float
    success_delay: float
    timeout: float | None
    reject_timeout: float | None
    max_workers: int
    wait_for_webhooks: bool
    approve_install_plans: bool
    on_existing: OnExisting
    wait: Wait
    waves: bool
    management_state: Management
    mark_created: bool
    owner: Owner | None
    dry_run: bool
    validate: Validation
    strict: bool
    revoke_binding: str | None
    status_configmap: str | None
    termination_log: str
    log_format: LogFormat
    log_level: LogLevel
    kubeconfig: str | None
    context: str | None
    warnings: tuple[str, ...]  # These warnings are about the settings themselves.

    @property
    def payload_id(self) -> str:
        """Return the payload's namespace and name, which are the value of the created-by mark."""
        return f"{self.configmap_namespace}/{self.configmap_name}"

    @property
    def fingerprint(self) -> str:
        """Return a hash of the settings that change what a payload asks for."""
        chosen = (self.on_existing, self.wait, self.management_state, self.waves, self.namespace)
        return hashlib.sha256(" ".join(map(str, chosen)).encode()).hexdigest()[:16]

    @property
    def default_options(self) -> Options:
        """Return the options of an object that has no annotations of its own."""
        return Options(
            self.on_existing, self.wait, management=self.management_state, validation=self.validate
        )


def is_boolean(text: str) -> bool:
    return text.lower() in ("true", "t", "1", "false", "f", "0")


def _boolean(text: str) -> bool:
    if not is_boolean(text):
        raise ValueError("takes true or false")
    return text.lower() in ("true", "t", "1")


def _duration(text: str, least: float = 0) -> float:
    with suppress(ValueError):
        seconds = parse_duration(text)
        if seconds >= least:
            return seconds
    raise ValueError(f"takes a {'positive ' if least else ''}duration with a unit, such as 90s or 1m30s")


def _worker_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 5 and 1 <= int(text) <= 1024):
        raise ValueError("takes a whole number from 1 to 1024")
    return int(text)


def _name(is_valid: Callable[[str], bool], text: str) -> str:
    if not is_valid(text):
        raise ValueError("takes a Kubernetes name: lower-case letters, digits and '-'")
    return text


def _on_existing(text: str) -> OnExisting:
    """Parse ZTP_ON_EXISTING, which may not be exact or delete.

    One variable must not be able to delete or empty a whole site, whoever made it.
    """
    allowed = [policy for policy in OnExisting if policy not in (OnExisting.DELETE, OnExisting.EXACT)]
    if text not in allowed:
        raise ValueError(f"takes one of: {', '.join(allowed)} (exact or delete is an annotation only)")
    return OnExisting(text)


def _validation(text: str) -> Validation:
    if text not in (Validation.DEFAULT, Validation.WARN):
        raise ValueError("takes one of: default, warn (for strict, set ZTP_STRICT=true)")
    return Validation(text)


def _binding_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][^/%\s]*", text):
        raise ValueError("takes the name of a ClusterRoleBinding")
    return text


def _owner(text: str) -> Owner:
    """Parse ZTP_OWNER. An apiVersion may hold a slash, so the kind is found by its capital letter."""
    parts = text.split("/")
    kind_at = next((i for i, part in enumerate(parts[:3]) if part[:1].isupper()), 0)
    api_version = "/".join(parts[:kind_at])
    place = parts[kind_at + 1 :]
    is_a_place = len(place) in (1, 2) and all(map(names.is_path_segment, place))
    if not (names.is_api_version(api_version) and is_a_place):
        raise ValueError("takes <apiVersion>/<Kind>/[<namespace>/]<name>")
    return Owner(api_version, parts[kind_at], place[0] if len(place) == 2 else "", place[-1])


class Variable(NamedTuple):
    """A variable describes one setting. Its `parse` raises ValueError with words that follow its name."""

    name: str
    parse: Callable[[str], Any]
    default: str | None
    help: str

    @property
    def field(self) -> str:
        return self.name.removeprefix("ZTP_").lower()

    @property
    def flag(self) -> str:
        return "--" + self.field.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return self.parse is _boolean


_object_name = partial(_name, names.is_dns_subdomain)
_namespace_name = partial(_name, names.is_dns_label)
_EXTENSION = "END_CONDITION_EXTENSION_TIME"
_STATUS = "ZTP_STATUS_CONFIGMAP"

# fmt: off
VARIABLES = (
    Variable("CONFIGMAP_NAME", _object_name, "ztp-post-provision", "the ConfigMap that holds the payload"),
    Variable("CONFIGMAP_NAMESPACE", _namespace_name, "ztp-profile", "the namespace of that ConfigMap"),
    Variable("ZTP_MANIFEST_DIR", str, None, "read this directory tree in place of the ConfigMap"),
    Variable("ZTP_NAMESPACE", _namespace_name, None, "the namespace for namespaced objects that name none"),
    Variable("ZTP_GATE", partial(choose, Gate), "install",
             "install: start and end with the OpenShift install; olm: start once OLM is up; none: at once"),
    Variable("ZTP_OVERRIDE", _boolean, "false", "skip the start condition"),
    Variable("ZTP_ABORT_INTERVAL", partial(_duration, least=1e-3), "30s",
             "how often to report progress and check whether the install is over"),
    Variable(_EXTENSION, _duration, "0s", "how long to keep working after the install is over"),
    Variable("ZTP_SUCCESS_DELAY", _duration, None, "how long to stay after success (default: the extension)"),
    Variable("ZTP_TIMEOUT", _duration, None,
             "bound on the whole run, 0 for none (default: none under the install gate, else 30m)"),
    Variable("ZTP_REJECT_TIMEOUT", _duration, None,
             "how long to retry an invalid manifest (default: to the end under the install gate, else 2m)"),
    Variable("ZTP_MAX_WORKERS", _worker_count, "16", "the most worker threads alive at once"),
    Variable("ZTP_WAIT_FOR_WEBHOOKS", _boolean, "true", "hold creates until OLM registers their webhook"),
    Variable("ZTP_APPROVE_INSTALL_PLANS", _boolean, "false", "approve first installs, never upgrades"),
    Variable("ZTP_ON_EXISTING", _on_existing, "keep", "keep, fail, merge or extend what differs"),
    Variable("ZTP_WAIT", partial(choose, Wait), "none", "what to wait for: none, ready or status"),
    Variable("ZTP_WAVES", _boolean, "false", "apply wave by wave"),
    Variable("ZTP_MANAGEMENT_STATE", partial(choose, Management), "Managed", "Managed, Unmanaged or Removed"),
    Variable("ZTP_MARK_CREATED", _boolean, "true", "annotate what is created, so that Removed can delete it"),
    Variable("ZTP_OWNER", _owner, None, "owner of what is created: <apiVersion>/<Kind>/[<namespace>/]<name>"),
    Variable("ZTP_DRY_RUN", _boolean, "false", "say what would happen and write nothing"),
    Variable("ZTP_VALIDATE", _validation, "default", "default, or warn to store what would lose data"),
    Variable("ZTP_STRICT", _boolean, "false", "fail at once on lost data, and on an empty file or payload"),
    Variable("ZTP_REVOKE_BINDING", _binding_name, None, "the ClusterRoleBinding to delete after success"),
    Variable(_STATUS, _object_name, "ztp-apply-status", "the ConfigMap for the result; empty turns it off"),
    Variable("ZTP_TERMINATION_LOG", str, "/dev/termination-log", "the file that gets the verdict"),
    Variable("ZTP_LOG_FORMAT", partial(choose, LogFormat), "text", "text or json"),
    Variable("ZTP_LOG_LEVEL", lambda text: choose(LogLevel, text.lower()), "info",
             "debug, info, warning or error"),
    Variable("KUBECONFIG", str, None, "kubeconfig file (default: the pod's account, else ~/.kube/config)"),
    Variable("ZTP_CONTEXT", str, None, "kubeconfig context (default: the current one)"),
)
# fmt: on


def read_settings(
    environ: Mapping[str, str], flags: Mapping[str, str | None], lenient: bool = True
) -> tuple[Settings, list[str]]:
    """Return the settings and the errors in them. A flag wins over its variable.

    An empty value means the default. A malformed value leaves its default in place too, so that the errors
    can still be logged.
    """
    values: dict[str, Any] = {}
    errors: list[str] = []
    warnings = _unknown_variables(environ)
    for variable in VARIABLES:
        flag = flags.get(variable.field)
        text = environ.get(variable.name) if flag is None else flag
        values[variable.field] = None if variable.default is None else variable.parse(variable.default)
        try:
            if text:
                values[variable.field] = variable.parse(text)
            elif text == "" and variable.name == _STATUS:
                values[variable.field] = None
        except ValueError as error:
            given = variable.name if flag is None else f"{variable.flag} ({variable.name})"
            if variable.name == _EXTENSION and lenient:  # aztp ignores a malformed value too.
                warnings.append(f"{given} {error}, not {text!r}; using 0s")
            else:
                errors.append(f"{given} {error}, not {text!r}")
    _fill_dependent_defaults(values)
    if values["status_configmap"] == values["configmap_name"]:
        errors.append(f"{_STATUS} takes a name other than CONFIGMAP_NAME, or it would overwrite the payload")
        values["status_configmap"] = None
    return Settings(**values, warnings=tuple(warnings)), errors


def _fill_dependent_defaults(values: dict[str, Any]) -> None:
    """Fill in the defaults that depend on other settings, and turn a timeout of 0 into none."""
    defaults = {"success_delay": values["end_condition_extension_time"]}
    if values["gate"] is not Gate.INSTALL:
        defaults |= {"timeout": 30 * 60.0, "reject_timeout": 2 * 60.0}
    values.update({field: default for field, default in defaults.items() if values[field] is None})
    values["timeout"] = values["timeout"] or None


def _unknown_variables(environ: Mapping[str, str]) -> list[str]:
    """Return a warning for each ZTP_ variable that is not a setting, as it may be misspelt."""
    known = [variable.name for variable in VARIABLES]
    unknown = sorted(name for name in environ if name.startswith("ZTP_") and name not in known)
    return [f"{name} is not a setting{names.suggestion(name, known, cutoff=0.8)}" for name in unknown]
