"""The package's threads: daemon workers for blocking calls, and one background event loop.

`ThreadPoolExecutor` will not do. It joins its threads at exit, so a tool that hangs for ever would keep the
interpreter alive, and its work queues once the pool is full.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")
IDLE_SECONDS = 20.0

#: Something that happens once, such as an abort. Any thread or event loop can wait for it.
Signal = Future[None]


def fire(signal: Signal) -> None:
    """Set a signal, which may have been set before."""
    if not signal.done():
        with suppress(InvalidStateError):
            signal.set_result(None)


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The event loop that runs on this thread, if there is one."""
    # This name is in `asyncio.__all__`. Unlike `get_running_loop`, it does not raise for the usual case.
    return asyncio._get_running_loop()  # noqa: SLF001


class _Worker:
    """A thread that takes one piece of work after another, until it has been idle for a while."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.wake = threading.Lock()
        self.wake.acquire()

    def serve(self) -> None:
        while self.work is not None:
            self.work()
            self.work = None
            _idle.append(self)
            self._await_work()

    def _await_work(self) -> None:
        if self.wake.acquire(timeout=IDLE_SECONDS):
            return
        try:
            _idle.remove(self)
        except ValueError:  # It was picked just as it timed out.
            self.wake.acquire()


_idle: list[_Worker] = []


def spawn(function: Callable[..., T], *args: object) -> Future[T]:
    """Run a blocking function on a worker. Work never queues: with no idle worker, one more starts."""
    job, work = new_job(function, *args)
    _hand_over(work)
    return job


def new_job(function: Callable[..., T], *args: object) -> tuple[Future[T], Callable[[], None]]:
    """A call's future, and the work that makes the call in the present context, on any thread."""
    job: Future[T] = Future()
    job.set_running_or_notify_cancel()  # A thread cannot be stopped, so `cancel` must do nothing.
    return job, partial(_perform, job, partial(contextvars.copy_context().run, function, *args))


class Errand(Generic[T]):
    """A blocking call on a worker, for one thread to wait for. It costs half of what a future does."""

    __slots__ = ("_done", "_error", "_value")

    def __init__(self, function: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._done = threading.Lock()
        self._done.acquire()
        _hand_over(partial(contextvars.copy_context().run, self._perform, function))

    def _perform(self, function: Callable[[], T]) -> None:
        try:
            self._value = function()
        except BaseException as error:
            self._error = error
        self._done.release()

    def wait(self, seconds: float) -> bool:
        """False if the call has not ended in that time. It then goes on regardless."""
        return self._done.acquire(timeout=min(seconds, threading.TIMEOUT_MAX))

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value


def _hand_over(work: Callable[[], None]) -> None:
    try:
        worker = _idle.pop()
    except IndexError:
        threading.Thread(target=_Worker(work).serve, name="snowland-worker", daemon=True).start()
    else:
        worker.work = work
        worker.wake.release()


def _perform(job: Future[T], function: Callable[[], T]) -> None:
    try:
        value = function()
    except BaseException as error:
        job.set_exception(error)
    else:
        job.set_result(value)


_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()
_tasks: set[asyncio.Task[None]] = set()  # A loop holds its tasks only weakly.


def background_loop() -> asyncio.AbstractEventLoop:
    """The loop on which async tools and middleware run when their caller has none."""
    global _loop
    with _loop_lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="snowland-loop", daemon=True).start()
        return _loop


class _TaskFuture(Future[T]):
    """The result of a task. After `cancel` it is done only once the task has really ended."""

    def __init__(self, loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> None:
        super().__init__()
        self._loop = loop
        self._awaitable = awaitable
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = self._loop.create_task(self._complete())
        _tasks.add(self._task)
        self._task.add_done_callback(self._ended)

    def cancel(self) -> bool:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())
        return False

    async def _complete(self) -> None:
        try:
            value = await self._awaitable
        except GeneratorExit:  # The task was collected with its loop, so nobody waits for it.
            raise
        except BaseException as error:  # Raised in a task, a `SystemExit` would stop the shared loop.
            self.set_exception(error)
        else:
            self.set_result(value)

    def _ended(self, task: asyncio.Task[None]) -> None:
        _tasks.discard(task)
        self._task = None
        if not self.done():  # It was cancelled before its first step.
            if asyncio.iscoroutine(self._awaitable):
                self._awaitable.close()
            self.set_exception(asyncio.CancelledError())


def spawn_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> Future[T]:
    """Run an awaitable as a task of `loop`, from any thread."""
    job = _TaskFuture(loop, awaitable)
    if running_loop() is loop:
        job.start()
    else:
        loop.call_soon_threadsafe(job.start)
    return job


def later(seconds: float, function: Callable[[], object]) -> None:
    """Call a quick function after a delay."""
    loop = background_loop()
    loop.call_soon_threadsafe(loop.call_later, seconds, function)


def _forget_threads() -> None:
    """A forked child has none of its parent's threads."""
    global _loop, _loop_lock
    _idle.clear()
    _loop = None
    _loop_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
