"""The bundled Job's variables. The desk's own environment has no say, or the bytes would depend on it."""

from ztp_apply.model.names import suggestion
from ztp_apply.model.refusal import RefusedError
from ztp_apply.settings import VARIABLES, Settings, read_settings

DEFAULTS = {"ZTP_GATE": "olm", "ZTP_TIMEOUT": "2h"}

_NOT_IN_A_BUNDLE = {
    "ZTP_MANIFEST_DIR": "the Job reads the payload that the bundle ships",
    "KUBECONFIG": "the Job uses its pod's account",
    "ZTP_CONTEXT": "the Job uses its pod's account",
}


def read_assignments(assignments: list[str]) -> dict[str, str]:
    """From each --set NAME=VALUE. The last one for a name wins."""
    known = [variable.name for variable in VARIABLES]
    chosen, problems = {}, []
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
    """As the Job will read them. What it would only warn of is refused too, while it is cheap to mend."""
    settings, errors = read_settings(variables, {})
    if problems := [*errors, *(warning.partition("; using")[0] for warning in settings.warnings)]:
        raise RefusedError(*(f"--set: {problem}" for problem in problems))
    return settings
