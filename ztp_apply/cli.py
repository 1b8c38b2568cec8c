"""The command line runs the Job or a desk command. Whatever happens, the exit code is 0 or 1."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from ztp_apply import __version__
from ztp_apply.flags import Parser, complain
from ztp_apply.kube.library import import_parts_on_demand
from ztp_apply.loop import Clock, Loop, describe_bug
from ztp_apply.model.names import suggestion
from ztp_apply.model.outcome import Reason
from ztp_apply.payload.findings import RefusedError
from ztp_apply.report.log import write_termination_message
from ztp_apply.settings import VARIABLES

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
# Each command is the module ztp_apply.tools.NAME.command, which is imported only when it is asked for.
_TOOLS = {
    "check": "find mistakes in a payload, offline",
    "plan": "show what a site will get, wave by wave",
    "bundle": "turn a site's manifests or ACM Policies into its installer's files",
    "fleet": "show every site's result, from the hub alone",
}


def main(clock: Clock = time.monotonic) -> NoReturn:
    """Run the desk command that the first argument names, or else the Job, and end the process."""
    arguments = sys.argv[1:]
    try:
        if arguments and not arguments[0].startswith("-"):
            for number in _SIGNALS:
                signal.signal(number, signal.default_int_handler)
            code = run_tool(arguments[0], arguments[1:])
        else:
            code = _run_job(arguments, clock)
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
    atexit._run_exitfuncs()  # This flushes the log, and removes the key files unpacked from a kubeconfig.
    os._exit(code)


def run_tool(name: str, arguments: list[str]) -> int:
    """Run a desk command and return its exit code. An error is printed as a message, never a traceback."""
    if name not in _TOOLS:
        hint = suggestion(name, _TOOLS) or f"; there are {', '.join(_TOOLS)}; see ztp-apply --help"
        complain(f"ztp-apply: error: {name!r} is not a command{hint}")
        return 1
    if sys.stdout is None:
        complain(f"ztp-apply {name}: error: standard output is closed")
        return 1
    if isinstance(sys.stdout, io.TextIOWrapper):  # Whatever the terminal's encoding lacks is escaped.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code: int = import_module(f"ztp_apply.tools.{name}.command").main(arguments)
        sys.stdout.flush()  # Output that is cut short must not pass for a success.
    except BrokenPipeError:
        return 1
    except RefusedError as refusal:
        complain(*(f"ztp-apply {name}: error: {problem}" for problem in refusal.args))
        return 1
    except OSError as error:
        complain(f"ztp-apply {name}: error: {error.filename or 'standard output'}: {error.strerror}")
        return 1
    except Exception as bug:
        complain(f"ztp-apply {name}: error: {describe_bug(bug)}")
        return 1
    return code


def _run_job(arguments: list[str], clock: Clock) -> int:
    """Read the Job's settings, run it, and return its exit code."""
    loop = Loop(clock)
    for number in _SIGNALS:
        signal.signal(number, lambda got, _: loop.stop(Reason.INTERRUPTED, f"got {signal.Signals(got).name}"))
    commands = "".join(f"\n  {name:8}{purpose}" for name, purpose in _TOOLS.items())
    parser = Parser(
        prog="ztp-apply",
        usage="%(prog)s [options]\n       %(prog)s COMMAND [--help] ...",
        description="Applies a site's manifests while its OpenShift install is still running.\n"
        f"Exits 0 if every manifest succeeded, else 1.\n\ncommands:{commands}",
        epilog="Each option is also the environment variable named in its text; the option wins.\n\n"
        "example:\n  ztp-apply --dry-run --manifest-dir my-site/",
    )
    parser.add_argument("--version", action="version", version=f"ztp-apply {__version__}")
    parser.add_settings(*(variable.name for variable in VARIABLES))
    settings, _, problems = parser.read(arguments)
    if problems:
        lines = [f"Failed: {Reason.BAD_CONFIGURATION}", *problems]
        write_termination_message(settings.termination_log, lines)
        return 1

    _schedule_as_batch()
    # The Job is imported late, as that takes most of the start, and signals must be handled by then.
    gc.disable()  # While they are imported, the libraries make many objects and free none.
    import_parts_on_demand()
    from ztp_apply.main import run

    gc.freeze()  # Otherwise every full collection would walk those objects again.
    gc.enable()
    return run(settings, loop)


def _schedule_as_batch() -> None:
    """Tell Linux that a thread of the Job which wakes up need not interrupt one that is running.

    Each reply wakes a worker, which would push the API server off its core only to queue for the GIL.
    The Job's share of the CPU stays the same. Threads that start later inherit the policy.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may forbid it, and the Job is then only slower.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
