"""Waiting for a condition, never for a fixed time."""

import os
import time

PATIENCE = float(os.environ.get("LAB_PATIENCE", 90))  # only ever reached by a test that is about to fail


def eventually(condition, what="the condition", patience=PATIENCE):
    deadline, pause = time.monotonic() + patience, 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause := min(pause * 1.5, 0.1))
    return result
