"""The bodies and queries that the service accepts, and the answers that its OpenAPI document describes."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..core.inputs import MAX_ID_CHARACTERS, MAX_INPUT_CHARACTERS
from ..writes.votes import MAX_REASON_CHARACTERS

Text = Annotated[str, Field(min_length=1, max_length=MAX_INPUT_CHARACTERS)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARACTERS, pattern=r"^[^\x00]*$")]
Json = dict[str, Any]
Status = Literal["running", "waiting", "done", "failed"]


class Body(BaseModel):
    """Strict, because a lax reader would take "no" for a yes somewhere."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Query(BaseModel):
    """Lax, because a query's values are all text; and it ignores what proxies and browsers add."""


class Chat(Body):
    message: Text
    thread_id: Id | None = None
    stream: bool = False


class Steering(Body):
    message: Text


class Decision(Body):
    approved: bool
    tool_input: Json | None = None
    reason: Annotated[str, Field(max_length=MAX_REASON_CHARACTERS)] | None = None


class Settlement(Body):
    happened: bool
    result: Any = None


class CacheChoice(Body):
    level: Literal["all", "answers", "tools", "scenarios"] | None = None


class Search(Body):
    query: Annotated[str, Field(min_length=1, max_length=10_000)]
    top_k: Annotated[int, Field(ge=1, le=100)] = 4


class Document(Body):
    """`text`, or `question` and `answer`."""

    text: str | None = None
    question: str | None = None
    answer: str | None = None
    id: Id | None = None
    source: Annotated[str, Field(max_length=2000)] | None = None
    metadata: Json | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = [value is not None for value in (self.text, self.question, self.answer)]
        if given not in ([True, False, False], [False, True, True]):
            raise ValueError("A document has `text`, or `question` and `answer`")
        return self


class Documents(Body):
    documents: Annotated[list[Document | str], Field(min_length=1, max_length=1000)]


class ConfigUpdate(Body):
    """Only the fields that are sent change. Null removes a text or the approvals' expiry."""

    max_steps: Annotated[int, Field(ge=1, le=1000)] = 10
    system_prompt: Text | None = None
    fallback_answer: Text | None = None
    approval_ttl: Annotated[float, Field(gt=0, le=1e9)] | None = None
    tool_timeout: Annotated[float, Field(gt=0, le=86_400)] = 30.0
    tool_max_retries: Annotated[int, Field(ge=1, le=100)] = 3


class ThreadFilter(Query):
    thread_id: Id | None = None


class ApprovalFilter(ThreadFilter):
    status: Literal["pending", "decided"] = "pending"
    limit: Annotated[int, Field(ge=1, le=10_000)] = 1000


class Answer(BaseModel):
    """Later releases may add keys, and so do `details` and `debug`."""

    model_config = ConfigDict(extra="allow")


class Problem(Answer):
    code: str
    message: str
    request_id: str


class Failure(Answer):
    error: Problem


class Message(Answer):
    role: str
    content: str


class ApprovalSummary(Answer):
    id: str
    tool: str
    status: Literal["pending", "approved", "rejected", "expired"]
    thread_id: str
    run_id: str
    created_at: float
    expires_at: float | None


class Approval(ApprovalSummary):
    user_id: str | None
    tool_input: Json
    question: str


class ApprovalCase(Approval):
    messages: list[Message]
    parameters: Json | None


class Result(Answer):
    input: str
    answer: str | None
    success: bool
    route: str | None
    thread_id: str
    run_id: str
    interrupted: bool
    approvals: list[ApprovalSummary]
    messages: list[Message]
    steps: list[Json]
    usage: Json
    citations: list[Any]
    degraded: list[Json]


class Decided(Result):
    approval: Approval


class RunSummary(Answer):
    run_id: str
    status: Status


class RunState(RunSummary):
    thread_id: str
    result: Result | None


class Conversation(Answer):
    thread_id: str
    status: Literal["running", "waiting", "idle"]
    messages: list[Message]
    approvals: list[ApprovalSummary]
    runs: list[RunSummary]


class Identity(Answer):
    user_id: str
    roles: list[str]
    agent: str | None


class PanelSummary(Answer):
    id: str
    title: str


class Panel(PanelSummary):
    columns: list[str]
    rows: list[list[Any]]
    total_rows: int


class Effect(Answer):
    id: str
    thread_id: str
    user_id: str | None
    tool: str
    tool_input: Json
