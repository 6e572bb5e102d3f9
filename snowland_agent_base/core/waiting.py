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
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from .errors import Aborted
from .workers import Signal, background_loop, fire, running_loop, spawn, spawn_on

T = TypeVar("T")


class _Driver(threading.local):
    # The loop that was running when `finish` began (None if none was), or False outside `finish`.
    loop: object = False


_driver = _Driver()


def blocking() -> bool:
    """Whether the current coroutine is driven by `finish`."""
    return _driver.loop is running_loop()


def finish(coroutine: Coroutine[object, None, T]) -> T:
    """Run a coroutine of this package to its end on the calling thread, even inside a running loop."""
    outer = _driver.loop
    _driver.loop = running_loop()
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    finally:
        _driver.loop = outer
    coroutine.close()
    raise RuntimeError("A synchronous run awaited an event loop directly; wrap that in run.wait(...).")


def start(awaitable: Awaitable[T]) -> Future[T]:
    """Start an awaitable that needs a real event loop."""
    running = running_loop()
    if running is not None and not blocking():
        return spawn_on(running, awaitable)
    loop = background_loop()
    if loop is running:  # A sync run inside an async tool: this thread is about to block that very loop.
        return spawn(asyncio.run, _awaited(awaitable))
    return spawn_on(loop, awaitable)


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def fork(coroutine: Coroutine[object, None, T]) -> Future[T]:
    """Start a coroutine of this package beside the current one."""
    return spawn(finish, coroutine) if blocking() else start(coroutine)


async def wait_for(job: Future[Any], timeout: float | None = None, abort: Signal | None = None) -> bool:
    """Wait for a job, which goes on regardless. False on timeout; `Aborted` if `abort` comes first."""
    if job.done():
        return True
    watched = [job] if abort is None else [job, abort]
    if blocking():
        _block(watched, timeout)
    else:
        await _suspend(watched, timeout)
    if job.done():
        return True
    if abort is not None and abort.done():
        raise Aborted
    return False


async def wait_for_any(signals: Sequence[Signal], timeout: float | None = None) -> None:
    """Wait until one of the signals has fired, or the time is up."""
    if any(signal.done() for signal in signals):
        return
    if blocking():
        _block(list(signals), timeout)
    else:
        await _suspend(list(signals), timeout)


def _block(watched: list[Future[Any]], timeout: float | None) -> None:
    if timeout is not None:
        timeout = min(timeout, threading.TIMEOUT_MAX)
    if len(watched) > 1:
        futures.wait(watched, timeout, futures.FIRST_COMPLETED)
        return
    with suppress(TimeoutError):
        watched[0].exception(timeout)


# A future's callback cannot be removed, so one that is polled for days gets a single callback for all.
_sleepers: WeakKeyDictionary[Future[Any], set[Callable[[], None]]] = WeakKeyDictionary()


def _wake_sleepers(job: Future[Any]) -> None:
    for wake in list(_sleepers[job]):
        wake()


async def _suspend(watched: list[Future[Any]], timeout: float | None) -> None:
    loop = asyncio.get_running_loop()
    gate = loop.create_future()

    def open_gate() -> None:
        if not gate.done():
            gate.set_result(None)

    def wake() -> None:
        if running_loop() is loop:
            open_gate()
        elif not loop.is_closed():
            loop.call_soon_threadsafe(open_gate)

    for job in watched:
        mine = {wake}
        sleepers = _sleepers.setdefault(job, mine)
        if sleepers is mine:
            job.add_done_callback(_wake_sleepers)
        else:
            sleepers.add(wake)
            if job.done():
                wake()
    timer = None if timeout is None else loop.call_later(timeout, open_gate)
    try:
        await gate
    finally:
        if timer is not None:
            timer.cancel()
        for job in watched:
            _sleepers[job].discard(wake)


async def join(job: Future[T], abort: Signal | None = None) -> T:
    """A job's result. If the wait is aborted or cancelled, so is the job, where that is possible."""
    try:
        await wait_for(job, None, abort)
    except BaseException:
        job.cancel()
        raise
    return job.result()


async def call(function: Callable[..., T], *args: object, abort: Signal | None = None) -> T:
    """Call a blocking function without blocking an event loop."""
    if abort is None and blocking():
        return function(*args)
    return await join(spawn(function, *args), abort)


async def wait(awaitable: Awaitable[T], abort: Signal | None = None) -> T:
    """Await something that needs a real event loop."""
    if abort is None and not blocking():
        return await awaitable
    return await join(start(awaitable), abort)


async def call_either(function: Callable[..., Any], *args: object, abort: Signal | None = None) -> Any:
    """Call a user's function, which may be sync or async."""
    if inspect.iscoroutinefunction(function):
        return await wait(function(*args), abort)
    value = await call(function, *args, abort=abort)
    return await wait(value, abort) if inspect.isawaitable(value) else value


async def sleep(seconds: float, abort: Signal | None = None) -> None:
    await wait_for(Future(), seconds, abort)


async def gather(coroutines: Sequence[Coroutine[object, None, T]]) -> list[T]:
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
        self._queues: dict[str, deque[Signal]] = {}

    async def acquire(self, key: str, timeout: float, abort: Signal | None = None) -> bool:
        with self._mutex:
            queue = self._queues.get(key)
            if queue is None:
                self._queues[key] = deque()
                return True
            ticket: Signal = Future()
            queue.append(ticket)
        granted = False
        try:
            granted = await wait_for(ticket, timeout, abort)
        finally:
            if not granted:
                self._withdraw(key, queue, ticket)
        return granted

    def _withdraw(self, key: str, queue: deque[Signal], ticket: Signal) -> None:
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
        fire(ticket)
