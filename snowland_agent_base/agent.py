"""BaseAgent: the five steps in a plain loop."""

from collections.abc import Awaitable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

from .core import waiting
from .core.errors import InputError
from .core.inputs import Id, checked_context, checked_history, checked_id, checked_text, required_id
from .loop.entries import Request
from .messages import Message
from .state.records import EffectRecord, Result
from .state.turn import Turn
from .tools import Tool
from .wiring.parts import AgentParts
from .wiring.stream import Stream
from .writes import settling
from .writes.delegation import SubAgent

#: Our message dicts, or LangChain's messages.
History = Sequence[object]


class Address(TypedDict, total=False):
    """Whose message it is. `context` is JSON for tools, rules and middleware; the model does not see it."""

    thread_id: Id | None
    user_id: Id | None
    context: Mapping[str, Any] | None


class MessageOptions(TypedDict, total=False):
    """What may come with a message. `history` replaces the thread's messages."""

    user_id: Id | None
    context: Mapping[str, Any] | None
    history: History | None


class BaseAgent(AgentParts):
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

    def unknown_effects(self, thread_id: Id | None = None) -> list[EffectRecord]:
        """Writes that may or may not have happened. Each blocks identical calls until it is settled."""
        effects = self.wiring.store.effects.unknown(checked_id(thread_id, "thread_id"))
        return [effect.to_record() for effect in effects]

    def settle_effect(self, effect_id: str, *, happened: bool, result: object = None) -> EffectRecord:
        """Close an unknown outcome, once someone has looked it up. The model is told at the next turn."""
        if not isinstance(happened, bool):
            raise InputError(f"`happened` must be True or False; got {happened!r}.")
        effect_id = required_id(effect_id, "effect_id")
        return settling.settle_by_hand(
            self.wiring, self.wiring.store, effect_id, happened, result
        ).to_record()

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
    ) -> Request:
        """Check a message at once, though a stream may be read much later."""
        turn = self._new_turn(text, context)
        return self._addressed(
            turn, thread_id, user_id, None if history is None else checked_history(history)
        )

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
        asked = [message["content"] for message in history if message["role"] == "user"]
        if not asked:
            raise InputError("The messages must hold one from the user.")
        text = checked_text(asked[-1])
        if history[-1]["role"] == "user":
            history.pop()
            turn = Turn(text, checked_context(context), until=until)
        else:
            turn = Turn(text, checked_context(context), until=until, input_from="history", route="model")
        return self._addressed(turn, thread_id, user_id, history)

    def _addressed(
        self, turn: Turn, thread_id: object, user_id: object, history: list[Message] | None
    ) -> Request:
        self.wiring.check()
        return Request(turn, checked_id(thread_id, "thread_id"), checked_id(user_id, "user_id"), history)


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
