"""BaseAgent: the five steps in a loop."""

import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Self

from .core import waiting
from .core.errors import Aborted, InputError, describe
from .core.errors import ThreadAccessError as ThreadAccessError
from .core.run import Run, active_run
from .core.run import current_run as current_run
from .core.state import Turn, new_turn
from .execution import Tool
from .messages import Message
from .runtime import endings, recovery, settling, turns
from .runtime.briefing import rule_context
from .runtime.inputs import checked_context, checked_history, checked_id, checked_text
from .runtime.parts import AgentParts
from .runtime.results import capped
from .runtime.session import Session, Threads
from .runtime.stream import Stream
from .runtime.toolbox import SubAgent
from .steps import STEPS, advance

Result = dict[str, Any]
History = Sequence[Message | Mapping[str, Any]]
Context = Mapping[str, Any]
Work = Callable[[Stream | None], Coroutine[Any, Any, Result]]


class BaseAgent(AgentParts):
    """An agent whose conversations live in this process. For durable ones, see `GraphAgent`.

    It cannot pause: a call that needs approval is put to `approver(request)`, and denied if there is none.
    """

    #: How long a message waits for another run on its thread before `ThreadBusyError`.
    thread_wait_seconds: float = 120.0

    def run(
        self,
        text: str,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        history: History | None = None,
        context: Context | None = None,
    ) -> Result:
        """Answer one message. `thread_id` restores a conversation; `history` replaces its messages."""
        return waiting.finish(self._work(text, thread_id, user_id, history, context)(None))

    async def arun(
        self,
        text: str,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        history: History | None = None,
        context: Context | None = None,
    ) -> Result:
        return await self._work(text, thread_id, user_id, history, context)(None)

    def stream_events(
        self,
        text: str,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        history: History | None = None,
        context: Context | None = None,
    ) -> Stream:
        """As `run`, but watched: iterate the stream for events, or read its `output`."""
        return Stream(self._work(text, thread_id, user_id, history, context), is_async=False)

    def astream_events(
        self,
        text: str,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        history: History | None = None,
        context: Context | None = None,
    ) -> Stream:
        return Stream(self._work(text, thread_id, user_id, history, context), is_async=True)

    def step(self, messages: History, **options: Any) -> Result:
        """One decision over your own messages, with its calls. `answer` is None if it made any."""
        return waiting.finish(self.astep(messages, **options))

    async def astep(self, messages: History, **options: Any) -> Result:
        return await self._over(messages, True, **options)

    def loop(self, messages: list[Any], **options: Any) -> Result:
        """Go on from your own messages until there is an answer, appending to that list."""
        return waiting.finish(self.aloop(messages, **options))

    async def aloop(self, messages: list[Any], **options: Any) -> Result:
        result = await self._over(messages, False, **options)
        messages[:] = result["messages"]
        return result

    def add_subgraph(self, name: str, agent_or_compiled_graph: Any, description: str | None = None) -> Tool:
        """Offer another agent, a flow or a compiled LangGraph graph as a tool with one parameter, `input`."""
        return self.register_tool(SubAgent(name, self._as_agent(name, agent_or_compiled_graph), description))

    @staticmethod
    def _as_agent(name: str, given: Any) -> "BaseAgent":
        target = getattr(given, "_snowland_agent", given)
        if not isinstance(target, BaseAgent):
            from .runtime.subgraph import GraphDriver

            driver = GraphDriver(target, name)
            target = BaseAgent(None, decision=driver, tools=driver.tools, use_perception=False, name=name)
            target.approval_tools.add(driver.ask.name)
        return target

    def unknown_effects(self, thread_id: str | None = None) -> list[dict[str, Any]]:
        """Writes that may or may not have happened. Each blocks identical calls until it is settled."""
        from .ledger.effects import public

        effects = self._threads.ledger._effects.unknown(checked_id(thread_id, "thread_id"))
        return [public(effect) for effect in effects]

    def settle_effect(self, effect_id: str, *, happened: bool, result: Any = None) -> None:
        """Close an unknown outcome, once someone has looked it up. The model is told at the next turn."""
        if not isinstance(happened, bool):
            raise InputError(f"`happened` must be True or False; got {happened!r}.")
        effects, effect_id = self._threads.ledger._effects, checked_id(effect_id, "effect_id") or ""
        effect = effects.settle_by_hand(effect_id, happened, capped(result))
        self._invalidate_caches(effect["user_id"])
        settling.announce([self], effect, "person")

    def close(self) -> None:
        """Finish writing memories, and close the connections that the agent opened."""
        if self._recall is not None:
            self._recall.close()
        self._toolbox.release(self)
        self._threads.close()
        for close in self._closers:
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _build_prompt_context(
        self, user_input: str, perception_result: dict[str, Any] | None
    ) -> dict[str, Any]:
        """Override to add business context. Rules get all of it; the model gets the keys that you add."""
        return rule_context(active_run.get(), perception_result)

    def _build_system_prompt(self, user_input: str, perception_result: dict[str, Any] | None) -> str | None:
        """Override to replace the persona for one message."""
        return getattr(self.decision, "system_prompt", None)

    async def _walk(self, run: Run) -> None:
        """The loop."""
        while run._turn["next"] in STEPS:
            await advance(run)

    async def _serve(self, run: Run) -> None:
        """Take a turn as far as it can go: to its answer, or to a pause."""
        self._check()
        run._listeners = (*run._listeners, *(each for each in self._listeners if each not in run._listeners))
        turns.reopen(run._turn)
        token = active_run.set(run)
        try:
            await run._traced("agent", self._walk(run))
        finally:
            active_run.reset(token)

    async def _complete(self, run: Run) -> Result:
        """Serve a turn at the top, between its `start` and `end` events."""
        run._listeners, started = (*run._listeners, *self._listeners), time.perf_counter()
        run.emit("start", user_id=run.user_id, resumed=run._turn["next"] != "perceive")
        try:
            for record in run._scratch.get("decided", ()):
                run.emit("decision", approval=record)
            await self._serve(run)
        except BaseException as error:
            run.emit("error", layer=None, error=describe(error))
            run.emit("end", result=None, seconds=time.perf_counter() - started)
            raise
        result = turns.result_of(run)
        run.emit("end", result=result, seconds=time.perf_counter() - started)
        return result

    def _work(
        self,
        text: Any,
        thread_id: Any = None,
        user_id: Any = None,
        history: Any = None,
        context: Any = None,
    ) -> Work:
        """Check a request at once, and return the coroutine function that answers it."""
        turn = new_turn(checked_text(text), checked_context(context))
        messages = None if history is None else checked_history(history)
        session = self._session(thread_id, user_id)
        return lambda stream: self._converse(session, turn, messages, stream)

    def _session(self, thread_id: Any, user_id: Any) -> Session:
        self._check()
        return self._threads.session(checked_id(thread_id, "thread_id"), checked_id(user_id, "user_id"))

    async def _over(self, messages: Any, once: bool, *, context: Any = None, **address: Any) -> Result:
        history = checked_history(messages)
        asked = [message["content"] for message in history if message["role"] == "user"]
        if not asked:
            raise InputError("The messages must hold one from the user.")
        turn = new_turn(checked_text(asked[-1]), checked_context(context))
        if history[-1]["role"] == "user":
            history.pop()
        else:
            turn["continues"], turn["route"] = True, "model"
        if once:
            turn["once"] = True
        return await self._converse(
            self._session(**{"thread_id": None, "user_id": None} | address), turn, history, None
        )

    async def _converse(
        self, session: Session, turn: Turn, history: list[Message] | None, stream: Stream | None
    ) -> Result:
        """Hold the thread, tidy up after earlier runs, then answer the message and its follow-ups."""
        try:
            await session.open(abort=stream._abort if stream else None)
        except Aborted:
            return await self._never_started(session, turn, stream)
        async with session:
            if "served" in turn and endings.is_repeat(session, turn["id"]):
                session.only_looked = True
                return {}  # A request that was sent again: the service finds the first one's outcome.
            if history is not None:
                session.replace_history(history)
            if session.thread.turns or session.thread.notes:
                for left in await recovery.catch_up(session):
                    await recovery.close_quietly(self._new_run(session, left))
            result = await self._complete(self._new_run(session, turn, stream))
            while stream is not None and (text := stream._next_message()) is not None:
                result = await self._complete(self._new_run(session, new_turn(text, turn["context"]), stream))
            return result

    async def _never_started(self, session: Session, turn: Turn, stream: Stream | None) -> Result:
        """The result of a run that was aborted while it waited for its thread, which it leaves untouched."""
        aside = Threads(self).session(session.thread_id, session.user_id)
        await aside.open()
        turn["next"] = "decide"
        async with aside:
            return await self._complete(self._new_run(aside, turn, stream))

    def _new_run(self, session: Session, turn: Turn, stream: Stream | None = None) -> Run:
        run = Run(self, turn, session.thread)
        run._session = session
        if stream is not None:
            run._stream, run._abort, run._listeners = stream, stream._abort, (stream._listen,)
        if turn["id"] in session.decided:
            run._scratch["decided"] = session.decided.pop(turn["id"])
        return run

    async def _learn(self, run: Run, answer: str) -> None:
        """After a successful answer. Canned replies are not worth remembering."""
        for rule in getattr(self.decision, "rules", ()):
            await rule._learn(run, answer)
        if self._recall is not None and (run._turn["rounds"] or run._turn["route"] == "triage"):
            await self._recall.remember(run, answer)

    def _overrides(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not getattr(BaseAgent, hook)
