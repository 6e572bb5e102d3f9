"""Deadlines for models. A client's own timeout bounds one wait, which a dripping server never lets end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.workers import Errand, spawn
from ..llm.errors import TimedOutError
from ..state.run import Run

T = TypeVar("T")

CALL_SECONDS = 300.0
TURN_SECONDS = 900.0
# A client may spend its timeout on each of three attempts, and a long stream takes longer than one wait.
_TIMEOUTS_IN_A_CALL = 5


class DeadlineError(TimedOutError):
    """A model's call, or the whole turn, has used up its time."""


@dataclass(slots=True)
class _Clock:
    """When this run first turned to a model. A pause ends a run, so waiting for people does not count."""

    started: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, slots=True)
class Deadlines:
    call: float | None = None
    turn: float = TURN_SECONDS

    def __post_init__(self) -> None:
        if not self.turn > 0 or not (self.call is None or self.call > 0):
            raise ConfigurationError("`model_timeout` and `turn_timeout` must be above 0 seconds.")

    def seconds_for(self, run: Run, own_timeout: float | None) -> float:
        """How long the next call may take. Raises `DeadlineError` if the turn has no time left."""
        left = run.local(_Clock).started + self.turn - time.monotonic()
        if left <= 0:
            raise DeadlineError(f"The turn took too long (turn_timeout={self.turn:g}).", "turn_timeout")
        return min(left, self.call or (own_timeout * _TIMEOUTS_IN_A_CALL if own_timeout else CALL_SECONDS))


async def call_within(run: Run, function: Callable[[], T], seconds: float) -> T:
    """Call a blocking function. A thread cannot be stopped, so a late one is left to end by itself."""
    if run.abort is not None or not waiting.blocking():
        return await _result(run, spawn(function), seconds)
    errand = Errand(function)
    if not errand.wait(seconds):
        raise _late(seconds)
    return errand.result()


async def wait_within(run: Run, awaitable: Awaitable[T], seconds: float) -> T:
    """Await on a real event loop, and cancel what is late."""
    if run.abort is not None:
        return await _result(run, waiting.start(awaitable), seconds)
    try:
        async with asyncio.timeout(seconds) as timeout:
            return await awaitable
    except TimeoutError:
        if timeout.expired():
            raise _late(seconds) from None
        raise


async def _result(run: Run, job: Future[T], seconds: float) -> T:
    try:
        if not await waiting.wait_for(job, seconds, run.abort):
            raise _late(seconds)
    except BaseException:
        job.cancel()
        raise
    return job.result()


def _late(seconds: float) -> DeadlineError:
    return DeadlineError(f"The model did not finish its reply within {seconds:.3g} s.", "timeout")
