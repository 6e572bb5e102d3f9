"""GraphAgent: the same five steps as LangGraph nodes, with conversations that outlast the process."""

import math
import os
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

from .agent import BaseAgent, MessageOptions
from .core import waiting
from .core.errors import ConfigurationError, FormatVersionError, InputError, ThreadBusyError
from .core.inputs import Id, checked_id, required_id
from .decision.layer import ChatModel
from .state.records import Result
from .state.run import Run, log
from .state.store import Opening
from .store import Ledger
from .store.checkpointer import Checkpointer
from .store.durable import DurableStore
from .store.savers import Saver
from .wiring.approving import WEEK, ApprovalMethods
from .wiring.parts import AgentOptions
from .writes import approvals

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langgraph.types import StateSnapshot

    from .interop.caller import Access, Caller
    from .interop.public import AgentGraph

Answering = Callable[..., Coroutine[object, object, Result]]
Location = str | os.PathLike[str]


class GraphAgent(BaseAgent, ApprovalMethods):
    """An agent that can pause for approval, be killed, and go on in another process.

        agent = GraphAgent(build_llm(), tools=[refund], approval_tools=["refund"], checkpointer="sqlite:///a.db")
        agent.run("Refund A1001", thread_id="t1", user_id="ann")
        agent.resume(True, "t1", approver="max")

    `checkpointer` is any LangGraph saver, `sqlite:///file.db` or `postgresql://…`. By default it is memory,
    which the service accepts for an agent that writes only if it is named, as `"memory"`.
    The ledger lives in the same database, unless `ledger` names another. Requests expire after
    `approval_ttl` seconds, or never if it is None. The other arguments are those of `BaseAgent`.
    """

    def __init__(
        self,
        llm: ChatModel | None,
        embedding: "Embeddings | None" = None,
        *,
        checkpointer: "Saver | Location | None" = None,
        ledger: Ledger | Location | None = None,
        approval_ttl: float | None = WEEK,
        **options: Unpack[AgentOptions],
    ) -> None:
        if approval_ttl is not None and not (_is_seconds(approval_ttl) and approval_ttl > 0):
            raise ConfigurationError(
                f"`approval_ttl` must be seconds above 0, or None; got {approval_ttl!r}."
            )
        super().__init__(llm, embedding, **options)
        self.approval_ttl = approval_ttl
        if checkpointer == "memory":
            from langgraph.checkpoint.memory import InMemorySaver

            checkpointer = InMemorySaver()
        self.wiring.store = DurableStore(Checkpointer(checkpointer, ledger))
        self._borrowed: dict[Saver, DurableStore] = {}
        self.wiring.closers.append(self._close_borrowed)

    @property
    def _durable(self) -> DurableStore:
        return cast(DurableStore, self.wiring.store)

    @property
    def checkpointer(self) -> Saver:
        """The LangGraph saver that holds the threads."""
        return self._durable.checkpointer.saver

    @property
    def storage(self) -> Literal["default", "chosen"]:
        return "default" if self._durable.checkpointer.is_default else "chosen"

    @property
    def ledger(self) -> Ledger:
        """Where approvals, effects and leases are kept."""
        return self._durable.ledger

    def invoke(
        self, text: str | None, thread_id: Id | None = None, **options: Unpack[MessageOptions]
    ) -> Result:
        """As `run`. With None for `text`, continue the thread's run that died."""
        return waiting.finish(self.ainvoke(text, thread_id, **options))

    async def ainvoke(
        self, text: str | None, thread_id: Id | None = None, **options: Unpack[MessageOptions]
    ) -> Result:
        """As `invoke`, on an event loop."""
        return await self._work(text, thread_id, options)()

    def stream(
        self,
        text: str | None,
        thread_id: Id | None = None,
        stream_mode: str | Sequence[str] = "updates",
        **options: Unpack[MessageOptions],
    ) -> Iterator[Any]:
        """LangGraph's own chunks: `updates`, `values`, `messages`, or `custom` for our events."""
        from .interop.chunks import Chunks

        return iter(Chunks(self._work(text, thread_id, options), stream_mode).feed)

    def recover(self) -> list[Result]:
        """Continue every run that died, on any worker. One that fails again is logged and left.

        Each result goes to one caller, however many workers recover at once.
        """
        self.wiring.check()
        results = []
        for thread_id in self.abandoned_threads():
            try:
                results += self.recover_thread(thread_id)
            except Exception as error:
                log.warning("Could not continue thread %r: %s", thread_id, error)
        return results

    def abandoned_threads(self) -> list[str]:
        """The threads that `recover` would take on: a run died there, or left steering unanswered."""
        return list(dict.fromkeys(self.ledger.leases.abandoned() + self.ledger.commands.unanswered_threads()))

    def recover_thread(self, thread_id: Id) -> list[Result]:
        """Continue one thread's runs that died. It does nothing while another run has the thread."""
        return waiting.finish(self.arecover_thread(thread_id))

    async def arecover_thread(self, thread_id: Id) -> list[Result]:
        """As `recover_thread`, on an event loop."""
        return await self.wiring.entries.recover(required_id(thread_id, "thread_id"))

    def get_state(self, thread_id: Id) -> "StateSnapshot":
        """The stored thread. Its `values` hold `messages`, `user_id`, `variables` and `approvals`."""
        from .interop.state import state_snapshot

        return state_snapshot(self._durable, self._durable.load(required_id(thread_id, "thread_id")))

    def delete_thread(self, thread_id: Id) -> None:
        """Erase a conversation with its approvals and effects. Unknown outcomes stay until settled."""
        waiting.finish(self._delete(required_id(thread_id, "thread_id")))

    def prune(self, older_than: float) -> list[str]:
        """Delete threads that have been idle for `older_than` seconds, and return their ids.

        A thread that is running, waits for an approval or has an unknown outcome is never touched.
        """
        if not _is_seconds(older_than):
            raise InputError(f"`older_than` must be a number of seconds, at least 0; got {older_than!r}.")
        self.ledger.effects.prune(older_than)
        self.ledger.attachments.forget_orphans()
        cutoff = time.time() - older_than
        idle = self.ledger.idle_threads(older_than)
        return [thread_id for thread_id in idle if waiting.finish(self._delete_if_idle(thread_id, cutoff))]

    def build(self) -> "AgentGraph":
        """The agent as a compiled graph: to run alone, as a node of your graph, or under `langgraph dev`.

        It takes `{"messages": [...]}` or `{"input": text}`, with `thread_id` and `user_id` in `configurable`.
        """
        return self._public_graph

    @cached_property
    def _public_graph(self) -> "AgentGraph":
        from .interop.public import agent_graph

        return agent_graph(self, self.name or "agent", self._access)

    def _access(self, caller: "Caller") -> "Access":
        """An agent with no checkpointer of its own uses its parent graph's. A server's holds no ledger."""
        from .interop.caller import Access

        own = self._durable.checkpointer
        saver = caller.saver
        if saver is None or caller.is_server or not own.is_default or own.adopt(saver):
            return Access(self, self._durable, self._request)
        # Its threads are elsewhere already, so a twin that shares all but its storage serves this graph.
        store = self._borrowed.get(saver) or self._borrowed.setdefault(saver, DurableStore(own.beside(saver)))
        twin = copy(self)
        twin.wiring = copy(self.wiring)
        twin.wiring.store = store
        return Access(twin, store, self._request)

    def _close_borrowed(self) -> None:
        while self._borrowed:
            self._borrowed.popitem()[1].close()

    async def _walk(self, run: Run) -> None:
        if run.parent is not None:  # A sub-agent's steps are part of its caller's node.
            return await super()._walk(run)
        from .interop.nodes import walk

        return await walk(run)

    def _work(self, text: str | None, thread_id: Id | None, options: MessageOptions) -> Answering:
        """Check a message at once, and return the coroutine function that answers it."""
        entries = self.wiring.entries
        if text is not None:
            return partial(entries.answer, self._request(text, thread_id, **options))
        if extra := [name for name, value in options.items() if value is not None and name != "user_id"]:
            raise InputError(f"A run is continued as it was stored, so it takes no {' or '.join(extra)}.")
        self.wiring.check()
        user_id = checked_id(options.get("user_id"), "user_id")
        return partial(entries.carry_on, required_id(thread_id, "thread_id"), user_id)

    async def _delete(self, thread_id: str) -> None:
        async with await self._durable.lease(Opening(thread_id, None, self.thread_wait_seconds)) as session:
            self._forget_guest(thread_id)
            session.delete()

    async def _delete_if_idle(self, thread_id: str, cutoff: float) -> bool:
        try:
            session = await self._durable.open(Opening(thread_id, None, patience=0))
        except (ThreadBusyError, FormatVersionError):
            return False
        async with session:
            if session.idle_since > cutoff:
                return False
            for turn in session.thread.turns:
                requests = await approvals.publish(session, turn, self.approval_ttl)
                if any(record["status"] in ("pending", "approved") for record, _ in requests):
                    return False
            self._forget_guest(thread_id)
            session.delete()
            return True


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf
