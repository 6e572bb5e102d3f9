"""What an operator gives the service: who is asking, and the keyword options."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..core.errors import ConfigurationError
from ..core.inputs import Id, checked_context, checked_id
from ..core.plain import JsonObject, as_list

APPROVER = "approver"
STAFF = "staff"
ADMIN = "admin"
BRIDGE = "bridge"


@dataclass(frozen=True, init=False)
class Principal:
    """Who sent a request.

    The role `approver` decides approvals, `staff` takes conversations over, and `admin` opens `/admin`. A
    `bridge` speaks for the users that its chat completions name. Other roles count for approval policies.
    `context`, such as a tenant or a locale, becomes the run's context.
    """

    user_id: str
    roles: tuple[str, ...]
    context: JsonObject | None = field(hash=False)

    def __init__(
        self, user_id: Id, roles: Iterable[str] = (), context: Mapping[str, object] | None = None
    ) -> None:
        if user_id is None:  # All such callers would share one scope, and see each other's threads.
            raise ConfigurationError("A Principal needs a `user_id`; return None to refuse a request.")
        object.__setattr__(self, "user_id", checked_id(user_id, "user_id"))
        object.__setattr__(self, "roles", (roles,) if isinstance(roles, str) else tuple(roles))
        object.__setattr__(self, "context", None if context is None else checked_context(context))


Authenticate = Callable[[Mapping[str, str]], Principal | Awaitable[Principal | None] | None]


class Options(TypedDict, total=False):
    details: bool
    hold_tokens: bool | None
    debug: bool
    console: bool
    storage: Literal["memory"] | None
    max_runs: int
    max_runs_per_user: int | None
    max_streams: int
    max_streams_per_user: int | None
    max_body_bytes: int
    max_upload_bytes: int
    heartbeat_seconds: float
    recover_seconds: float | None
    drain_seconds: float


Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Settings(BaseModel):
    """The options, checked and with their defaults."""

    model_config = ConfigDict(extra="forbid", strict=True)

    details: bool = False
    hold_tokens: bool | None = None
    debug: bool = False
    console: bool = True
    storage: Literal["memory"] | None = None
    max_runs: Count = 1000
    max_runs_per_user: Count | None = 10
    max_streams: Count = 5000
    max_streams_per_user: Count | None = 50
    max_body_bytes: Count = 1_048_576
    max_upload_bytes: Count = 32_000_000
    heartbeat_seconds: Seconds = 15.0
    recover_seconds: Seconds | None = 2.0
    drain_seconds: Seconds = 30.0


def settings_from(options: Mapping[str, object]) -> Settings:
    try:
        return Settings.model_validate(dict(options))
    except ValidationError as error:
        raise ConfigurationError(f"The service's options are not valid. {causes(error.errors())}") from None


def causes(faults: Sequence[Mapping[str, object]]) -> str:
    """Each field that pydantic found at fault, without its value."""
    lines = []
    for fault in faults[:5]:
        name = ".".join(map(str, as_list(fault["loc"])))[:100]
        why = "There is no such field" if fault["type"] == "extra_forbidden" else str(fault["msg"])
        why = why.removeprefix("Value error, ")
        lines.append(f"`{name}`: {why}." if name else f"{why}.")
    return " ".join(lines)
