"""What a decision hands to the loop: actions, and the plan of whoever is in charge."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import ConfigurationError
from ..core.plain import Json, JsonObject, canonical_json
from ..messages import Wire
from .records import ActionRecord, FlowReport, Route


@dataclass
class AgentAction:
    """One decision: call `tool` with `tool_input`, or give `final_answer`.

    With both `tool` and `final_answer`, the answer is given if the call succeeds.
    """

    thought: str = ""
    tool: str | None = None
    tool_input: dict[str, Any] = field(default_factory=dict)
    final_answer: str | None = None
    #: Set on the model's native calls only.
    wire: Wire | None = field(default=None, repr=False, compare=False, kw_only=True)

    @property
    def is_final(self) -> bool:
        """Whether this is an answer, with no call."""
        return self.final_answer is not None and not self.tool

    @property
    def signature(self) -> str:
        """Equal for calls that are spelt alike, by which a model that goes in circles is noticed."""
        return canonical_json([self.tool, self.tool_input])

    def to_dict(self) -> ActionRecord:
        """The action as a result's `steps` show it."""
        return {
            "thought": self.thought,
            "tool": self.tool,
            "tool_input": self.tool_input,
            "final_answer": self.final_answer,
        }


def checked_action(action: object) -> AgentAction:
    """What a user's rule, middleware or decision layer returned, provided that it can be carried out."""
    if not isinstance(action, AgentAction) or not (action.tool or action.final_answer is not None):
        raise ConfigurationError(f"Expected an AgentAction with a tool or a final answer; got {action!r}.")
    return action


@dataclass(frozen=True, slots=True)
class RulePlan:
    """A rule is in charge. A scenario also keeps its slots, its tools and its latest call's arguments."""

    rule: str
    slots: JsonObject = field(default_factory=dict)
    tools: Sequence[str] = ()
    arguments: JsonObject | None = None
    cache_ttl: float | None = None


@dataclass(frozen=True, slots=True)
class FlowPlan:
    """A flow is at `node`, or has ended. If that node is `called`, its outcome is the turn's last step."""

    node: str | None
    called: bool = False


@dataclass(frozen=True, slots=True)
class GraphPlan:
    """A user's LangGraph graph stopped to ask for `request`, during the turn's step number `after`."""

    checkpoints: Sequence[Sequence[str]]
    interrupt_id: str | None
    request: Json
    after: int


Plan = RulePlan | FlowPlan | GraphPlan


@dataclass(slots=True)
class Choice:
    """The value of one `decide` step. With no action and no answer, the loop decides again."""

    actions: Sequence[AgentAction] = ()
    #: Who decided. None leaves the turn's route as it is.
    route: Route | None = None
    #: Who stays in charge afterwards. None hands the turn to the model.
    plan: Plan | None = None
    #: Whether this counts against `max_steps`.
    uses_a_round: bool = False
    #: An answer that is nobody's action, such as a flow's.
    answer: str | None = None
    success: bool = True
    report: FlowReport | None = None
    #: Moderation refused the turn's messages, so they must never be sent again.
    withhold: bool = False
    #: Work was done that a crash must not repeat, so the turn is stored before it goes on.
    checkpoint: bool = False
