"""BaseAgent: the five steps in a plain loop."""

from collections.abc import Awaitable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Literal, TypedDict, Unpack

from pydantic import BaseModel

from .core import waiting
from .core.attachments import NO_TEXT, Source, checked_attachments
from .core.errors import ApprovalError, InputError
from .core.history import checked_history
from .core.inputs import Id, checked_context, checked_id, checked_text, required_id
from .decision.output import checked_output_type
from .loop import consent
from .loop.entries import Request
from .messages import Message, Upload
from .state.records import Confirmation, EffectRecord, Result, WriteRecord
from .state.turn import Turn
from .tools import Tool
from .wiring.attachments import Intake
from .wiring.events import Events
from .wiring.notifying import NotifyMethods
from .wiring.parts import AgentParts
from .wiring.runs import Runs, ThreadState
from .wiring.stream import Stream
from .wiring.takeover import TakeoverMethods
from .wiring.users import Users
from .wiring.writers import writing_tools
from .writes import confirmations, receipts, settling
from .writes.delegation import SubAgent

#: Our message dicts, or LangChain's messages.
History = Sequence[object]


class Address(TypedDict, total=False):
    """Whose message it is. `context` is JSON for tools, rules and middleware; the model does not see it."""

    thread_id: Id | None
    user_id: Id | None
    context: Mapping[str, Any] | None


class MessageOptions(TypedDict, total=False):
    """What may come with a message. `history` replaces the thread's messages.

    `attachments` are paths, URLs, bytes or `(name, bytes)`. `output_type` is a pydantic model that the answer
    must fit, which gives the result its `output`.
    """

    user_id: Id | None
    context: Mapping[str, Any] | None
    history: History | None
    attachments: Sequence[Source] | None
    output_type: type[BaseModel] | None


class BaseAgent(AgentParts, TakeoverMethods, NotifyMethods, Users):
    """An agent whose conversations live in this process. For durable ones, see `GraphAgent`.

        agent = BaseAgent(build_llm(), tools=[order_status])
        agent.run("Where is order A1001?", thread_id="t1", user_id="ann")["answer"]

    It cannot pause: a call that needs approval is put to `approver(request)`, and denied if there is none.
    """

    def run(self, text: str, *, thread_id: Id | None = None, **options: Unpack[MessageOptions]) -> Result:
        """Answer one message. `thread_id` restores a conversation, which belongs to its first `user_id`."""
        return waiting.finish(self.wiring.entries.answer(self._request(text, thread_id, **options)))

    async def arun(
        self, text: str, *, thread_id: Id | None = None, **options: Unpack[MessageOptions]
    ) -> Result:
        """As `run`, on an event loop."""
        return await self.wiring.entries.answer(self._request(text, thread_id, **options))

    def stream_events(
        self, text: str, *, thread_id: Id | None = None, **options: Unpack[MessageOptions]
    ) -> Stream[Result]:
        """As `run`, but watched: iterate the stream for events, steer or abort it, and read its `output`."""
        request = self._request(text, thread_id, **options)
        return Stream(partial(self.wiring.entries.answer, request), is_async=False)

    def astream_events(
        self, text: str, *, thread_id: Id | None = None, **options: Unpack[MessageOptions]
    ) -> Stream[Awaitable[Result]]:
        """As `stream_events`, for `async for` and `await stream.output`."""
        request = self._request(text, thread_id, **options)
        return Stream(partial(self.wiring.entries.answer, request), is_async=True)

    def step(self, messages: History, **address: Unpack[Address]) -> Result:
        """One decision over your own messages, with its calls. `answer` is None if it made any."""
        return waiting.finish(self.astep(messages, **address))

    async def astep(self, messages: History, **address: Unpack[Address]) -> Result:
        """As `step`, on an event loop."""
        return await self.wiring.entries.answer(self._request_from(messages, "one_decision", **address))

    def loop(self, messages: list[Any], **address: Unpack[Address]) -> Result:
        """Go on from your own messages until there is an answer, appending to that list."""
        return waiting.finish(self.aloop(messages, **address))

    async def aloop(self, messages: list[Any], **address: Unpack[Address]) -> Result:
        """As `loop`, on an event loop."""
        result = await self.wiring.entries.answer(self._request_from(messages, "answer", **address))
        messages[:] = result["messages"]
        return result

    def add_subgraph(
        self, name: str, agent_or_compiled_graph: object, description: str | None = None
    ) -> Tool:
        """Offer another agent, a flow or a compiled LangGraph graph as a tool with one parameter, `input`."""
        agent = as_agent(name, agent_or_compiled_graph)
        return self.register_tool(
            SubAgent(name, agent.wiring, lambda text: agent.run(text)["answer"], description)
        )

    @cached_property
    def runs(self) -> Runs:
        """Start, follow, steer and abort runs by their ids, from any worker."""
        return Runs(self.wiring, self._request)

    @cached_property
    def events(self) -> Events:
        """The stored event log."""
        return Events(self.wiring)

    @property
    def storage(self) -> Literal["default", "chosen"]:
        """`default` is memory that nobody asked for, which a restart empties."""
        return "default"

    def writing_tools(self) -> list[str]:
        """The names of the tools that write or may need approval, those of sub-agents included."""
        return sorted(writing_tools(self))

    def read_thread(self, thread_id: Id) -> ThreadState | None:
        """A conversation as it stands, even while a run has it; None if there is none with this id."""
        return self.runs.of_thread(thread_id)

    def read_attachment(self, attachment_id: str, thread_id: Id) -> Upload | None:
        """The name, media type and bytes of a file in that thread's messages; None if it has no such file."""
        thread = required_id(thread_id, "thread_id")
        return self.wiring.store.attachments.get(thread, required_id(attachment_id, "attachment_id"))

    def confirm(
        self, accepted: bool, thread_id: Id, *, confirmation_id: str | None = None, user_id: Id | None = None
    ) -> Result:
        """Give the customer's yes or no to the thread's open question, as a button would.

        Give the `confirmation_id` that the button was drawn for, so that a second click cannot answer a later
        question: it raises `ApprovalError` instead. With `user_id`, the thread must be that user's.
        """
        return waiting.finish(
            self.aconfirm(accepted, thread_id, confirmation_id=confirmation_id, user_id=user_id)
        )

    async def aconfirm(
        self, accepted: bool, thread_id: Id, *, confirmation_id: str | None = None, user_id: Id | None = None
    ) -> Result:
        """As `confirm`, on an event loop."""
        if not isinstance(accepted, bool):
            raise InputError(f"`accepted` must be True or False; got {accepted!r:.100}.")
        thread = await waiting.call(self.wiring.store.read, required_id(thread_id, "thread_id"))
        if thread is None:
            raise ApprovalError(f"No confirmation is open on thread {thread_id!r}.")
        turn = consent.button_turn(thread, accepted, confirmation_id)
        owner = thread.user_id if user_id is None else user_id
        return await self.wiring.entries.answer(self._addressed(turn, thread_id, owner, None))

    def confirmation(self, thread_id: Id) -> Confirmation | None:
        """The question on this thread that waits for the customer's yes, if there is one."""
        thread = self.wiring.store.read(required_id(thread_id, "thread_id"))
        return None if thread is None else consent.open_confirmation(thread)

    def writes(self, thread_id: Id) -> list[WriteRecord]:
        """The thread's latest writes with their current status, the oldest first."""
        thread = self.wiring.store.read(required_id(thread_id, "thread_id"))
        copies = [copy(receipt) for receipt in thread.receipts] if thread else []
        receipts.refresh(self.wiring.store, copies)
        return [receipt.to_record() for receipt in copies]

    def unknown_effects(self, thread_id: Id | None = None) -> list[EffectRecord]:
        """Writes that may or may not have happened. Each blocks the same write until it is settled."""
        effects = self.wiring.store.effects.unknown(checked_id(thread_id, "thread_id"))
        return [effect.to_record() for effect in effects]

    def get_effect(self, effect_id: str) -> EffectRecord | None:
        """One write as the ledger has it now, or None if there is none with this id."""
        effect = self.wiring.store.effects.get(required_id(effect_id, "effect_id"))
        return None if effect is None else effect.to_record()

    def settle_effect(
        self, effect_id: str, *, happened: bool, result: object = None, by: str | None = None
    ) -> EffectRecord:
        """Close an unknown outcome that `by` has looked up. The customer and the model are told."""
        if not isinstance(happened, bool):
            raise InputError(f"`happened` must be True or False; got {happened!r}.")
        wiring = self.wiring
        effect_id = required_id(effect_id, "effect_id")
        effect = settling.settle_by_hand(
            wiring, wiring.store, effect_id, happened, result, checked_id(by, "by")
        )
        wiring.clock.tell_now(effect)
        return effect.to_record()

    def _new_turn(self, text: object, context: object) -> Turn:
        return Turn(checked_text(text), checked_context(context))

    def _request(
        self,
        text: object,
        thread_id: object,
        *,
        user_id: object = None,
        history: object = None,
        context: object = None,
        attachments: object = None,
        output_type: object = None,
    ) -> Request:
        """Check a message at once, though a stream may be read much later."""
        if attachments and isinstance(text, str) and not text.strip():
            text = NO_TEXT
        turn = self._new_turn(text, context)
        turn.expect(checked_output_type(output_type))
        earlier = None if history is None else checked_history(history)
        return self._addressed(turn, thread_id, user_id, earlier, attachments)

    def _request_from(
        self,
        messages: History,
        until: Literal["answer", "one_decision"],
        *,
        thread_id: object = None,
        user_id: object = None,
        context: object = None,
    ) -> Request:
        history = checked_history(messages)
        asked = [message for message in history if message["role"] == "user"]
        if not asked:
            raise InputError("The messages must hold one from the user.")
        last = asked[-1]
        text = checked_text(last["content"] or (NO_TEXT if "_blocks" in last else ""))
        if history[-1] is not last:
            turn = Turn(text, checked_context(context), until=until, input_from="history", route="model")
            return self._addressed(turn, thread_id, user_id, history)
        turn = Turn(text, checked_context(context), until=until, attachments=last.get("attachments", []))
        return self._addressed(turn, thread_id, user_id, history[:-1], last.get("_blocks"))

    def _addressed(
        self,
        turn: Turn,
        thread_id: object,
        user_id: object,
        history: list[Message] | None,
        attachments: object = None,
    ) -> Request:
        self.wiring.check()
        if thread_id is None and history and "confirmation" in history[-1]:
            # The calls that wait for this reply are on the thread that asked, not in the caller's history.
            thread_id = confirmations.thread_of(history[-1]["confirmation"])
        files = checked_attachments(attachments, self.attachment_limits)
        intake = None
        if files or history or turn.attachments:
            intake = Intake(files, turn, history or (), self.attachment_limits)
        return Request(
            turn, checked_id(thread_id, "thread_id"), checked_id(user_id, "user_id"), history, intake
        )


def as_agent(name: str, given: object) -> BaseAgent:
    """An agent or a flow itself, the agent behind a graph from `build()`, or one that drives the graph."""
    target = getattr(given, "snowland_agent", given)
    if isinstance(target, BaseAgent):
        return target
    from .interop.subgraph import GraphDriver

    driver = GraphDriver(target, name)
    return BaseAgent(
        None,
        decision=driver,
        tools=driver.tools,
        approval_tools=[driver.ask],
        use_perception=False,
        name=name,
    )
