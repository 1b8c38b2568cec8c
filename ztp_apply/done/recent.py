"""An answer that rows share when one event wakes many of them."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ztp_apply.model.outcome import Outcome, Pace
from ztp_apply.state.context import Context

T = TypeVar("T")

_FRESH_FOR = 1


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    answer: Any = None
    basis: object = None
    expires_at: float = float("-inf")


def recent(context: Context, question: Hashable, basis: object, ask: Callable[[], T]) -> T:
    """Asks again after any watch event, a change of `basis`, trouble, the end of a wait, or a second."""
    slot = context.shared(("recent", question), _Slot)
    with slot.lock:
        now, basis = context.loop.now(), (basis, context.cluster.watches.published)
        if now >= slot.expires_at or basis != slot.basis:
            slot.answer, slot.basis = ask(), basis
            slot.expires_at = _expiry(slot.answer, now)
        answer: T = slot.answer
        return answer


def _expiry(answer: object, now: float) -> float:
    if not isinstance(answer, Outcome):
        return now + _FRESH_FOR
    return min(now + _FRESH_FOR, answer.retry_by) if answer.pace is Pace.WATCHED else now
