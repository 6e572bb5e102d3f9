"""The marks by which a write on one worker reaches the caches of the others: see `core.cache.Caches`."""

from ..core.errors import LedgerError
from ..state.run import log
from .database import Statement

SCHEMA = ["CREATE TABLE snowland_marks (slot INTEGER PRIMARY KEY, mark BIGINT NOT NULL)"]


class Marks:
    def __init__(self, run: Statement) -> None:
        self._run = run

    def read(self, slot: int) -> int:
        rows = self._run("SELECT mark FROM snowland_marks WHERE slot = ?", (slot,))
        return int(rows[0]["mark"]) if rows else 0

    def change(self, slot: int) -> None:
        """It follows a call, whose outcome must not be lost to an error here."""
        try:
            self._run(
                "INSERT INTO snowland_marks AS m VALUES (?, 1) "
                "ON CONFLICT (slot) DO UPDATE SET mark = m.mark + 1",
                (slot,),
                durable=False,
            )
        except LedgerError as error:
            log.warning("Other workers may keep a cached value until it expires: %s", error)
