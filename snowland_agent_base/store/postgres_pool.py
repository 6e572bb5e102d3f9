"""A connection pool whose statements have a deadline.

A server, a proxy or a firewall can stop answering without closing the connection. No setting of Postgres or
TCP notices that, so a watcher cuts the socket of any connection that has been out of the pool for too long.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from psycopg import Connection, Error
from psycopg_pool import ConnectionPool

from ..core.workers import spawn
from ..state.run import active_run, log

STATEMENT_SECONDS = 10.0


class WatchedPool(ConnectionPool[Connection[Any]]):
    def __init__(self, *args: Any, **options: Any) -> None:
        self._deadlines: dict[Connection[Any], float] = {}
        self._is_watched = False
        self._watch_lock = threading.Lock()
        super().__init__(*args, **options)

    def getconn(self, timeout: float | None = None) -> Connection[Any]:
        connection = super().getconn(timeout)
        self.allow(connection, STATEMENT_SECONDS)
        return connection

    def putconn(self, conn: Connection[Any]) -> None:
        with self._watch_lock:
            self._deadlines.pop(conn, None)
        super().putconn(conn)

    def allow(self, connection: Connection[Any], seconds: float) -> None:
        """Set how much longer this connection may stay out of the pool."""
        with self._watch_lock:
            self._deadlines[connection] = time.monotonic() + seconds
            if not self._is_watched:
                self._is_watched = True
                spawn(self._watch)

    def _watch(self) -> None:
        active_run.set(None)
        while True:
            time.sleep(STATEMENT_SECONDS / 10)
            with self._watch_lock:
                if not self._deadlines:
                    self._is_watched = False
                    return
                overdue = [each for each, deadline in self._deadlines.items() if deadline < time.monotonic()]
                for connection in overdue:
                    del self._deadlines[connection]
                    _cut(connection)
            if overdue:
                log.warning(
                    "Postgres did not answer in %g s; its connections are renewed.", STATEMENT_SECONDS
                )
                self.drain()  # The idle ones have most likely gone the same way.


def _cut(connection: Connection[Any]) -> None:
    """The statement that waits on it then fails as if the server had gone."""
    with suppress(OSError, Error), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)
