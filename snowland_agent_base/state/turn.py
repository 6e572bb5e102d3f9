"""One message on its way to an answer. Only these methods change a turn."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from ..core.plain import Json, JsonObject, new_id, plain
from ..core.text import storable
from ..messages import Attachment, Message, Wire, aside, user_message
from .calls import Call, Delegated, Held
from .choices import AgentAction, Choice, Plan
from .records import Degraded, FlowReport, Observation, Question, Route, StepRecord, Usage

Step = Literal["perceive", "decide", "approve", "act", "respond"]
#: Where a turn stands: before a step, waiting for someone, or at its end.
Position = Step | Literal["paused", "done"]


class Attempt(NamedTuple):
    """A call that has its outcome. `repeatable` says whether making it again could tell anything new."""

    signature: str
    round: int
    repeatable: bool


class OutputType(TypedDict):
    """The pydantic model that the answer must fit, in a form that another process can read."""

    name: str
    module: str
    #: Finds the very class, in the process that began the turn.
    token: str
    schema: JsonObject


def no_usage() -> Usage:
    return {"model_calls": 0, "input_tokens": 0, "output_tokens": 0}


@dataclass(slots=True, eq=False)
class Turn:
    """It can be stored after any step, and continued by any worker."""

    input: str
    context: JsonObject
    id: str = field(default_factory=new_id)
    next: Position = "perceive"
    #: `history` where a caller's own messages hold the input already, with calls after it.
    input_from: Literal["user", "history"] = "user"
    until: Literal["answer", "one_decision"] = "answer"
    attachments: list[Attachment] = field(default_factory=list)
    output_type: OutputType | None = None
    #: The id and checksum by which a graph knows the input. They are stored on its message.
    origin: tuple[str, int] | None = None

    #: When the message came, and the confirmation whose button it stands for. Neither is stored.
    sent_at: float = field(default_factory=time.time)
    button: str | None = None

    #: They join the thread's when the turn ends or pauses.
    messages: list[Message] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    steps: list[StepRecord] = field(default_factory=list)
    #: One for each step that was a call.
    attempts: list[Attempt] = field(default_factory=list)
    #: How many decisions the model has made.
    round: int = 0
    route: Route | None = None
    plan: Plan | None = None
    answer: str | None = None
    output: JsonObject | None = None
    success: bool = True

    # The rest is only carried along for the result.
    perception: JsonObject | None = None
    skills: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=no_usage)
    citations: list[Json] = field(default_factory=list)
    degraded: list[Degraded] = field(default_factory=list)
    artifacts: JsonObject = field(default_factory=dict)
    report: FlowReport | None = None

    @property
    def has_ready_call(self) -> bool:
        return any(call.is_ready for call in self.calls)

    @property
    def can_go_on(self) -> bool:
        """Whether a run could take it further without anyone's answer."""
        return self.next != "paused" or self.has_ready_call

    @property
    def waits_for_others(self) -> bool:
        """A question to the customer is the turn's answer, and their reply is a turn of its own."""
        holds = [call.state.hold for call in self.all_calls() if isinstance(call.state, Held)]
        return any(hold.audience != "customer" for hold in holds)

    def all_calls(self) -> Iterator[Call]:
        """Its calls, with a sub-agent's own calls in place of the call to it."""
        for call in self.calls:
            if isinstance(call.state, Delegated):
                yield from call.state.turn.all_calls()
            else:
                yield call

    def held_calls(self) -> list[Call]:
        return [call for call in self.all_calls() if isinstance(call.state, Held)]

    def questions(self) -> list[Question]:
        """What its tools have asked with `interrupt()`, and wait for."""
        holds = [call.holds[-1] for call in self.held_calls()]
        return [{"id": hold.id, "value": hold.question} for hold in holds if hold.audience == "graph"]

    def identify(self, run_id: str) -> None:
        """Take the id that its caller chose."""
        self.id = run_id

    def move_to(self, position: Position) -> None:
        self.next = position

    def hear(self, text: str) -> None:
        """Take the user's message, as input middleware left it."""
        self.input = text
        self.messages.append(user_message(text))
        if self.attachments:
            self.messages[-1]["attachments"] = self.attachments
        if self.origin is not None:
            self.messages[-1]["id"], self.messages[-1]["checksum"] = self.origin

    def label(self, message_id: str, checksum: int) -> None:
        self.origin = (message_id, checksum)

    def attach(self, attachments: list[Attachment]) -> None:
        self.attachments += attachments

    def expect(self, output_type: OutputType | None) -> None:
        self.output_type = output_type

    def perceive(self, perception: JsonObject | None) -> None:
        self.perception = perception

    def use_skills(self, names: list[str]) -> None:
        self.skills = names

    def steer(self, text: str | None) -> None:
        """The user spoke again, so the model takes over, and may repeat any call."""
        self.route = "model"
        self.plan = None
        self.attempts = [Attempt("", 0, True) for _ in self.attempts]
        if text is not None:
            self.messages.append(aside(text, self.round))

    def take(self, choice: Choice) -> Step:
        """Put a decision into the turn, and name the step that follows."""
        self.route = choice.route or self.route
        self.plan = choice.plan
        self.report = choice.report or self.report
        self.answer = choice.answer
        self.success = self.success and choice.success
        if choice.uses_a_round:
            self.round += 1
        if choice.withhold:
            for message in self.messages:
                message["withheld"] = True
        for action in choice.actions:
            if action.is_final:
                self.answer = storable(str(action.final_answer))
                self._add_step(AgentAction(storable(action.thought or ""), final_answer=self.answer), None)
                break
            self.calls.append(self._call_for(action))
        if self.answer is not None:
            return "respond"
        return "act" if self.calls else "decide"

    def _call_for(self, action: AgentAction) -> Call:
        if action.wire is None:  # It is not the model's, so its arguments may be any Python values.
            action = AgentAction(
                action.thought, action.tool, plain(action.tool_input or {}), action.final_answer
            )
        return Call(
            tool=storable(str(action.tool)),
            arguments=action.tool_input,
            signature=action.signature,
            thought=storable(action.thought or ""),
            answer=action.final_answer,
            planned_by_rule=self.plan is not None,
            wire=action.wire and self._with_unused_id(action.wire),
        )

    def _with_unused_id(self, wire: Wire) -> Wire:
        """Providers do repeat their ids, and then refuse a request that holds one twice."""
        earlier = [call.wire for call in self.calls] + [message.get("_wire") for message in self.messages]
        if any(other and other.get("id") == wire.get("id") for other in earlier):
            return {**wire, "id": None}
        return wire

    def _add_step(self, action: AgentAction, observation: Observation | None) -> StepRecord:
        step: StepRecord = {
            "step": len(self.steps) + 1,
            "action": action.to_dict(),
            "observation": observation,
        }
        self.steps.append(step)
        return step

    def adopt(self, asking: "Turn", confirmed: list[Call]) -> None:
        """Take over the calls that an earlier turn asked the customer about, with the plan behind them."""
        self.calls = [call for call in asking.calls if any(_holds(call, each) for each in confirmed)]
        asking.calls = [call for call in asking.calls if call not in self.calls]
        self.route = asking.route
        self.plan = asking.plan
        self.report = asking.report
        self.output_type = self.output_type or asking.output_type
        self.context.update(asking.context | self.context)
        self.artifacts.update(asking.artifacts)
        if asking.plan is not None:  # A plan finds its place, and its values, in the steps so far.
            self.steps = list(asking.steps)
            self.attempts = list(asking.attempts)

    def observe(self, call: Call, observation: Observation, wording: str, *, repeatable: bool) -> None:
        """Move a call that has its outcome to the steps, and tell the model of it in `wording`."""
        self.calls = [other for other in self.calls if other is not call]
        step = self._add_step(AgentAction(call.thought, call.tool, call.arguments, call.answer), observation)
        if call.holds and (approval := call.approval):
            step["approval"] = approval
        self.attempts.append(Attempt(call.signature, self.round, repeatable))
        self.messages.append(
            {
                "role": "tool",
                "content": wording,
                "name": call.tool,
                "tool_input": plain(call.arguments),
                "tool_call_id": call.id,
                "_round": self.round,
                "_wire": call.wire or {},
            }
        )

    def ask(self, question: str) -> Step:
        """Give the question as the answer. The calls that it is about stay held."""
        self.answer = question
        return "respond"

    def stop(self, reply: str, route: Route = "fallback") -> Step:
        """End with a built-in reply, and name the step that follows. Calls that need an outcome get one."""
        if self.success or self.answer is None:
            self.answer = reply
        self.success = False
        self.route = self.route or route
        self.calls = [call for call in self.calls if call.needs_an_outcome]
        self.steps = self.steps[: len(self.attempts)]
        return "act" if self.has_ready_call else "respond"

    def abandon(self, keep: Callable[[Call], bool]) -> None:
        """Its caller has gone: only the calls to `keep` go on, and an answer that it had is dropped."""
        self.calls = [call for call in self.calls if keep(call)]
        self.next = "act"
        self.answer = None
        if not self.held_calls():  # Otherwise it only pauses again, and is answered after the decision.
            self.success = False

    def reopen(self) -> None:
        """Let a paused turn go on."""
        if self.next == "paused":
            self.next = "act" if self.has_ready_call else "approve"
            self.answer = None

    def give_answer(self, answer: str, output: JsonObject | None = None) -> Message:
        """Add the answer as the user gets it, and return its message."""
        self.answer = answer
        self.output = output
        if self.output_type and output is None and not self.calls:
            self.success = False
        if self.steps and self.steps[-1]["observation"] is None:
            self.steps[-1]["action"]["final_answer"] = answer
        message: Message = {"role": "assistant", "content": answer}
        if self.messages and "withheld" in self.messages[-1]:
            message["withheld"] = True
        self.messages.append(message)
        return message

    def hand_over_messages(self) -> list[Message]:
        """Give up its messages, which the thread keeps from now on."""
        messages = self.messages
        self.messages = []
        return messages


def _holds(call: Call, inner: Call) -> bool:
    return call is inner or (isinstance(call.state, Delegated) and inner in call.state.turn.all_calls())
