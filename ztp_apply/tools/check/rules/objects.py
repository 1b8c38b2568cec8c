"""The checks of one object, which the Job shares."""

from ztp_apply.payload.faults import PARTIAL_ADVICE, bad_data, bound_to_fail, may_be_partial

__all__ = ["PARTIAL_ADVICE", "bad_data", "bound_to_fail", "may_be_partial"]
