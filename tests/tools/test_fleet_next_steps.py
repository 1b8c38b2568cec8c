"""Every reason has a next step. A new one needs a row in ztp_apply/tools/fleet/rules/next_steps.py."""

from pathlib import Path

from tests.tools.site_reports import SUCCEEDED, report
from ztp_apply.model.outcome import Reason
from ztp_apply.tools.fleet.rules.diagnosis import FleetReason
from ztp_apply.tools.fleet.rules.next_steps import NEXT_STEPS, next_step
from ztp_apply.tools.fleet.rules.sites import Standing


def test_every_reason_has_a_next_step():
    assert [reason for reason in (*Reason, *FleetReason) if not NEXT_STEPS.get(reason)] == []


def test_fleets_own_reasons_and_standings_are_in_the_manual():
    page = (Path(__file__).parents[2] / "docs/fleet.md").read_text()
    assert [code for code in (*FleetReason, *Standing) if f"`{code}`" not in page] == []


def test_a_success_gets_the_step_of_each_warning():
    step = next_step(report(**SUCCEEDED, warnings="FieldsDiffer,PoolPaused"))
    assert step == f"{NEXT_STEPS[Reason.FIELDS_DIFFER]} {NEXT_STEPS[Reason.POOL_PAUSED]}"


def test_a_reason_of_a_later_release_points_to_the_summary():
    assert "`summary`" in next_step(report(result="Failed", reason="NotInventedYet"))
