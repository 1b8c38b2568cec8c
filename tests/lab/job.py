"""Runs the installed ztp-apply command against the lab, with nothing of the user's environment."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.lab import objects as o
from tests.lab.soak.creates import stored_writes
from tests.lab.waiting import PATIENCE, eventually

COMMAND = (str(Path(sys.executable).with_name("ztp-apply")),)
# The same command, on a clock that is ahead by the size of the file LAB_CLOCK, a byte for each second.
# So a jump has happened, for all of its threads, when `advance` returns.
_ON_LAB_CLOCK = """
import os, time
from ztp_apply.cli import main
main(lambda: {} + os.path.getsize(os.environ["LAB_CLOCK"]))
"""
DRIVEN = (sys.executable, "-c", _ON_LAB_CLOCK.format("time.monotonic()"))
STILL = (sys.executable, "-c", _ON_LAB_CLOCK.format("1000.0"))  # it moves by jumps alone
_RUN_STARTED = "ztp-apply/run-started"
MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"

_PATCHED = """
from pkgutil import resolve_name
from ztp_apply.cli import main
for target, value in {!r}.items():
    owner, _, name = f"ztp_apply.{{target}}".rpartition(".")
    getattr(resolve_name(owner), name)
    setattr(resolve_name(owner), name, eval(value))
main()
"""


def patched(replacements):
    """The command with internal names set to these expressions. It crashes on a name that does not exist."""
    return sys.executable, "-c", _PATCHED.format(replacements)


def in_pod(account_folder):
    """A command prefix: private user and mount namespaces, with the folder where a pod has its account."""
    script = f'mount -t tmpfs none /var/run && mkdir -p {MOUNT} && mount --bind "$0" {MOUNT} && exec "$@"'
    return ("unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, str(account_folder))


class Job:
    def __init__(self, plane, account, env, arguments=(), command=COMMAND, echo=False):
        self._plane, self._echo, self.account = plane, echo, account
        self._termination_log = plane.folder / o.unique("termination")
        self._audit_start, self._started_at = plane.audit_position(), time.time()
        base = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent", "ZTP_TERMINATION_LOG": self._termination_log}
        if command in (DRIVEN, STILL):
            self._clock = plane.folder / o.unique("clock")
            self._clock.touch()
            base |= {"LAB_CLOCK": self._clock, "ZTP_TIMEOUT": "0"}  # or hurrying would race the timeout
        self.env = {key: str(value) for key, value in (base | env).items() if value is not None}
        self.lines = []
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = plane.spawn([*command, *arguments], env=self.env, cwd=plane.folder, **pipes)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                if self._echo:
                    print(f"    {line.decode()}", end="", flush=True)
                self.lines.append(line.decode().removesuffix("\n"))

    @property
    def log(self):
        return "\n".join(self.lines)

    @property
    def is_running(self):
        return self.process.poll() is None

    @property
    def has_decided(self):
        """It writes its termination message before its last write of the status."""
        return self._termination_log.exists()

    def said(self, *parts):
        return [line for line in self.lines.copy() if all(part in line for part in parts)]

    def reaches(self, code, name=None, times=1):
        """Waits until its status has this reason or state: on the named object, that many, or the run."""

        def seen():
            is_running, found = self.is_running, self._status_configmap()
            is_own = found and float(found["metadata"]["annotations"][_RUN_STARTED]) > self._started_at
            rows = json.loads(found["data"]["status.json"])["objects"] if is_own else []
            count = sum(code in (row["reason"], row["state"]) and name in (None, row["name"]) for row in rows)
            count = count or int(bool(is_own) and name is None and found["data"]["reason"] == code)
            assert count >= times or is_running, f"it ended without reaching {code}:\n{self.log}"
            return count >= times

        eventually(seen, lambda: f"{code} in the status of:\n{self.log}")
        return self

    def logs(self, code, name=None, naming="", times=1):
        """Waits as `reaches` does, but by the log: for a state that passes, or when there is no status.

        `naming` is a name or a value of the test's own, which tells two waits with one reason apart.
        """
        self.says(code, f"{name}: " if name else "", naming, times=times)
        return self

    def awaits(self, name):
        """Waits until it has read the start condition, and found the object of this name in the way."""
        self.says("start condition", name)
        return self

    def ticks(self, count=0):
        """Waits until its abort ticker has ticked this many times in all. Returns how often it has."""
        eventually(lambda: len(self.said("progress:")) >= count, lambda: f"{count} ticks in:\n{self.log}")
        return len(self.said("progress:"))

    def says(self, *parts, times=1):
        """Waits for a line with all of these in it. It is only for a test of what the Job says."""

        def seen():
            has_ended = not self._reader.is_alive()
            found = self.said(*parts)
            assert len(found) >= times or not has_ended, f"it ended without saying {parts}:\n{self.log}"
            return found[times - 1 : times]

        return eventually(seen, lambda: f"{parts} in:\n{self.log}")[0]

    def wait(self, patience=PATIENCE):
        self._reader.join(patience)
        assert not self._reader.is_alive(), f"it did not end:\n{self.log}"
        code = self.process.wait()
        self.kill()
        assert "Traceback" not in self.log, self.log
        assert "InternalError" not in self.log, self.log
        return code

    def exits(self, code):
        assert self.wait() == code, self.log
        return self

    def advance(self, seconds):
        """Moves the clock of a Job that was started with `command=DRIVEN` or `STILL`."""
        os.truncate(self._clock, self._clock.stat().st_size + seconds)

    def hurry_until(self, condition=None, step=1):
        """Moves its clock on, step by step, until the condition holds or else until it has decided.

        Any further would cut its last write of the status short.
        """

        def holds():
            result = condition() if condition else self.has_decided
            if not result:
                self.advance(step)
            return result

        eventually(holds, lambda: f"the hurried Job:\n{self.log}")
        return self

    def kill(self):
        self._plane.end(self.process)

    @property
    def termination_message(self):
        return self._termination_log.read_text()

    @property
    def result(self):
        """The data of the status ConfigMap."""
        found = self._status_configmap()
        return found and found["data"]

    def _status_configmap(self):
        name = self.env.get("ZTP_STATUS_CONFIGMAP", "ztp-apply-status")
        return self._plane.api.get(o.configmap(name, self.env.get("CONFIGMAP_NAMESPACE") or "ztp-profile"))

    @property
    def status(self):
        return json.loads((self.result or {}).get("status.json", "{}"))

    @property
    def rows(self):
        return {row["name"] or row["source"]: row for row in self.status.get("objects", [])}

    @property
    def states(self):
        return {name: row["state"] for name, row in self.rows.items()}

    @property
    def reasons(self):
        return {name: row["reason"] for name, row in self.rows.items()}

    @property
    def warnings(self):
        """The reasons of the warnings in the status, by object; under None, those of the run."""
        found = {name: row["warnings"] for name, row in self.rows.items()} | {None: self.status["warnings"]}
        return {name: [w["reason"] for w in warnings] for name, warnings in found.items() if warnings}

    def requests(self, verb=None, resource=None):
        """What it has asked of the server. A list counts once, as its pages depend on other tests."""
        events = self._plane.requests_by(self.account, self._audit_start)
        return [
            event
            for event in events
            if "continue=" not in event["requestURI"]
            and verb in (None, event["verb"])
            and resource in (None, event.get("objectRef", {}).get("resource"))
        ]

    def stored_writes(self):
        """The creates, updates and deletes that the server has carried out, for it and for later tries."""
        return sorted(stored_writes(self.requests()).elements())

    def writes(self):
        """What it asked the server to change, other than its status ConfigMap."""
        return [
            (event["verb"], event["objectRef"]["resource"], event["objectRef"].get("name"))
            for event in self.requests()
            if event["verb"] not in ("get", "list", "watch")
            and "dryRun" not in event["requestURI"]
            and event["objectRef"].get("name") != "ztp-apply-status"
        ]
