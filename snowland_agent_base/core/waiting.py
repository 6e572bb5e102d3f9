"""The one place where sync and async differ.

The package is written once, as coroutines that wait only through this module. Awaited on an event loop,
these functions yield to it. Driven by `finish`, they block instead, so the coroutine never suspends and
needs no loop.
"""

import asyncio
import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from .errors import Aborted
from .workers import Job, background_loop, spawn, spawn_on

T = TypeVar("T")
_running_loop = asyncio._get_running_loop


class _Driver(threading.local):
    # The loop that was running when `finish` began (None if none was), or False outside `finish`.
    loop: object = False


_driver = _Driver()


def blocking() -> bool:
    """Whether the current coroutine is driven by `finish`."""
    return _driver.loop is _running_loop()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine of this package to its end on the calling thread, even inside a running loop."""
    outer, _driver.loop = _driver.loop, _running_loop()
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    finally:
        _driver.loop = outer
    coroutine.close()
    raise RuntimeError("A synchronous run awaited an event loop directly; wrap that in run.wait(...).")


def start(awaitable: Awaitable[T]) -> Job[T]:
    """Start an awaitable that needs a real event loop."""
    running = _running_loop()
    if running is not None and not blocking():
        return spawn_on(running, awaitable)
    loop = background_loop()
    if loop is running:  # A sync run inside an async tool: this thread is about to block that very loop.
        return spawn(asyncio.run, _awaited(awaitable))
    return spawn_on(loop, awaitable)


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def fork(coroutine: Coroutine[Any, Any, T]) -> Job[T]:
    """Start a coroutine of this package beside the current one."""
    return spawn(finish, coroutine) if blocking() else start(coroutine)


async def wait_for(job: Job[Any], timeout: float | None = None, abort: Job[None] | None = None) -> bool:
    """Wait for a job, which goes on regardless. False on timeout; `Aborted` if `abort` comes first."""
    if job.done:
        return True
    if blocking():
        _block(job, timeout, abort)
    else:
        await _suspend(job, timeout, abort)
    if not job.done and abort is not None and abort.done:
        raise Aborted
    return job.done


def _block(job: Job[Any], timeout: float | None, abort: Job[None] | None) -> None:
    gate = threading.Lock()
    gate.acquire()
    wake = gate.release if abort is None else lambda: _release(gate)
    job.when_done(wake)
    if abort is not None:
        abort.when_done(wake)
    gate.acquire(timeout=-1 if timeout is None else min(max(timeout, 0), threading.TIMEOUT_MAX))
    _unsubscribe(wake, job, abort)


def _release(gate: threading.Lock) -> None:
    with suppress(RuntimeError):  # The job and the abort both came.
        gate.release()


async def _suspend(job: Job[Any], timeout: float | None, abort: Job[None] | None) -> None:
    loop = asyncio.get_running_loop()
    gate = loop.create_future()

    def wake() -> None:
        if _running_loop() is loop:
            if not gate.done():
                gate.set_result(None)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(wake)

    job.when_done(wake)
    if abort is not None:
        abort.when_done(wake)
    timer = None if timeout is None else loop.call_later(timeout, wake)
    try:
        await gate
    finally:
        if timer is not None:
            timer.cancel()
        _unsubscribe(wake, job, abort)


def _unsubscribe(wake: Callable[[], object], job: Job[Any], abort: Job[None] | None) -> None:
    if not job.done:
        job.forget(wake)
    if abort is not None:
        abort.forget(wake)


async def join(job: Job[T], abort: Job[None] | None = None) -> T:
    """A job's result. If the wait is aborted or cancelled, so is the job, where that is possible."""
    try:
        await wait_for(job, None, abort)
    except BaseException:
        job.cancel()
        raise
    return job.result()


async def call(function: Callable[..., T], *args: Any, abort: Job[None] | None = None) -> T:
    """Call a blocking function without blocking an event loop."""
    if abort is None and blocking():
        return function(*args)
    return await join(spawn(function, *args), abort)


async def wait(awaitable: Awaitable[T], abort: Job[None] | None = None) -> T:
    """Await something that needs a real event loop."""
    if abort is None and not blocking():
        return await awaitable
    return await join(start(awaitable), abort)


async def call_either(function: Callable[..., Any], *args: Any, abort: Job[None] | None = None) -> Any:
    """Call a user's function, which may be sync or async."""
    if inspect.iscoroutinefunction(function):
        return await wait(function(*args), abort)
    value = await call(function, *args, abort=abort)
    return await wait(value, abort) if inspect.isawaitable(value) else value


async def sleep(seconds: float, abort: Job[None] | None = None) -> None:
    await wait_for(Job(), seconds, abort)


async def gather(coroutines: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """Run coroutines of this package side by side. All of them end before the first error is raised."""
    jobs = [fork(coroutine) for coroutine in coroutines]
    try:
        for job in jobs:
            await wait_for(job)
    except BaseException:
        for job in jobs:
            job.cancel()
        raise
    return [job.result() for job in jobs]


class KeyedLock:
    """One first-come, first-served lock per key, shared by threads and event loops alike."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._queues: dict[str, deque[Job[None]]] = {}

    async def acquire(self, key: str, timeout: float, abort: Job[None] | None = None) -> bool:
        with self._mutex:
            queue = self._queues.get(key)
            if queue is None:
                self._queues[key] = deque()
                return True
            ticket: Job[None] = Job()
            queue.append(ticket)
        granted = False
        try:
            granted = await wait_for(ticket, timeout, abort)
        finally:
            if not granted:
                self._withdraw(key, queue, ticket)
        return granted

    def _withdraw(self, key: str, queue: deque[Job[None]], ticket: Job[None]) -> None:
        with self._mutex:
            if ticket in queue:
                queue.remove(ticket)
                return
        self.release(key)  # Its turn came just as it gave up.

    def release(self, key: str) -> None:
        with self._mutex:
            queue = self._queues[key]
            if not queue:
                del self._queues[key]
                return
            ticket = queue.popleft()
        ticket.finish()
