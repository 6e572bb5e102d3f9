"""`get_state`, `get_state_history` and `update_state` for a graph that is alone, on the agent's checkpoints.

There is no second copy of the conversation, so whatever erases, encrypts or prunes a thread covers this too.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import add_messages
from langgraph.graph.message import Messages
from langgraph.types import StateSnapshot

from ..core import waiting
from ..core.conversion import to_langchain
from ..core.errors import InputError, ThreadAccessError
from ..core.history import checked_history
from ..core.inputs import checked_context
from ..state.store import Opening
from ..state.thread import Thread
from ..state.turn import Turn
from ..store import checkpoints
from ..store.checkpoints import StoredThread
from ..wiring.attachments import Intake
from . import branches
from .caller import Access
from .ids import with_ids
from .state import address, interrupts_of, next_task, state_snapshot, waits_of


@dataclass(frozen=True, slots=True)
class Timeline:
    """One thread's checkpoints. Its methods block."""

    access: Access
    thread_id: str
    #: If it is given, it must be the owner's.
    user_id: str | None

    def at(self, checkpoint_id: str | None) -> StoredThread:
        """The thread at a checkpoint, or else as it stands."""
        stored = checkpoints.load(
            self.access.store.checkpointer, self.thread_id, self.user_id, at=checkpoint_id
        )
        self._check_owner(stored.thread)
        return stored

    def _check_owner(self, thread: Thread) -> None:
        if self.user_id is not None and thread.user_id != self.user_id:
            raise ThreadAccessError(f"Thread {self.thread_id!r} belongs to another user.")

    def messages(self, thread: Thread) -> list[AnyMessage]:
        named = with_ids(self.thread_id, thread.transcript())
        return to_langchain(named, lambda file_id: self.access.agent.read_attachment(file_id, self.thread_id))

    def snapshot(self, stored: StoredThread) -> StateSnapshot:
        ours = state_snapshot(self.access.store, stored)
        if stored.head is None:
            return ours
        messages = self.messages(stored.thread)
        answer = messages[-1].text if messages and messages[-1].type == "ai" else None
        interrupts = interrupts_of(*waits_of(self.access.store, stored), for_clients=True)
        task = next_task(stored, interrupts)
        return ours._replace(
            values=ours.values | {"messages": messages, "answer": answer, "thread_id": self.thread_id},
            next=(task.name,) if task else (),
            config=self._address(stored.head, stored.thread),
            parent_config=self._address(stored.parent, stored.thread) if stored.parent else None,
            tasks=(task,) if task else (),
            interrupts=interrupts,
        )

    def _address(self, checkpoint_id: str | None, thread: Thread) -> RunnableConfig:
        """It names the owner, since callers hand it back to `invoke` as it is."""
        config = address(self.thread_id, checkpoint_id)
        if thread.user_id is not None:
            config["configurable"]["user_id"] = thread.user_id
        return config

    def history(self, start: str | None, before: str | None) -> Iterator[StateSnapshot]:
        """The latest first, on all branches. Each is read only when it is asked for."""
        stored = self.at(before or start)
        if stored.head is not None and before is None:
            yield self.snapshot(stored)
        while stored.parent is not None and not self.access.store.checkpointer.keeps_only_latest:
            stored = self.at(stored.parent)
            yield self.snapshot(stored)

    def update(self, checkpoint_id: str | None, values: object) -> RunnableConfig:
        """Store the thread as it was at a checkpoint, changed by `values`, as its latest state."""
        if not isinstance(values, Mapping | None) or set(values or ()) - {"messages", "variables"}:
            raise InputError(f"Only `messages` and `variables` can be updated; got {values!r:.200}.")
        return waiting.finish(self._update(checkpoint_id, values or {}))

    async def _update(self, checkpoint_id: str | None, values: Mapping[str, object]) -> RunnableConfig:
        agent = self.access.agent
        opening = Opening(self.thread_id, self.user_id, agent.thread_wait_seconds)
        async with await self.access.store.open(opening) as session:
            thread = session.thread
            self._check_owner(thread)
            base = self.at(checkpoint_id).thread if checkpoint_id else thread
            variables = base.variables | checked_context(values.get("variables"))
            try:
                merged = add_messages(
                    cast(Messages, self.messages(base)), cast(Messages, values.get("messages", []))
                )
            except (ValueError, NotImplementedError) as error:
                raise InputError(f"These `messages` cannot be added: {error}") from None
            history = branches.in_stored_form(thread, checked_history(merged, every_id=True))
            with_files = [message for message in history if "_blocks" in message]
            await Intake((), Turn("", {}), with_files, agent.attachment_limits)(session)
            branches.rewrite(thread, history, self.access.may_write)
            thread.variables = variables
            await session.save()
            return self._address(self.at(None).head, thread)
