"""Who runs the graph from `build()`: a script, a parent graph, or LangGraph's server."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph_sdk.auth.types import BaseUser, StudioUser

from ..core import unofficial
from ..core.attachments import AttachmentLimits
from ..core.inputs import Id, checked_id
from ..loop.entries import Request
from ..messages import Upload
from ..state.records import ApprovalRecord, Result
from ..store.durable import DurableStore
from ..wiring.config import Wiring
from ..wiring.stream import Stream

Saver = BaseCheckpointSaver[str]


class HostedAgent(Protocol):
    """The public part of a `GraphAgent` that its graph uses."""

    name: str | None
    wiring: Wiring
    thread_wait_seconds: float
    attachment_limits: AttachmentLimits

    @property
    def aresume(self) -> Callable[..., Awaitable[Stream[Awaitable[Result]]]]: ...

    def get_approval(self, approval_id: str) -> ApprovalRecord | None: ...

    def read_attachment(self, attachment_id: str, thread_id: Id) -> Upload | None: ...


@dataclass(frozen=True, slots=True)
class Access:
    """An agent on the storage that serves one caller."""

    agent: HostedAgent
    store: DurableStore
    #: Checks a message, as `run` does.
    request: Callable[..., Request]

    def may_write(self, tool_name: str) -> bool:
        tool = self.agent.wiring.tools.everything().get(tool_name)
        return tool is None or tool.effect != "read"


@dataclass(frozen=True, slots=True)
class Caller:
    """What one call's config says."""

    thread_id: str | None
    user_id: str | None
    checkpoint_id: str | None
    #: The parent's task that runs the graph, as `node:id|node:id`. It is empty if there is no parent.
    task: str
    #: Where LangGraph keeps the graph's state. With none, the agent's own thread is that state.
    saver: Saver | None
    is_server: bool
    #: Whether the server has authenticated `user_id`, so that nothing else may name a person.
    is_authenticated: bool
    approver: object
    roles: object

    @property
    def is_alone(self) -> bool:
        return not self.task and self.saver is None

    @property
    def node_path(self) -> str:
        return "/".join(part.partition(":")[0] for part in self.task.split("|"))


def caller_of(configs: Sequence[RunnableConfig | None], own_saver: object) -> Caller:
    """Later configs override earlier ones. One that names a thread leaves the surrounding graph."""
    given: dict[str, object] = {}
    for config in configs:
        given |= (config or {}).get("configurable", {})
    if "thread_id" not in given:
        given = ensure_config().get("configurable", {}) | given
    user = _authenticated(given.get("langgraph_auth_user"))
    return Caller(
        thread_id=checked_id(given.get("thread_id"), "thread_id"),
        # The server passes an empty text where there is no user.
        user_id=checked_id(user.identity if user else _unless_empty(given.get("user_id")), "user_id"),
        checkpoint_id=checked_id(given.get("checkpoint_id"), "checkpoint_id"),
        task=str(given.get("checkpoint_ns") or ""),
        saver=unofficial.lent_saver(given)
        or (own_saver if isinstance(own_saver, BaseCheckpointSaver) else None),
        is_server="graph_id" in given,
        is_authenticated=user is not None,
        approver=user.identity if user else given.get("approver"),
        roles=list(getattr(user, "permissions", None) or ()) if user else given.get("roles"),
    )


def _unless_empty(value: object) -> object:
    return None if value == "" else value


def _authenticated(user: object) -> BaseUser | None:
    """Studio's user is the developer, who plays both the customer and the approver."""
    if isinstance(user, StudioUser) or not getattr(user, "identity", None):
        return None
    return cast(BaseUser, user)
