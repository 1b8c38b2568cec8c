"""The command line. Whatever happens, the exit code is 0 or 1."""

import argparse
import atexit
import gc
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from ztp_apply import __version__
from ztp_apply.loop import Loop, describe_bug
from ztp_apply.model.outcome import Reason
from ztp_apply.report import log as log_setup
from ztp_apply.report.termination import write_termination_message
from ztp_apply.settings import VARIABLES, Settings, Variable, read_settings

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_CHECK_SETTINGS = ("CONFIGMAP_NAME", "ZTP_NAMESPACE")


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:  # argparse would exit 2
        raise _UsageError(f"{message}; see {self.prog} --help")

    def add_setting(self, variable: Variable) -> None:
        default = f" (default: {variable.default})" if variable.default else ""
        self.add_argument(
            variable.flag,
            *["-override"] * (variable.field == "override"),  # aztp's spelling
            nargs="?" if variable.is_switch else None,
            const="true" if variable.is_switch else None,
            metavar="BOOL" if variable.is_switch else "VALUE",
            help=f"{variable.name}: {variable.help}{default}",
        )


def main() -> NoReturn:
    arguments = sys.argv[1:]
    try:
        code = _check(arguments[1:]) if arguments[:1] == ["check"] else _apply(arguments)
    except SystemExit as help_was_shown:
        code = 1 if help_was_shown.code else 0
    except (KeyboardInterrupt, BrokenPipeError):
        code = 1
    except Exception as bug:
        log.error("%s", describe_bug(bug))
        code = 1
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    # Abandoned threads may be in the middle of a request, and must not hold up or crash the exit.
    atexit._run_exitfuncs()  # removes the key files that the library unpacks from a kubeconfig
    os._exit(code)


def _apply(arguments: list[str]) -> int:
    loop = Loop()
    for number in _SIGNALS:
        signal.signal(number, lambda got, _: loop.stop(Reason.INTERRUPTED, f"got {signal.Signals(got).name}"))
    parser = _Parser(
        prog="ztp-apply",
        usage="%(prog)s [options]\n       %(prog)s check [options] PATH...",
        description="Applies a site's manifests while its OpenShift install is still running. "
        "Exits 0 if every manifest succeeded, else 1.",
        epilog="Each option is also the environment variable named in its text; the option wins.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ztp-apply {__version__}")
    for variable in VARIABLES:
        parser.add_setting(variable)
    settings, _, problems = _read(parser, arguments)
    if problems:
        write_termination_message(
            settings.termination_log, [f"Failed: {Reason.BAD_CONFIGURATION}", *problems]
        )
        return 1

    # Imported late: it takes a third of a second, and signals must be handled by then.
    from ztp_apply.main import run

    gc.freeze()  # or every full collection walks the libraries' objects again
    return run(settings, loop)


def _check(arguments: list[str]) -> int:
    from ztp_apply.payload.loader import LoadRules
    from ztp_apply.tools.check.check import check
    from ztp_apply.tools.check.output import print_findings

    for number in _SIGNALS:
        signal.signal(number, signal.default_int_handler)
    parser = _Parser(
        prog="ztp-apply check",
        description="Finds mistakes in a payload, offline. Exits 1 if there is an error.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, a directory, or - for standard input"
    )
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="(default: text)")
    parser.add_argument("--strict", action="store_true", help="exit 1 for warnings too")
    for variable in VARIABLES:
        if variable.name in _CHECK_SETTINGS:
            parser.add_setting(variable)
    settings, flags, problems = _read(parser, arguments)
    if problems:
        return 1
    rules = LoadRules(settings.default_options, settings.namespace or "")
    findings, objects = check(flags.paths, rules, settings.configmap_name)
    print_findings(findings, objects, as_json=flags.output == "json")
    return int(any(flags.strict or finding.level == "error" for finding in findings))


def _read(parser: _Parser, arguments: list[str]) -> tuple[Settings, argparse.Namespace, list[str]]:
    """Sets up the log, and reports bad flags and variables in it."""
    flags, problems = argparse.Namespace(), []
    try:
        parser.parse_intermixed_args(arguments, flags)
    except _UsageError as error:
        problems.append(str(error))
    settings, errors = read_settings(os.environ, vars(flags))
    log_setup.configure(settings.log_format, settings.log_level)
    for problem in problems + errors:
        log.error("%s", problem)
    return settings, flags, problems + errors
