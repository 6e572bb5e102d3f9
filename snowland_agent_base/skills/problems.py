"""What can be wrong with a skill, and where."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..core.errors import SnowlandError


@dataclass(frozen=True)
class Diagnostic:
    """One finding. After an `error` the skill is not loaded; after a `warning` it is."""

    level: Literal["error", "warning"]
    message: str
    path: Path | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        """`file:line`, as editors read it."""
        return ":".join(str(part) for part in (self.path, self.line) if part)

    def __str__(self) -> str:
        return f"{self.place}: {self.level}: {self.message}".removeprefix(": ")


class SkillError(SnowlandError, ValueError):
    """A skill, or a file of one, cannot be used."""

    def __init__(self, message: str, path: Path | None = None, line: int | None = None) -> None:
        self.diagnostic = Diagnostic("error", message, path, line)
        super().__init__(f"{self.diagnostic.place}: {message}" if path else message)
