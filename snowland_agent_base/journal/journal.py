"""The journal as an application reaches it: a listener that records, and middleware that recalls."""

import math
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Self

from ..core import waiting
from ..core.errors import ConfigurationError, InputError, InputTypeError, LedgerError
from ..core.inputs import checked_id
from ..core.plain import JsonObject, plain
from ..core.redacting import Redactor, masked
from ..core.workers import spawn
from ..state.middleware import Middleware, ModelRequest, Proceed
from ..state.records import Event
from ..state.run import Run, log
from ..store.database import open_database
from ..wiring.config import Wiring
from ..wiring.parts import AgentParts
from . import replay
from .backlog import Backlog
from .entries import ACTORS, FORGET, KINDS, MAX_VALUE_CHARACTERS, entry_of, note
from .store import Store
from .summary import READ_ENTRIES, summarise

MAX_ENTRIES_READ = 10_000
RECALL_SECONDS = 3.0
WRITE_SECONDS = 3.0  # How long a turn that made a write waits for its entries.
CATCH_UP_SECONDS = 10.0

_KIND = re.compile(r"[\w.-]{1,64}")


class Journal:
    """Entries in `sqlite:///file`, a file's path or `postgresql://…`. Agents and processes may share one."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        if not isinstance(location, str | os.PathLike):
            raise ConfigurationError(
                f"A journal needs a database URL or a path, not {type(location).__name__}."
            )
        self._store = Store(open_database(location))
        self._backlog = Backlog(self._store, self._catch_up_now_and_then)
        self._wirings: list[Wiring] = []
        self._caught_up_at = -math.inf
        self._overdue: Future[None] | None = None

    @staticmethod
    def of(agent: AgentParts) -> "Journal | None":
        """The journal that is attached to an agent, if it has one."""
        journal = agent.wiring.user_data.get("journal")
        return journal if isinstance(journal, Journal) else None

    def attach(self, agent: AgentParts, *, recall: bool = True) -> Self:
        """Record the agent's runs. With `recall`, its model also reads a summary of the user's entries."""
        wiring = agent.wiring
        if wiring in self._wirings:
            raise ConfigurationError("This journal is already attached to this agent.")
        self._wirings.append(wiring)
        agent.on(self._listen)
        wiring.after_serving.append(self._wait_for_writes)
        wiring.flushers.append(self.flush)
        wiring.closers.append(self.close)
        wiring.join("journal", self)
        if recall:
            agent.use(_Recall(self._summary))
        return self

    def record(
        self,
        actor: str,
        kind: str,
        data: Mapping[str, object] | None = None,
        *,
        user_id: str | None = None,
        thread_id: str | None = None,
    ) -> None:
        """Add something that happened outside the agent. It does not wait for the database."""
        if actor not in ACTORS:
            raise InputError(f"`actor` must be one of {', '.join(ACTORS)}; got {actor!r:.100}.")
        if not isinstance(kind, str) or not _KIND.fullmatch(kind) or kind in KINDS:
            raise InputError(
                f"`kind` must be one word of at most 64 characters, other than {', '.join(sorted(KINDS))}."
            )
        if not isinstance(data, Mapping | None):
            raise InputTypeError(f"`data` must be a dict, not {type(data).__name__}.")
        address = checked_id(user_id, "user_id"), checked_id(thread_id, "thread_id")
        entry = note(actor, kind, masked(plain(data or {}), self._redactors()), *address)
        if len(entry.data) > MAX_VALUE_CHARACTERS:
            raise InputError(f"`data` is larger than {MAX_VALUE_CHARACTERS:,} characters of JSON.")
        self._backlog.put(entry)

    def entries(
        self,
        *,
        user_id: str | None = None,
        thread_id: str | None = None,
        kind: str | None = None,
        after: int | None = None,
        limit: int = 100,
    ) -> list[JsonObject]:
        """For operators: the latest entries, or those after an `id`; the oldest first. None is no filter."""
        if not isinstance(limit, int) or not 0 < limit <= MAX_ENTRIES_READ:
            raise InputError(f"`limit` must be 1 to {MAX_ENTRIES_READ:,}; page on with `after`.")
        if after is not None and not (isinstance(after, int) and 0 <= after < 2**63):
            raise InputError("`after` must be the `id` of an entry, or 0 to read from the start.")
        filters = {"user_id": user_id, "thread_id": thread_id, "kind": kind}
        conditions = {f"{name} = ?": checked_id(value, name) for name, value in filters.items()}
        self._catch_up()
        found = self._store.select({**conditions, "id > ?": after}, limit, newest_first=after is None)
        return found[::-1] if after is None else found

    def summary(self, user_id: str | None) -> str:
        """The block that is recalled into this user's prompts; "" if there is nothing, or no user."""
        return self._summary(checked_id(user_id, "user_id"), None)

    def forget(self, user_id: str) -> None:
        """Stop recalling the user's entries so far. They stay in the journal."""
        if user_id is None:
            raise InputError("This needs a `user_id`.")
        self._backlog.put(note("user", FORGET, {}, checked_id(user_id, "user_id")))

    def flush(self) -> None:
        """Wait until the entries so far are in the database, or raise `LedgerError`."""
        self._backlog.flush()

    def close(self) -> None:
        """Flush, and close the connections until they are needed again. Closing an agent does this too."""
        try:
            self.flush()
        finally:
            self._store.close()

    def export_user(self, user_id: str, thread_ids: Sequence[str]) -> list[JsonObject]:
        """The journal's part of `agent.export_user`. The names of staff are left out."""
        entries: list[JsonObject] = []
        while page := self.entries(user_id=user_id, after=entries[-1]["id"] if entries else 0, limit=1000):
            entries += page
        for entry in entries:
            entry["data"].pop("approver", None)
        return entries

    def erase_user(self, user_id: str, thread_ids: Sequence[str]) -> None:
        """The journal's part of `agent.erase_user`. The entries stay, under a pseudonym and without text."""
        self._catch_up()
        self._store.erase(user_id, thread_ids)

    def _listen(self, event: Event) -> None:
        if (entry := entry_of(event, self._redactors())) is not None:
            self._backlog.put(entry)

    def _redactors(self) -> list[Redactor]:
        return [redactor for wiring in self._wirings for redactor in wiring.redactors]

    async def _wait_for_writes(self, run: Run) -> None:
        """What a turn paid or was decided is in the journal before its caller hears of it."""
        matters = run.facts.may_have_written or any("approval" in step for step in run.steps)
        if not matters or (self._overdue is not None and not self._overdue.done()):
            return
        job = spawn(self._backlog.flush)  # If it fails, the entries stay queued and are tried again.
        if not await waiting.wait_for(job, WRITE_SECONDS):
            self._overdue = job

    def _catch_up(self) -> None:
        self.flush()
        for wiring in self._wirings:
            replay.catch_up(self._store, wiring)

    def _catch_up_now_and_then(self) -> None:
        if time.monotonic() - self._caught_up_at > CATCH_UP_SECONDS:
            self._caught_up_at = time.monotonic()
            try:
                self._catch_up()
            except LedgerError as error:
                log.warning("The journal cannot read the event log: %s", error)

    def _summary(self, user_id: str | None, but_thread: str | None) -> str:
        if user_id is None:
            return ""
        if self._backlog.holds(
            lambda entry: entry.user_id == user_id and (entry.run_id is None or entry.thread_id != but_thread)
        ):
            self.flush()
        # The model has this thread's runs as messages; without them, the prompt stays the same and cached.
        conditions = {"user_id = ?": user_id, "(run_id IS NULL OR thread_id <> ?)": but_thread}
        return summarise(self._store.select(conditions, READ_ENTRIES, newest_first=True))


@dataclass(slots=True)
class _Summaries:
    """A journal is read once in a run."""

    by_journal: dict["_Recall", str] = field(default_factory=dict)


class _Recall(Middleware):
    needs_event_loop = False
    may_add_personal_data = False

    def __init__(self, summary: Callable[[str | None, str], str]) -> None:
        self._summary = summary
        self._overdue: Future[str] | None = None

    async def model(self, run: Run, request: ModelRequest, proceed: Proceed) -> object:
        summaries = run.local(_Summaries).by_journal
        if self not in summaries:
            summaries[self] = "" if run.user_id is None else await self._read(run)
        run.facts.remembers_the_user = True
        if block := summaries[self]:
            run.facts.used_personal_data = True
            request = request.replace(system=f"{request.system}\n\n{block}")
        return await proceed(request)

    async def _read(self, run: Run) -> str:
        try:
            if self._overdue is not None and not self._overdue.done():  # More reads would only pile up.
                raise TimeoutError("The journal has not answered an earlier read yet.")
            job = spawn(self._summary, run.user_id, run.thread_id)
            if not await waiting.wait_for(job, RECALL_SECONDS, run.abort):
                self._overdue = job
                raise TimeoutError(f"The journal did not answer in {RECALL_SECONDS:g} s.")
            return job.result()
        except Exception as error:
            run.degrade("journal", error)
            return ""
