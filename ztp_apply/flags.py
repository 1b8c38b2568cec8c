"""What every command's flags share: usage errors that exit 1, and the settings' flag twins."""

import argparse
import logging
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

from ztp_apply.model import redact
from ztp_apply.report import log as log_setup
from ztp_apply.settings import VARIABLES, Settings, read_settings

log = logging.getLogger(__name__)


class _UsageError(Exception):
    pass


def complain(*lines: str) -> None:
    """What a desk command has to say beside its output. Having no standard error changes no result."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.writelines(f"{redact.printable(line)}\n" for line in lines)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        options.setdefault("allow_abbrev", False)
        super().__init__(**options)

    def error(self, message: str) -> NoReturn:  # argparse would exit 2
        raise _UsageError(f"{message}; see {self.prog} --help")

    def add_settings(self, *names: str) -> None:
        for variable in (variable for variable in VARIABLES if variable.name in names):
            default = f" (default: {variable.default})" if variable.default else ""
            self.add_argument(
                variable.flag,
                *(["-override"] if variable.field == "override" else []),  # aztp's spelling
                nargs="?" if variable.is_switch else None,
                const="true" if variable.is_switch else None,
                metavar="BOOL" if variable.is_switch else "VALUE",
                help=f"{variable.name}: {variable.help}{default}",
            )

    def parse(self, arguments: list[str]) -> argparse.Namespace | None:
        """For a command that the environment's settings do not concern. None after reporting a bad flag."""
        try:
            return self.parse_intermixed_args(arguments)
        except _UsageError as error:
            complain(f"{self.prog}: error: {error}")
            return None

    def read(self, arguments: list[str]) -> tuple[Settings, argparse.Namespace, list[str]]:
        """Sets up the log, and reports bad flags and variables in it."""
        flags, problems = argparse.Namespace(), []
        try:
            self.parse_intermixed_args(arguments, flags)
        except _UsageError as error:
            problems.append(str(error))
        # A command's own switch, such as check's --strict, may be named like a setting.
        given = {field: text for field, text in vars(flags).items() if isinstance(text, str)}
        settings, errors = read_settings(os.environ, given)
        log_setup.configure(settings.log_format, settings.log_level)
        for problem in problems + errors:
            log.error("%s", problem)
        return settings, flags, problems + errors
