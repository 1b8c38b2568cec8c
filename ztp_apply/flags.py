"""What all commands' flags share: usage errors that exit 1, and a flag for each environment variable."""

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
    """Write a desk command's errors to standard error. If that is closed, the result stays the same."""
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.writelines(f"{redact.printable(line)}\n" for line in lines)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        options.setdefault("allow_abbrev", False)
        super().__init__(**options)

    def error(self, message: str) -> NoReturn:
        """Raise the error, because argparse would exit with 2, and the only exit codes are 0 and 1."""
        raise _UsageError(f"{message}; see {self.prog} --help")

    def add_settings(self, *names: str) -> None:
        """Add the flag that stands for each of these environment variables."""
        for variable in VARIABLES:
            if variable.name not in names:
                continue
            default = f" (default: {variable.default})" if variable.default else ""
            self.add_argument(
                variable.flag,
                *(["-override"] if variable.field == "override" else []),  # This is aztp's spelling.
                nargs="?" if variable.is_switch else None,
                const="true" if variable.is_switch else None,
                metavar="BOOL" if variable.is_switch else "VALUE",
                help=f"{variable.name}: {variable.help}{default}",
            )

    def parse(self, arguments: list[str]) -> argparse.Namespace | None:
        """Parse the flags of a command that reads no settings. Report a bad one, and return None."""
        try:
            return self.parse_intermixed_args(arguments)
        except _UsageError as error:
            complain(f"{self.prog}: error: {error}")
            return None

    def read(self, arguments: list[str]) -> tuple[Settings, argparse.Namespace, list[str]]:
        """Return the settings, the flags and any problems with them. Set up the log, and log the problems."""
        flags = argparse.Namespace()
        problems = []
        try:
            self.parse_intermixed_args(arguments, flags)
        except _UsageError as error:
            problems.append(str(error))
        # A command's own switch, such as check's --strict, may be named like a setting.
        given = {field: text for field, text in vars(flags).items() if isinstance(text, str)}
        settings, errors = read_settings(os.environ, given)
        log_setup.configure(settings.log_format, settings.log_level)
        problems += errors
        for problem in problems:
            log.error("%s", problem)
        return settings, flags, problems
