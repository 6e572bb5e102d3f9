"""What a conversation remembers, as plain JSON: a thread, its open turns, and their calls."""

from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from ..messages import Message
from .plain import new_id


class Observation(TypedDict):
    """The outcome of one tool call. `status` tells why a call has no ordinary result."""

    success: bool
    name: str
    result: Any
    error: str | None
    status: NotRequired[str]


def succeeded(name: str, result: Any) -> Observation:
    return {"success": True, "name": name, "result": result, "error": None}


def failed(name: str, error: str, status: str | None = None) -> Observation:
    observation: Observation = {"success": False, "name": name, "result": None, "error": error}
    if status:
        observation["status"] = status
    return observation


class Call(TypedDict):
    """A tool call that has been decided on and has no outcome yet."""

    id: str  # Ours, never the provider's. Its approval and its effect carry the same id.
    tool: str
    tool_input: dict[str, Any]
    thought: str
    asked: str  # The call as it was first made, by which a repetition is noticed.
    then: NotRequired[str]  # The answer that a rule gave beside the call.
    fingerprint: NotRequired[str]  # Equal for identical calls of one user.
    planned: NotRequired[bool]  # By a rule, so by the developer rather than by the model.
    effect: NotRequired[str]  # Set, and stored, just before a write is claimed.
    key: NotRequired[str]  # An earlier identical call's idempotency key, where that is reused.
    wire: NotRequired[dict[str, Any]]  # What the provider wants to see again in the next request.
    # `held` once the gate stops it, `pending` once the request is out, then the decision's status.
    approval: NotRequired[str]
    request: NotRequired[dict[str, Any]]  # The approval, with its decision once there is one.
    child: NotRequired["Turn"]  # A sub-agent's turn, continued in place.


class Turn(TypedDict):
    """One message on its way to an answer."""

    id: str
    next: str  # The step to take; `paused` while approvals are awaited; `done` at the end.
    input: str
    context: dict[str, Any]
    messages: list[Any]  # Joined to the thread's when the turn ends or pauses.
    calls: list[Call]
    steps: list[dict[str, Any]]
    rounds: int  # Decisions of the model so far.
    tried: list[list[Any]]  # For each step that was a call: how it was asked, its round, may it recur.
    perception: dict[str, Any] | None
    skills: list[str]
    route: str | None
    plan: dict[str, Any] | None  # The rule that is in charge, and its notes.
    answer: str | None
    success: bool
    effects: list[str]  # The writing calls that this turn ran or reported.
    usage: dict[str, Any]
    citations: list[Any]
    degraded: list[dict[str, str]]
    artifacts: dict[str, Any]
    continues: NotRequired[bool]  # The input is already in the caller's messages.
    written: NotRequired[list[str]]  # The tool of each write that succeeded, sub-agents' included.
    report: NotRequired[dict[str, Any]]  # Further keys for the result, such as a flow's payload.
    once: NotRequired[bool]  # Stop after one decision and its calls.
    served: NotRequired[bool]  # Its caller may ask for it again by its id, so the thread notes how it ended.


def new_turn(text: str, context: dict[str, Any]) -> Turn:
    return {
        "id": new_id(),
        "next": "perceive",
        "input": text,
        "context": context,
        "messages": [],
        "calls": [],
        "steps": [],
        "rounds": 0,
        "tried": [],
        "perception": None,
        "skills": [],
        "route": None,
        "plan": None,
        "answer": None,
        "success": True,
        "effects": [],
        "usage": {"model_calls": 0, "input_tokens": 0, "output_tokens": 0},
        "citations": [],
        "degraded": [],
        "artifacts": {},
    }


def is_ready(call: Call) -> bool:
    """Whether a call can go ahead without anyone's decision."""
    if "child" in call:
        child = call["child"]
        return child["next"] != "paused" or any(map(is_ready, child["calls"]))
    return call.get("approval") not in ("held", "pending")


def is_frozen(call: Call) -> bool:
    """Approved, claimed or handed to a sub-agent: from then on, exactly these arguments run."""
    return "approval" in call or "effect" in call or "child" in call


def all_calls(turn: Turn) -> Iterator[Call]:
    """The calls of a turn, with a sub-agent's own calls in place of the call to it."""
    for call in turn["calls"]:
        yield from all_calls(call["child"]) if "child" in call else (call,)


def waiting_calls(turn: Turn) -> list[Call]:
    return [call for call in all_calls(turn) if not is_ready(call)]


class Thread:
    """A conversation. `messages` only grows, unless a caller's history replaces it."""

    __slots__ = ("id", "memo", "messages", "notes", "turns", "user_id", "variables")

    def __init__(self, thread_id: str, user_id: str | None) -> None:
        self.id = thread_id
        self.user_id = user_id
        self.messages: list[Message] = []
        self.turns: list[Turn] = []  # Running, paused, or left by a run that died.
        self.variables: dict[str, Any] = {}  # The user's per-conversation values.
        self.notes: dict[str, Any] = {}  # The package's own, such as the active skills.
        self.memo: dict[Any, Any] = {}  # Derived objects; never stored.
