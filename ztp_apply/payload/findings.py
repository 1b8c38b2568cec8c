"""Something wrong or doubtful in a payload, and where it is."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Place(NamedTuple):
    source: str  # a file, or a key of the ConfigMap
    line: int = 0  # 0 where there is none

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Finding:
    place: Place
    level: Level
    message: str


class UnreadableError(Exception):
    """A document cannot be parsed. The message never quotes a value."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line
