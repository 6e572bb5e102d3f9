"""An agent's methods for one user's data: listing their threads, exporting and erasing."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack

from ..core import waiting
from ..core.errors import InputError, SnowlandError
from ..core.inputs import Id, required_id
from ..core.plain import JsonObject, plain
from ..state.run import log, owner_of
from ..state.store import Opening
from ..store import erasing
from ..store.directory import ThreadCursor, ThreadRecord
from ..writes.delegation import SubAgent
from .config import Wiring
from .user_data import GuestData, UserData

MAX_PAGE = 1000
EXPORT_FORMAT = 1


class Users:
    """The part of an agent that knows what it keeps of each user."""

    wiring: Wiring

    def threads(
        self, user_id: Id, limit: int = 100, *, after: ThreadCursor | None = None
    ) -> list[ThreadRecord]:
        """A user's conversations, the latest first. For the next page, give the last record as `after`."""
        if type(limit) is not int or not 0 < limit <= MAX_PAGE:
            raise InputError(f"`limit` must be 1 to {MAX_PAGE:,}; page on with `after`.")
        return self.wiring.store.threads(required_id(user_id, "user_id"), limit, _checked_cursor(after))

    def thread_ids(self) -> Iterator[str]:
        """The id of every conversation, guests' included, read a page at a time."""
        return self.wiring.store.thread_ids()

    def export_user(self, user_id: Id) -> JsonObject:
        """All that the agent keeps of a user, as JSON: `threads`, `approvals`, `writes`, and a key for each
        part that keeps more, such as `memory` and `journal`."""
        user = required_id(user_id, "user_id")
        store = self.wiring.store
        records = self._all_threads(user)
        threads = [
            {**record, "messages": thread.transcript(), "variables": thread.variables}
            for record in records
            if (thread := store.read(record["thread_id"])) is not None
        ]
        thread_ids = [record["thread_id"] for record in records]
        export = {"format": EXPORT_FORMAT, "user_id": user, "exported_at": time.time(), "threads": threads}
        export |= erasing.export_rows(store.ledger, user)
        export |= {name: part.export_user(user, thread_ids) for name, part in self._parts().items()}
        copy: JsonObject = plain(export)
        return copy

    def erase_user(self, user_id: Id) -> list[str]:
        """Erase all that a user said and was told, and return the ids of their threads.

        It waits for their running turns, and withdraws their requests. The audit keeps that each write was
        made and who approved it, without its arguments, and a repeat of it is still recognised. If this
        raises, call it again: it goes on where it stopped.
        """
        return waiting.finish(self._erase(required_id(user_id, "user_id")))

    async def _erase(self, user_id: str) -> list[str]:
        store = self.wiring.store
        patience = self.wiring.agent.thread_wait_seconds
        # In one order, so that two erasures of a user cannot each wait for the other.
        thread_ids = sorted(record["thread_id"] for record in self._all_threads(user_id))
        async with AsyncExitStack() as held:
            sessions = [
                await held.enter_async_context(await store.lease(Opening(thread_id, user_id, patience)))
                for thread_id in thread_ids
            ]
            for part in self._parts().values():
                part.erase_user(user_id, thread_ids)
            erasing.erase_rows(store.ledger, user_id, thread_ids)
            # The threads go last, since a second attempt finds the rest by them.
            for session in sessions:
                store.erase(session)
        self.wiring.caches.invalidate(user_id)
        self.wiring.caches.clear(None)
        store.scrub()
        return thread_ids

    def _forget_guest(self, thread_id: str) -> None:
        """A guest's memories and panels go with their thread, or the next user of its id would get them."""
        for name, part in self._parts().items():
            try:
                if isinstance(part, GuestData):
                    part.forget_guest(owner_of(None, thread_id) or "")
            except SnowlandError as error:
                log.warning("The %s may still have something of thread %r: %s", name, thread_id, error)

    def _all_threads(self, user_id: str) -> list[ThreadRecord]:
        records: list[ThreadRecord] = []
        while page := self.wiring.store.threads(user_id, MAX_PAGE, records[-1] if records else None):
            records += page
        return records

    def _parts(self) -> dict[str, UserData]:
        parts: dict[str, UserData] = {}
        _gather_parts(self.wiring, "", parts, set())
        return parts


def _gather_parts(wiring: Wiring, prefix: str, parts: dict[str, UserData], seen: set[Wiring]) -> None:
    """Sub-agents and a flow's agents may have a memory or a journal of their own."""
    seen.add(wiring)
    memory = {"memory": wiring.recall} if wiring.recall else {}
    rules = {rule.name: rule for rule in wiring.rules if isinstance(rule, UserData)}
    own: dict[str, UserData] = {**memory, **wiring.user_data, **rules}
    parts |= {prefix + name: part for name, part in own.items() if part not in parts.values()}
    for name, tool in wiring.tools.everything().items():
        if isinstance(tool, SubAgent) and isinstance(tool.config, Wiring) and tool.config not in seen:
            _gather_parts(tool.config, f"{prefix}{name}/", parts, seen)


def _checked_cursor(after: object) -> ThreadCursor | None:
    if after is None:
        return None
    if not isinstance(after, Mapping) or not isinstance(after.get("updated_at"), int | float):
        raise InputError("`after` must be the last record of the previous page of threads.")
    return {"thread_id": required_id(after.get("thread_id"), "thread_id"), "updated_at": after["updated_at"]}
