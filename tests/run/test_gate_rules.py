"""When the gate takes the install to be over, as a table."""

import pytest

from ztp_apply.run import gate


@pytest.mark.parametrize(
    ("status", "is_over"),
    [(None, False), ({}, False), ({"conditions": None}, False)]
    + [
        ({"conditions": [{"type": "Progressing", "status": s}]}, s != "True")
        for s in ("True", "False", "Unknown")
    ],
)
def test_the_install_is_over_when_progressing_is_present_and_not_true(status, is_over):
    assert gate.install_is_over({"status": status}) == is_over
