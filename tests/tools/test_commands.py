"""Finding one's way among the commands."""

import subprocess

import pytest

from tests.lab.job import COMMAND

COMMANDS = ("check", "plan", "bundle", "fleet")


def run(*arguments):
    return subprocess.run(
        [*COMMAND, *arguments], env={"HOME": "/nonexistent"}, capture_output=True, text=True
    )


def test_help_lists_the_commands():
    result = run("--help")
    assert result.returncode == 0
    assert all(f"\n  {name} " in result.stdout for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example(name):
    result = run(name, "--help")
    assert result.returncode == 0
    assert f"\n  ztp-apply {name} " in result.stdout.partition("example")[2]


@pytest.mark.parametrize(
    ("typed", "words"), [("bundel", "did you mean bundle?"), ("xyz", "check, plan, bundle, fleet")]
)
def test_a_mistyped_command_gets_a_suggestion(typed, words):
    result = run(typed, "--image", "x")
    assert (result.returncode, words in result.stderr) == (1, True)
