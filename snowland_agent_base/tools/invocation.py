"""One validated call, as it is handed to the executor."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..core.plain import Json
from ..core.workers import Signal
from .tool import WRITING, Arguments, Effect, Tool


@dataclass(slots=True)
class Invocation:
    tool: Tool
    arguments: Arguments
    effect: Effect | None
    #: The idempotency key, which for a write is also its id in the ledger.
    key: str
    abort: Signal | None = None
    #: An earlier attempt under this key may have been carried out.
    is_in_doubt: bool = False
    #: Attempts at a write that were still running when we stopped waiting for them.
    unfinished: list[Future[object]] = field(default_factory=list)
    #: What the tool's calls of `interrupt()` return, in order.
    replies: Sequence[Json] = ()

    @property
    def writes(self) -> bool:
        return self.effect in WRITING
