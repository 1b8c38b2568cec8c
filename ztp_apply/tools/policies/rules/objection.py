"""How a rule says that a part of a Policy is not carried over."""

from ztp_apply.model.objects import FieldPath
from ztp_apply.payload.findings import Code


class NotCarriedError(Exception):
    """The message names the cause and a way out, and never quotes a value, which may be secret."""

    def __init__(self, code: Code, path: FieldPath, message: str) -> None:
        super().__init__(message)
        self.code, self.path = code, path
