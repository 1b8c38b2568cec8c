"""Waits for a state of the Job's status, for the tests of OLM."""

from tests.lab.waiting import eventually


def waits_with(job, reason, *causes, name=None):
    """Wait until an object, or the named one, has this reason, with a message that names `causes`."""

    def is_shown():
        rows = [row for row in job.status["objects"] if name in (None, row["name"])]
        messages = [row.get("message", "") for row in rows if row["reason"] == reason]
        return any(all(cause in message for cause in causes) for message in messages)

    job.reaches(reason, name)
    eventually(is_shown, lambda: f"{reason} with {causes} in the status of:\n{job.log}")
