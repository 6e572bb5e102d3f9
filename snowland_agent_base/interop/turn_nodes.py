"""The two nodes of the graph from `build()`: `converse` takes a turn, and `wait` asks what it waits for."""

import re
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, cast

from langchain_core.messages import AnyMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, add_messages
from langgraph.runtime import get_runtime
from langgraph.types import Command, Overwrite, interrupt
from typing_extensions import TypedDict  # Before Python 3.12, pydantic gives no schema for `typing`'s.

from ..core import unofficial, waiting
from ..core.errors import ApprovalError, InputError
from ..core.inputs import checked_context
from ..core.plain import JsonObject, new_id
from ..state.records import ApprovalRecord, Result
from ..state.thread import Thread
from ..tools.langchain import Surroundings, surroundings
from ..wiring import decisions
from .caller import Access, Caller
from .conversing import AnsweredBefore, Bearing, Conversation, what_is_asked
from .ids import UNNAMED, derived_id
from .state import interrupts_of, waits_of

#: The key in `configurable` of the `Visit`. LangGraph stores no key that begins like this.
VISIT = "__snowland_visit"
_HOLD_ID = re.compile("[0-9a-f]{24}")


class Input(TypedDict, total=False):
    """A message as `input`, or as the last human one in `messages`."""

    input: str
    messages: Annotated[list[AnyMessage], add_messages]


class Output(Input, total=False):
    """The keys of the agent's result, with `messages` as LangChain's."""

    answer: str | None
    success: bool
    route: str | None
    perception: JsonObject | None
    skills: list[str]
    steps: list[JsonObject]
    thread_id: str
    approvals: list[JsonObject]
    confirmation: JsonObject | None
    writes: list[JsonObject]


class State(Output, total=False):
    #: What tools have asked with `interrupt()`.
    interrupts: list[JsonObject]
    #: Why the last decision was not taken.
    decision_error: str | None


@dataclass(frozen=True, slots=True)
class Visit:
    """One call of the graph."""

    caller: Caller
    #: Gives the agent, on the caller's checkpointer if it has none of its own.
    open: Callable[[Caller], Access]
    #: These are for a graph that is alone: what `Command(resume=…)` gave, and a checkpoint to fork from.
    resume: object = None
    fork: Thread | None = None


Step = Callable[[JsonObject, RunnableConfig, Visit], Coroutine[object, object, Command[str]]]


def node(step: Step) -> Callable[[JsonObject, RunnableConfig], Coroutine[object, object, Command[str]]]:
    async def work(state: JsonObject, config: RunnableConfig) -> Command[str]:
        visit: Visit = config["configurable"][VISIT]
        with _surrounded(config):
            if visit.caller.is_server:  # It forbids even SQLite in memory on its event loop.
                return await waiting.call(lambda: waiting.finish(step(state, config, visit)))
            return await step(state, config, visit)

    work.__name__ = step.__name__
    return work


@contextmanager
def _surrounded(config: RunnableConfig) -> Iterator[None]:
    """Give tools the graph's runtime, and stream none of the model's raw chunks: no guard has seen them."""
    runtime = get_runtime()
    around = surroundings.set(Surroundings(runtime.context, runtime.store, runtime.stream_writer))
    quiet = var_child_runnable_config.set({**config, "tags": [*config.get("tags", ()), TAG_NOSTREAM]})
    try:
        yield
    finally:
        var_child_runnable_config.reset(quiet)
        surroundings.reset(around)


async def converse(state: JsonObject, config: RunnableConfig, visit: Visit) -> Command[str]:
    caller = visit.caller
    shown: list[AnyMessage] = state.get("messages", [])
    access = await waiting.call(visit.open, caller)
    thread_id = await waiting.call(_thread_id, access, caller)
    conversation = Conversation(
        access, thread_id, caller.user_id, "add", unofficial.started_from(config["configurable"])
    )
    if visit.resume is not None:
        return await _onward(conversation, await _resume_alone(conversation, visit), shown)
    text_id = derived_id(thread_id, caller.task or config["configurable"]["checkpoint_ns"])
    asked = what_is_asked(thread_id, shown, state.get("input"), text_id)
    conversation = replace(conversation, bearing=_bearing(visit, shown, asked.question["id"] == text_id))
    try:
        result = await conversation.answer(asked, _context(), visit.fork, streams=_streams_messages(config))
    except AnsweredBefore as before:
        if not before.is_open:
            return await _as_before(conversation, before, shown)
        result = await access.agent.wiring.entries.carry_on(thread_id, caller.user_id)
    return await _onward(conversation, result, shown, asked.question["id"])


def _thread_id(access: Access, caller: Caller) -> str:
    """A parent has its thread to itself, and each of its agents has one beside it."""
    thread_id = caller.thread_id
    if thread_id is None:
        return new_id()
    if not caller.task:
        return f"{thread_id}/graph" if access.store.checkpointer.is_on(caller.saver) else thread_id
    if access.agent.name not in (None, "", "agent"):
        return f"{thread_id}/{access.agent.name}"
    # Format 1 gave every unnamed agent this id, and those conversations go on where they are.
    shared = f"{thread_id}/agent"
    return shared if access.store.checkpointer.latest(shared) else f"{thread_id}/@{caller.node_path}"


def _bearing(visit: Visit, shown: Sequence[AnyMessage], is_input: bool) -> Bearing:
    if visit.fork is not None:
        return "rewind"
    # A parent that speaks through `input`, or whose messages have no ids, may hold no more than the latest.
    if (is_input and visit.caller.task) or any(str(each.id).startswith(UNNAMED) for each in shown):
        return "add"
    return "add" if visit.caller.saver is None else "follow"


def _context() -> JsonObject | None:
    """The graph's `context` is the run's too, if it is JSON. `ToolRuntime` gives it in any case."""
    try:
        return checked_context(get_runtime().context)
    except InputError:
        return None


def _streams_messages(config: RunnableConfig) -> bool:
    return unofficial.streams_messages(getattr(config.get("callbacks"), "handlers", ()))


async def _onward(
    conversation: Conversation, result: Result, shown: Sequence[AnyMessage], question_id: str | None = None
) -> Command[str]:
    whole: Mapping[str, object] = result
    update = {key: whole[key] for key in Output.__annotations__ if key in whole and key != "input"}
    update["messages"] = await waiting.call(conversation.new_messages, result["messages"], shown, question_id)
    update["interrupts"] = result.get("interrupts", [])
    update["decision_error"] = None
    # A question to the customer must reach them, and an interrupt would hold it back.
    waits = (result["approvals"] or update["interrupts"]) and result["confirmation"] is None
    return Command(update=update, goto="wait" if waits else END)


async def _as_before(
    conversation: Conversation, before: AnsweredBefore, shown: Sequence[AnyMessage]
) -> Command[str]:
    exchange = before.exchange
    question = [] if exchange.is_dropped else [exchange.question]
    update: Output = {
        "messages": await waiting.call(conversation.exported, question + exchange.replies, shown),
        "answer": exchange.answer,
        "success": before.success,
        "route": "cache",
        "steps": [],
        "thread_id": conversation.thread_id,
        "approvals": [],
        "confirmation": None,
        "writes": [],
    }
    return Command(update=update, goto=END)


async def wait(state: JsonObject, config: RunnableConfig, visit: Visit) -> Command[str]:
    """It asks once in each run of the node, since LangGraph hands a node all its earlier answers again."""
    caller = visit.caller
    approvals = state["approvals"]
    questions = state.get("interrupts", [])
    if caller.saver is None:
        raise GraphInterrupt(interrupts_of(approvals, questions, for_clients=True))
    if questions:
        hold_id = questions[0]["id"]
        answer = interrupt(questions[0]["value"])
    else:
        hold_id = approvals[0]["id"]
        error = {"error": state["decision_error"]} if state.get("decision_error") else {}
        answer = interrupt(approvals[0] | decisions.review_request(approvals) | error)
    access = await waiting.call(visit.open, caller)
    conversation = Conversation(access, state["thread_id"], caller.user_id, "add")
    try:
        result = await _deliver(conversation, caller, [] if questions else approvals, hold_id, answer)
    except (InputError, ApprovalError) as refusal:
        record = await waiting.call(access.agent.get_approval, hold_id)
        if record is not None and record["status"] == "pending":
            return Command(update={"decision_error": str(refusal)}, goto="wait")
        if record is None and not questions:
            raise
        # It was closed elsewhere, so the graph goes on with what came of it.
        result = await access.agent.wiring.entries.carry_on(conversation.thread_id, None)
    shown = state.get("messages", [])
    if all(isinstance(message, BaseMessage) for message in shown):
        return await _onward(conversation, result, shown)
    # A graph that paused under format 1 has our own dicts here, to which LangGraph cannot add.
    onward = await _onward(conversation, result, [])
    update = cast(JsonObject, onward.update)
    return replace(onward, update=update | {"messages": Overwrite(update["messages"])})


async def _resume_alone(conversation: Conversation, visit: Visit) -> Result:
    """The value is one answer or, as in LangGraph, an answer for each interrupt's id."""
    store = conversation.access.store
    approvals, questions = await waiting.call(lambda: waits_of(store, store.load(conversation.thread_id)))
    given = visit.resume
    ids = {each["id"] for each in (*approvals, *questions)}
    if isinstance(given, dict) and given and all(key in ids or _HOLD_ID.fullmatch(str(key)) for key in given):
        for hold_id, answer in given.items():
            named = [each for each in approvals if each["id"] == hold_id]
            result = await _deliver(conversation, visit.caller, named, hold_id, answer)
        return result
    return await _deliver(conversation, visit.caller, approvals, None, given)


async def _deliver(
    conversation: Conversation,
    caller: Caller,
    approvals: Sequence[ApprovalRecord],
    hold_id: str | None,
    answer: object,
) -> Result:
    """Pass an answer to the agent. Without `approvals` it is for a tool's question, and stays as it is."""
    voter = {"approver": caller.approver, "roles": caller.roles}
    if approvals and isinstance(answer, Mapping):
        if not caller.is_authenticated:
            voter |= {key: answer[key] for key in voter if key in answer}
        answer = {key: value for key, value in answer.items() if key not in voter}
    answers: Sequence[tuple[str | None, object]] = [(hold_id, answer)]
    if approvals and decisions.is_langchains(answer):
        answers = decisions.decisions_for(approvals, answer)
    named = {key: value for key, value in voter.items() if value}
    for each_id, each in answers:
        stream = await conversation.access.agent.aresume(
            each, conversation.thread_id, approval_id=each_id, **named
        )
    return await stream.output
