"""The seam between the kernel and an agent: all that the five steps may ask of its layers and settings."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from ..core.cache import Caches
from ..core.plain import JsonObject
from ..core.redacting import Redactor
from ..tools import Invocation, Tool
from .calls import Approval, Call
from .choices import Choice
from .middleware import Hooks
from .records import ApprovalRecord, Observation
from .run import Listener, Run

T = TypeVar("T")
#: Asked with a tool's name and arguments: does this call need approval? It may be async.
Policy = Callable[[str, JsonObject], object]
#: Decides a request at once, so that nothing pauses. It may be async.
Approver = Callable[[ApprovalRecord], object]


class Agent(Protocol):
    """The documented settings of `run.agent` that the package itself reads."""

    name: str | None
    max_steps: int
    approval_tools: set[str]
    confirm_tools: set[str]
    approver: Approver | None
    thread_wait_seconds: float


class Toolbox(Protocol):
    """An agent's tools: its own, and those of its skills."""

    def offered(self, run: Run) -> Mapping[str, Tool]:
        """The tools that the model may call now."""

    def everything(self) -> Mapping[str, Tool]:
        """Also the tools of skills that are not active."""

    def why_missing(self, run: Run, name: str) -> str:
        """What to tell a model that called a tool which is not on offer."""

    async def perform(self, invocation: Invocation) -> Observation:
        """Run a call on the executor, with its timeout and retries."""


class Tracer(Protocol):
    """Awaits a piece of work inside a span."""

    async def agent(self, run: Run, work: Awaitable[None]) -> None: ...

    async def model(
        self, run: Run, work: Awaitable[T], name: str, llm: object, sent: Sequence[object]
    ) -> T: ...

    async def tool(self, run: Run, work: Awaitable[Observation], call: Call) -> Observation: ...


class Config(Protocol):
    """An agent as the kernel sees it. It holds nothing of any one run."""

    @property
    def agent(self) -> Agent: ...

    @property
    def tools(self) -> Toolbox: ...

    @property
    def approval_ttl(self) -> float | None: ...

    @property
    def takes_steering(self) -> bool:
        """False for a flow, which leaves the user's steering to the agents that are its nodes."""

    @property
    def redactors(self) -> tuple[Redactor, ...]: ...

    middleware: Hooks
    caches: Caches
    listeners: tuple[Listener, ...]
    tracer: Tracer | None

    def check(self) -> None:
        """Raise `ConfigurationError` if the agent cannot work as it is set up."""

    async def serve(self, run: Run) -> None:
        """Take steps until the turn ends or pauses: in a plain loop, or as a LangGraph graph."""

    async def perceive(self, run: Run) -> JsonObject | None:
        """The message's language, intent and entities. None if that layer is off, or has failed."""

    async def activate_skills(self, run: Run) -> None: ...

    async def decide(self, run: Run) -> Choice: ...

    async def required_approval(
        self, run: Run, tool: str, arguments: Callable[[], JsonObject]
    ) -> Approval | None:
        """What this agent's own policy demands of that call. `arguments` gives their typed values."""

    def output_of(self, run: Run, answer: str) -> JsonObject | None:
        """The validated object in an answer, if the turn has an output type."""

    async def learn(self, run: Run, answer: str) -> None:
        """Let rules and memory hear a successful answer."""
