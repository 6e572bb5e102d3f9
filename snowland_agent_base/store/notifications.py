"""Postgres's LISTEN. It only shortens a wait, so any failure of it turns into plain waiting."""

import time
from typing import TYPE_CHECKING

from ..core.errors import require
from .database import Postgres

if TYPE_CHECKING:
    from psycopg import Connection

_RETRY_SECONDS = 30.0
#: Under load, notifications come without pause. This keeps readers from querying for each one.
_GATHER_SECONDS = 0.005


class Notifications:
    def __init__(self, database: Postgres, channel: str) -> None:
        self._psycopg = require("psycopg", "postgres")
        self._database = database
        self._channel = channel
        self._connection: Connection | None = None
        self._retry_at = 0.0

    def wait(self, seconds: float) -> None:
        """Return at the next notification, or after `seconds`."""
        if time.monotonic() < self._retry_at:
            time.sleep(seconds)
            return
        try:
            connection = self._connection or self._listen()
            if list(connection.notifies(timeout=seconds, stop_after=1)):
                time.sleep(_GATHER_SECONDS)
        except self._psycopg.Error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self.close()

    def _listen(self) -> "Connection":
        pool = self._database.pool
        connection: Connection = self._psycopg.connect(pool.conninfo, **pool.kwargs)
        self._connection = connection
        connection.execute(f"LISTEN {self._channel}")
        return connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
