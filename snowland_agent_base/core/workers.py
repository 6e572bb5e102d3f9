"""The package's threads: daemon workers for blocking calls, and one background event loop.

Daemons, because a tool that hangs for ever must not keep the interpreter from exiting.
"""

import asyncio
import contextvars
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
IDLE_SECONDS = 20.0

_log = logging.getLogger("snowland")
_callbacks_lock = threading.Lock()


class Job(Generic[T]):
    """A result that arrives later, from any thread. Much lighter than `concurrent.futures.Future`."""

    __slots__ = ("_callbacks", "cancel", "done", "error", "value")

    def __init__(self) -> None:
        self.done = False
        self.value: T | None = None
        self.error: BaseException | None = None
        self.cancel: Callable[[], object] = _cannot_cancel
        self._callbacks: list[Callable[[], object]] = []

    def finish(self, value: T | None = None, error: BaseException | None = None) -> None:
        with _callbacks_lock:
            if self.done:
                return
            self.value, self.error, self.done = value, error, True
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            try:
                callback()
            except Exception:
                _log.exception("A job's callback failed")

    def when_done(self, callback: Callable[[], object]) -> None:
        with _callbacks_lock:
            if not self.done:
                self._callbacks.append(callback)
                return
        callback()

    def forget(self, callback: Callable[[], object]) -> None:
        with _callbacks_lock:
            if callback in self._callbacks:
                self._callbacks.remove(callback)

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return cast(T, self.value)


def _cannot_cancel() -> None:
    """A thread cannot be stopped; its result is simply not waited for."""


_Work = tuple[Job[Any], contextvars.Context, Callable[..., Any], tuple[Any, ...]]


class _Worker:
    __slots__ = ("wake", "work")

    def __init__(self, work: _Work) -> None:
        self.work: _Work | None = work
        self.wake = threading.Lock()
        self.wake.acquire()

    def serve(self) -> None:
        while True:
            self._perform()
            if not self.wake.acquire(timeout=IDLE_SECONDS):
                try:
                    _idle.remove(self)
                    return
                except ValueError:  # Picked just as it timed out.
                    self.wake.acquire()

    def _perform(self) -> None:
        job, context, function, args = cast(_Work, self.work)
        self.work = value = error = None
        try:
            value = context.run(function, *args)
        except BaseException as raised:
            error = raised
        job.finish(value, error)
        _idle.append(self)


_idle: list[_Worker] = []


def spawn(function: Callable[..., T], *args: Any) -> Job[T]:
    """Run a blocking function on a worker. Work never queues: with no idle worker, one more starts."""
    job: Job[T] = Job()
    work = (job, contextvars.copy_context(), function, args)
    try:
        worker = _idle.pop()
    except IndexError:
        threading.Thread(target=_Worker(work).serve, name="snowland-worker", daemon=True).start()
    else:
        worker.work = work
        worker.wake.release()
    return job


_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()
_tasks: set[asyncio.Task[None]] = set()


def background_loop() -> asyncio.AbstractEventLoop:
    """The loop on which async tools and middleware run when their caller has none."""
    global _loop
    with _loop_lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="snowland-loop", daemon=True).start()
        return _loop


def spawn_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> Job[T]:
    """Run an awaitable as a task of `loop`, from any thread."""
    job: Job[T] = Job()
    tasks: list[asyncio.Task[None]] = []

    def start() -> None:
        task = loop.create_task(_complete(job, awaitable))
        tasks.append(task)
        _tasks.add(task)  # A loop holds its tasks only weakly.
        task.add_done_callback(ended)

    def ended(task: asyncio.Task[None]) -> None:
        _tasks.discard(task)
        tasks.clear()
        if not job.done:  # Cancelled before its first step.
            if asyncio.iscoroutine(awaitable):
                awaitable.close()
            job.finish(error=asyncio.CancelledError())

    def cancel() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])

    job.cancel = cancel
    if asyncio._get_running_loop() is loop:
        start()
    else:
        loop.call_soon_threadsafe(start)
    return job


async def _complete(job: Job[T], awaitable: Awaitable[T]) -> None:
    try:
        value = await awaitable
    except GeneratorExit:  # Collected with its loop, maybe while this thread holds the callbacks' lock.
        raise
    except BaseException as error:
        job.finish(error=error)
    else:
        job.finish(value)


def later(seconds: float, function: Callable[[], object]) -> None:
    """Call a quick function after a delay."""
    loop = background_loop()
    loop.call_soon_threadsafe(loop.call_later, seconds, function)


def _forget_threads() -> None:
    """A forked child has none of its parent's threads."""
    global _loop, _loop_lock, _callbacks_lock
    _idle.clear()
    _loop, _loop_lock, _callbacks_lock = None, threading.Lock(), threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
