"""The bodies and queries that the service accepts."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from ....core.inputs import MAX_ID_CHARACTERS, MAX_INPUT_CHARACTERS
from ....core.plain import JsonObject
from ....writes.votes import MAX_REASON_CHARACTERS

Text = Annotated[str, Field(min_length=1, max_length=MAX_INPUT_CHARACTERS)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARACTERS, pattern=r"^[^\x00]*$")]
Remark = Annotated[str, Field(max_length=MAX_REASON_CHARACTERS)]


class Body(BaseModel):
    """Strict, because a lax reader would take "no" for a yes somewhere."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Query(BaseModel):
    """Lax, because a query's values are all text; and it ignores what proxies and browsers add."""


class File(Body):
    #: Base64, or a data URL.
    data: str
    name: Annotated[str, Field(max_length=1000)] | None = None


class Chat(Body):
    #: It may be empty beside `attachments`.
    message: Annotated[str, Field(max_length=MAX_INPUT_CHARACTERS)]
    thread_id: Id | None = None
    stream: bool = False
    attachments: list[File] = []


class Steering(Body):
    message: Text


class Decision(Body):
    approved: bool
    tool_input: JsonObject | None = None
    reason: Remark | None = None
    #: That of the record which the approver read. A vote on arguments that were edited since is refused.
    version: int | None = None


class Confirmation(Body):
    accepted: Annotated[bool, Field(validation_alias=AliasChoices("accepted", "confirmed", "approved"))]


class Handoff(Body):
    reason: Remark | None = None


class Taking(Body):
    force: bool = False


class HandBack(Body):
    note: Remark | None = None


class Settlement(Body):
    happened: bool
    result: object = None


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
    metadata: JsonObject | None = None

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


class Paged(Query):
    """`after` comes from the `Link` header of the page before."""

    limit: Annotated[int, Field(ge=1, le=500)] = 100
    after: Annotated[str, Field(max_length=2000)] | None = None


class EffectFilter(Paged):
    thread_id: Id | None = None
    user_id: Id | None = None
    tool: Id | None = None
    limit: Annotated[int, Field(ge=1, le=10_000)] = 1000


class ApprovalFilter(EffectFilter):
    """`mine` keeps the requests that your roles may decide."""

    status: Literal["pending", "decided", "approved", "rejected", "expired", "withdrawn"] = "pending"
    approver: Id | None = None
    search: Annotated[str, Field(max_length=200)] | None = None
    mine: bool = False


class InboxFilter(Paged):
    status: Literal["open", "waiting", "taken", "closed"] = "open"
    taken_by: Id | None = None
    user_id: Id | None = None
