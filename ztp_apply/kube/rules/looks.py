"""The four answers to a look. Only three of them are knowledge."""

from dataclasses import dataclass
from enum import Enum, auto

from ztp_apply.kube.rules.replies import Reply, classify
from ztp_apply.model.objects import Json, entries_at
from ztp_apply.model.outcome import Outcome, Reason, waiting


class Answer(Enum):
    FOUND = auto()
    ABSENT = auto()  # the object, or its whole API: `reply.not_found` tells which
    DENIED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Look:
    answer: Answer
    reply: Reply

    @property
    def found(self) -> bool:
        return self.answer is Answer.FOUND

    @property
    def absent(self) -> bool:
        return self.answer is Answer.ABSENT

    @property
    def denied(self) -> bool:
        return self.answer is Answer.DENIED

    @property
    def unknown(self) -> bool:
        return self.answer is Answer.UNKNOWN

    @property
    def is_doubted(self) -> bool:
        """A 403 or a 404 that cannot be believed yet."""
        return self.unknown and self.reply.status in (403, 404)

    @property
    def body(self) -> Json:
        """What was found. An error's body must not pass for an object, so asking for one is a bug."""
        if not self.found:
            raise LookupError(self.answer)
        return self.reply.body

    @property
    def items(self) -> list[Json]:
        return entries_at(self.body, "items")

    def wait(self) -> Outcome:
        """What becomes of a manifest that cannot go on without a better answer."""
        if self.is_doubted:
            message = f"asking again, as a server that has just started refuses wrongly: {self.reply.message}"
            return waiting(Reason.QUEUED, message)
        return classify(self.reply)
