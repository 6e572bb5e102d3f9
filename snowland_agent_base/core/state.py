"""What a conversation remembers, as plain JSON: a thread, its open turns, and their calls."""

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


class Call(TypedDict):
    """A tool call that has been decided on and has no outcome yet."""

    id: str  # Ours, never the provider's. Its approval and its effect carry the same id.
    tool: str
    tool_input: dict[str, Any]
    thought: str
    planned: NotRequired[bool]  # By a rule, so by the developer rather than by the model.
    wire: NotRequired[dict[str, Any]]  # What the provider wants to see again in the next request.
    # `held` once the gate stops it, `pending` once the request is out, then the decision's status.
    approval: NotRequired[str]
    decision: NotRequired[dict[str, Any]]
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
    rounds: int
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


def waiting_calls(turn: Turn) -> list[Call]:
    """The calls of a turn and of its sub-agents that wait for a decision."""
    found: list[Call] = []
    for call in turn["calls"]:
        if "child" in call:
            found += waiting_calls(call["child"])
        elif call.get("approval") in ("held", "pending"):
            found.append(call)
    return found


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
