"""One run per thread: a lease that its holder renews, and that lapses when the holder dies or stalls."""

import os
import threading
import time

from ..core.errors import LedgerError, ThreadBusyError
from ..core.workers import spawn
from ..state.run import active_run, log
from ..state.store import Lease
from .database import Statement
from .directory import Listing
from .holders import has_died, new_token

SCHEMA = [
    "ALTER TABLE snowland_threads ADD COLUMN parked INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX snowland_threads_unfinished ON snowland_threads (expires_at) WHERE unfinished = 1",
    "CREATE INDEX snowland_threads_idle ON snowland_threads (expires_at, thread_id) "
    "WHERE unfinished = 0 AND parked = 0",
]

_FOR_EVER = 1e9
_RENEWED_AT_ONCE = 400


def lost(lease: Lease) -> ThreadBusyError:
    return ThreadBusyError(f"This run stalled, and another has taken over thread {lease.thread_id!r}.")


class Leases:
    def __init__(self, run: Statement, seconds: float | None) -> None:
        """`seconds` is None where no other process can compete, so nothing needs renewing."""
        self._run = run
        self.seconds = seconds or _FOR_EVER
        self.held: dict[str, Lease] = {}  # By token.
        self._lock = threading.Lock()
        self._renewer: int | None = None  # The process in which the renewing thread runs.

    def acquire(self, thread_id: str) -> Lease | None:
        """Take a thread that is free. Call `keep` once the lease is sure to be released."""
        token = new_token()
        if lease := self._take(thread_id, token, ""):
            return lease
        holders = self._run("SELECT token FROM snowland_threads WHERE thread_id = ?", (thread_id,))
        holder = holders[0]["token"] if holders else None
        return self._take(thread_id, token, holder) if holder and has_died(holder) else None

    def _take(self, thread_id: str, token: str, dead_holder: str) -> Lease | None:
        # The epoch follows the clock, so it keeps rising even if this row is deleted or lost.
        # Nobody could renew while the server was down, so after its restart holders get time to do so.
        rows = self._run(
            """INSERT INTO snowland_threads AS t (thread_id, token, epoch, unfinished, expires_at)
               VALUES (?, ?, CAST({now} * 1000000 AS BIGINT), 1, {now} + ?)
               ON CONFLICT (thread_id) DO UPDATE SET token = excluded.token, unfinished = 1,
                   parked = 0, expires_at = excluded.expires_at,
                   epoch = CASE WHEN excluded.epoch > t.epoch THEN excluded.epoch ELSE t.epoch + 1 END
               WHERE t.token IS NULL OR t.token IN (excluded.token, ?)
                   OR (t.expires_at < {now} AND {up_since} + ? < {now})
               RETURNING epoch""",
            (thread_id, token, self.seconds, dead_holder, self.seconds),
            durable=False,
        )
        return Lease(thread_id, token, rows[0]["epoch"]) if rows else None

    def keep(self, lease: Lease) -> None:
        with self._lock:
            start = self.seconds != _FOR_EVER and self._renewer != os.getpid()
            if start:
                self.held.clear()  # After a fork these are the parent's.
                self._renewer = os.getpid()
            self.held[lease.token] = lease
        if start:
            spawn(self._renew_while_held)

    def _renew_while_held(self) -> None:
        active_run.set(None)
        while True:
            time.sleep(self.seconds / 5)
            with self._lock:
                leases = list(self.held.values())
                if not leases:
                    self._renewer = None
                    return
            try:
                for start in range(0, len(leases), _RENEWED_AT_ONCE):
                    self._renew(leases[start : start + _RENEWED_AT_ONCE])
            except LedgerError as error:
                log.warning("Could not renew thread leases: %s", error)

    def _renew(self, leases: list[Lease]) -> None:
        marks = ", ".join("?" * len(leases))
        self._run(
            "UPDATE snowland_threads SET expires_at = {now} + ? "
            f"WHERE thread_id IN ({marks}) AND token IN ({marks})",
            (self.seconds, *(lease.thread_id for lease in leases), *(lease.token for lease in leases)),
            durable=False,
        )

    def check(self, lease: Lease) -> None:
        query = "SELECT 1 FROM snowland_threads WHERE thread_id = ? AND token = ?"
        if self.seconds != _FOR_EVER and not self._run(query, lease[:2]):
            raise lost(lease)

    def release(
        self, lease: Lease, *, unfinished: bool = False, forget: bool = False, listing: Listing | None = None
    ) -> None:
        """Free the thread. If that fails, the lease lapses by itself."""
        mine = "WHERE thread_id = ? AND token = ?"
        try:
            if forget:
                self._run(f"DELETE FROM snowland_threads {mine}", lease[:2], durable=False)
            else:
                change = "UPDATE snowland_threads SET token = NULL, expires_at = {now}, unfinished = ?"
                if listing is not None:
                    change += ", user_id = ?, title = ?, status = ?, updated_at = ?"
                self._run(f"{change} {mine}", (int(unfinished), *(listing or ()), *lease[:2]), durable=False)
        except LedgerError as error:
            log.warning("Could not release thread %r: %s", lease.thread_id, error)
        finally:
            with self._lock:
                self.held.pop(lease.token, None)

    def abandoned(self) -> list[str]:
        """Threads whose last run died or raised."""
        rows = self._run(
            "SELECT thread_id, token, expires_at <= {now} AS lapsed FROM snowland_threads "
            "WHERE unfinished = 1 ORDER BY expires_at"
        )
        return [row["thread_id"] for row in rows if row["lapsed"] or has_died(row["token"] or "")]
