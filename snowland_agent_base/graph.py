"""GraphAgent: the same five steps as LangGraph nodes, with conversations that outlast the process."""

import math
import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .agent import BaseAgent, Result, Work
from .core import waiting
from .core.errors import (
    ApprovalError,
    ConfigurationError,
    FormatVersionError,
    InputError,
    ThreadAccessError,
    ThreadBusyError,
)
from .core.run import Run, log
from .core.state import Turn, is_ready, new_turn
from .ledger.approvals import not_open
from .runtime import approvals, checkpoints, recovery, turns
from .runtime.durable import DurableThreads
from .runtime.inputs import checked_id
from .runtime.storage import Storage
from .runtime.stream import Stream

if TYPE_CHECKING:
    from langgraph.types import StateSnapshot

    from .ledger import Ledger

_STREAM_MODES = ("updates", "values", "messages", "custom", "tasks", "debug")


class GraphAgent(BaseAgent):
    """An agent that can pause for approval, be killed, and go on in another process.

    `checkpointer` is any LangGraph saver, `sqlite:///file.db` or `postgresql://…`; by default memory.
    The ledger lives in the same database, unless `ledger` names another. `approval_ttl` is in seconds.
    The other arguments are those of `BaseAgent`.
    """

    _threads: DurableThreads

    def __init__(
        self,
        llm: Any,
        embedding: Any = None,
        *,
        checkpointer: Any = None,
        ledger: "Ledger | str | None" = None,
        approval_ttl: float | None = None,
        **options: Any,
    ) -> None:
        if approval_ttl is not None and not (_is_seconds(approval_ttl) and approval_ttl > 0):
            raise ConfigurationError(
                f"`approval_ttl` must be seconds above 0, or None; got {approval_ttl!r}."
            )
        super().__init__(llm, embedding, **options)
        self.approval_ttl = approval_ttl
        self._threads = DurableThreads(self, Storage(checkpointer, ledger))

    @property
    def checkpointer(self) -> Any:
        return self._threads.storage.saver

    def invoke(self, text: str | None, thread_id: str | None = None, **options: Any) -> Result:
        """As `run`. With None for `text`, continue the thread's run that died."""
        return waiting.finish(self.ainvoke(text, thread_id, **options))

    async def ainvoke(self, text: str | None, thread_id: str | None = None, **options: Any) -> Result:
        if text is None:
            return await self._continuation(thread_id, **options)(None)
        return await self._work(text, thread_id, **options)(None)

    def stream(
        self, text: str | None, thread_id: str | None = None, stream_mode: Any = "updates", **options: Any
    ) -> Iterator[Any]:
        """LangGraph's own chunks: `updates`, `values`, `messages`, or `custom` for our events."""
        modes = stream_mode if isinstance(stream_mode, list | tuple) else [stream_mode]
        if not modes or any(mode not in _STREAM_MODES for mode in modes):
            raise InputError(f"`stream_mode` must be among {', '.join(_STREAM_MODES)}; got {stream_mode!r}.")
        work = (
            self._continuation(thread_id, **options)
            if text is None
            else self._work(text, thread_id, **options)
        )
        stream = Stream(work, is_async=False)
        stream._chunk_mode = stream_mode
        return iter(stream._chunks)

    def resume(
        self, decision: Any, thread_id: str, *, approval_id: str | None = None, approver: str | None = None
    ) -> Stream:
        """Decide an approval and go on with its turn, as its customer. Returns the finished stream.

        `decision` is True, False, or `{"approved": bool, "tool_input": {...}, "reason": "..."}`.
        """
        stream = Stream(self._resumption(decision, thread_id, approval_id, approver), is_async=False)
        waiting.finish(stream._run_here())
        return stream

    async def aresume(
        self, decision: Any, thread_id: str, *, approval_id: str | None = None, approver: str | None = None
    ) -> Stream:
        stream = Stream(self._resumption(decision, thread_id, approval_id, approver), is_async=True)
        await stream._run_here()
        return stream

    def pending_approvals(self, thread_id: str | None = None) -> list[dict[str, Any]]:
        """Requests that wait for a decision, the oldest first. Times are epoch seconds."""
        return self._threads.ledger._approvals.pending(checked_id(thread_id, "thread_id"))

    def past_approvals(self, thread_id: str | None = None, limit: int = 100) -> list[dict[str, Any]]:
        """Requests that were approved, rejected or left to expire, the latest first."""
        return self._threads.ledger._approvals.decided(checked_id(thread_id, "thread_id"), max(limit, 0))

    def recover(self) -> list[Result]:
        """Continue every run that died, on any worker. One that fails again is logged and left.

        Each result goes to one caller, however many workers recover at once.
        """
        results = []
        for thread_id in self._threads.ledger._leases.abandoned():
            try:
                results += waiting.finish(self._recover(thread_id))
            except Exception as error:
                log.warning("Could not continue thread %r: %s", thread_id, error)
        return results

    def get_state(self, thread_id: str) -> "StateSnapshot":
        """The stored thread. Its `values` hold `messages`, `user_id`, `variables` and `approvals`."""
        from .nodes import state_snapshot

        stored = checkpoints.load(self._threads.storage, _required(thread_id), None)
        return state_snapshot(stored, self.pending_approvals(thread_id))

    def delete_thread(self, thread_id: str) -> None:
        """Erase a conversation with its approvals and effects. Unknown outcomes stay until settled."""
        waiting.finish(self._delete(_required(thread_id), None))

    def prune(self, older_than: float) -> list[str]:
        """Delete threads that have been idle for `older_than` seconds, and return their ids.

        A thread that is running, waits for an approval or has an unknown outcome is never touched.
        """
        if not _is_seconds(older_than):
            raise InputError(f"`older_than` must be a number of seconds, at least 0; got {older_than!r}.")
        self._threads.ledger._forget_orphans(older_than)
        cutoff, idle = time.time() - older_than, self._threads.ledger._idle_threads(older_than)
        return [thread_id for thread_id in idle if waiting.finish(self._delete(thread_id, cutoff))]

    def build(self) -> Any:
        """A compiled graph of `{"input": text}`, with `thread_id` and `user_id` in `configurable`."""
        return self._public_graph

    @cached_property
    def _public_graph(self) -> Any:
        from .nodes import public_graph

        return public_graph(self)

    async def _walk(self, run: Run) -> None:
        if run.parent is not None:  # A sub-agent's steps are part of its caller's node.
            return await super()._walk(run)
        from .nodes import walk

        return await walk(run)

    async def _delete(self, thread_id: str, unless_saved_after: float | None) -> bool:
        session = self._threads.session(thread_id, None)
        session.unread = unless_saved_after is None
        try:
            await session.open(as_owner=True, wait=session.unread)
        except (ThreadBusyError, FormatVersionError):
            if session.unread:
                raise
            return False
        async with session:
            if session.idle_since > (unless_saved_after or 0):
                return False
            if not session.unread and await recovery.awaits_a_call(session):
                return False
            session.delete()
            return True

    async def _recover(self, thread_id: str) -> list[Result]:
        session = self._session(thread_id, None)
        session.unheard = True  # The customer may well send the message again.
        try:
            await session.open(as_owner=True, wait=False)
        except ThreadBusyError:  # Whoever has it now tidies it up.
            return []
        async with session:
            results = [
                await self._complete(self._new_run(session, t)) for t in await recovery.catch_up(session)
            ]
            if session.thread.messages:
                await session.save()
            return results

    def _continuation(self, thread_id: Any, user_id: Any = None, **others: Any) -> Work:
        if any(value is not None for value in others.values()):
            raise InputError(f"A run is continued as it was stored, so it takes no {' or '.join(others)}.")
        session = self._session(_required(thread_id), user_id)

        async def work(stream: Stream | None) -> Result:
            await session.open(as_owner=True)
            async with session:
                thread = session.thread
                if session.user_id not in (None, thread.user_id):
                    raise ThreadAccessError(f"Thread {thread.id!r} belongs to another user.")
                result = None
                for turn in await recovery.catch_up(session) or thread.turns[-1:]:
                    result = await self._complete(self._new_run(session, turn, stream))
                if thread.messages:
                    await session.save()
                return result or turns.result_of(self._new_run(session, _last_turn(session)))

        return work

    def _resumption(self, decision: Any, thread_id: Any, approval_id: Any, approver: Any) -> Work:
        parsed = approvals.parse_decision(decision, checked_id(approver, "approver"))
        session = self._session(_required(thread_id), None)
        given = checked_id(approval_id, "approval_id")

        async def work(stream: Stream | None) -> Result:
            # Chosen before waiting for the thread: meanwhile another request could take its place.
            chosen = await session.io(self._open_approval, session.thread_id, given)
            await session.open(as_owner=True)
            async with session:
                turn = await self._decide(session, chosen, parsed)
                for left in await recovery.catch_up(session):
                    if left is not turn:
                        await recovery.close_quietly(self._new_run(session, left))
                run = self._new_run(session, turn)
                run._listeners = (stream._listen,) if stream else ()
                return await self._complete(run)

        return work

    def _open_approval(self, thread_id: str, approval_id: str | None) -> str:
        ledger = self._threads.ledger._approvals
        if approval_id is not None:
            record = ledger.get(approval_id)
            if record is None or record["thread_id"] != thread_id:
                raise not_open(None, approval_id)
            if record["status"] != "pending":
                raise not_open(record, approval_id)
            return approval_id
        pending = ledger.pending(thread_id)
        if len(pending) > 1:
            raise ApprovalError(
                f"{len(pending)} approvals are pending; name one with approval_id.", "ambiguous"
            )
        if pending:
            return str(pending[0]["id"])
        for record in ledger.decided(thread_id, 1):
            raise not_open(record, record["id"])
        raise ApprovalError(f"No approval is pending on thread {thread_id!r}.")

    async def _decide(self, session: Any, approval_id: str, decision: dict[str, Any]) -> Turn:
        """Record a decision, and return the turn that waits for it."""
        ledger = session.ledger._approvals
        open_turns: list[Turn] = session.thread.turns
        for turn in open_turns:
            if (found := approvals.locate(self, turn, approval_id)) and not is_ready(found[1]):
                await session.io(ledger.decide, approval_id, approvals.validate_decision(*found, decision))
                return turn
        record = await session.io(ledger.get, approval_id)
        raise not_open(record if record and record["status"] != "pending" else None, approval_id)


def _is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _required(thread_id: Any) -> str:
    checked = checked_id(thread_id, "thread_id")
    if checked is None:
        raise InputError("This needs a `thread_id`.")
    return checked


def _last_turn(session: Any) -> Turn:
    """What is left of a thread's finished turn, for a caller who died before it saw the answer."""
    messages = session.thread.messages
    asked = [message["content"] for message in messages if message["role"] == "user"]
    if not asked:
        raise InputError(f"Thread {session.thread_id!r} has no run to continue; send the message again.")
    turn = new_turn(asked[-1], {})
    turn.update(session.thread.notes.get("last", {}))
    turn["answer"] = next((m["content"] for m in reversed(messages) if m["role"] == "assistant"), None)
    return turn
