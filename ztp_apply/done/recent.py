"""An answer that rows share when one event wakes many of them."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ztp_apply.model.outcome import Outcome, Pace
from ztp_apply.target.context import Context

T = TypeVar("T")

_FRESH_FOR = 1


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    answer: Any = None
    basis: object = None
    expires_at: float = float("-inf")


def recent(context: Context, question: Hashable, basis: object, ask: Callable[[], T]) -> T:
    """Asks again after any watch event, a change of `basis`, trouble, or a second."""
    slot = context.shared(("recent", question), _Slot)
    with slot.lock:
        now, basis = context.loop.now(), (basis, context.cluster.watches.published)
        if now >= slot.expires_at or basis != slot.basis:
            slot.answer, slot.basis = ask(), basis
            is_trouble = isinstance(slot.answer, Outcome) and slot.answer.pace is not Pace.WATCHED
            slot.expires_at = now if is_trouble else now + _FRESH_FOR
        answer: T = slot.answer
        return answer
