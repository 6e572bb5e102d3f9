"""What an operator gives the service: who is asking, and the keyword options."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..core.errors import ConfigurationError
from ..core.inputs import checked_id

APPROVER, ADMIN = "approver", "admin"


@dataclass(frozen=True, init=False)
class Principal:
    """Who sent a request. The role `approver` decides approvals; `admin` opens `/admin`."""

    user_id: str
    roles: tuple[str, ...]

    def __init__(self, user_id: Any, roles: Iterable[str] = ()) -> None:
        if user_id is None:  # All such callers would share one scope, and see each other's threads.
            raise ConfigurationError("A Principal needs a `user_id`; return None to refuse a request.")
        object.__setattr__(self, "user_id", checked_id(user_id, "user_id"))
        object.__setattr__(self, "roles", (roles,) if isinstance(roles, str) else tuple(roles))


Authenticate = Callable[[Mapping[str, str]], Principal | Awaitable[Principal | None] | None]


class Options(TypedDict, total=False):
    details: bool
    hold_tokens: bool | None
    debug: bool
    console: bool
    max_runs: int
    max_runs_per_user: int | None
    max_streams: int
    max_body_bytes: int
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
    max_runs: Count = 1000
    max_runs_per_user: Count | None = None
    max_streams: Count = 5000
    max_body_bytes: Count = 1_048_576
    heartbeat_seconds: Seconds = 15.0
    recover_seconds: Seconds | None = 2.0
    drain_seconds: Seconds = 30.0


def settings_from(options: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(dict(options))
    except ValidationError as error:
        raise ConfigurationError(f"The service's options are not valid. {causes(error)}") from None


def causes(error: ValidationError) -> str:
    """Each field at fault, without its value."""
    lines = []
    for fault in error.errors(include_url=False, include_input=False)[:5]:
        field = ".".join(map(str, fault["loc"]))[:100]
        why = "There is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
        why = why.removeprefix("Value error, ")
        lines.append(f"`{field}`: {why}." if field else f"{why}.")
    return " ".join(lines)
