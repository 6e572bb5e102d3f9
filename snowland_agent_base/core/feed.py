"""A growing list that any number of readers, sync or async, can follow from its start."""

from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from typing import Generic, TypeVar

from . import waiting
from .workers import Signal, fire

T = TypeVar("T")

PACE_SECONDS = 1.0


class Feed(Generic[T]):
    """`on_read` is called whenever a reader looks, so that the work which fills the feed can start lazily."""

    def __init__(self, on_read: Callable[[], object]) -> None:
        self.items: list[T] = []
        self.closed = False
        self.error: BaseException | None = None
        self._on_read = on_read
        self._readers = 0
        self._items_read = 0
        self._waits_for_readers = True
        self._grown: Signal = Future()
        self._progress: Signal = Future()

    def add(self, item: T) -> None:
        self.items.append(item)
        if self._readers:
            self._wake_readers()

    def close(self, error: BaseException | None = None) -> None:
        self.error = error
        self.closed = True
        if self._readers:
            self._wake_readers()

    def _wake_readers(self) -> None:
        grown = self._grown
        self._grown = Future()
        fire(grown)

    async def _has(self, position: int) -> bool:
        self._on_read()
        while True:
            # These are read before the length, so that nothing that is added meanwhile can be missed.
            grown = self._grown
            closed = self.closed
            if position < len(self.items):
                return True
            if closed and self.error is not None:
                raise self.error
            if closed:
                return False
            self._items_read = position
            fire(self._progress)
            await waiting.wait_for(grown)

    def __iter__(self) -> Iterator[T]:
        position = 0
        self._readers += 1
        try:
            while waiting.finish(self._has(position)):
                yield self.items[position]
                position += 1
        finally:
            self._leave()

    async def __aiter__(self) -> AsyncIterator[T]:
        position = 0
        self._readers += 1
        try:
            while await self._has(position):
                yield self.items[position]
                position += 1
        finally:
            self._leave()

    def _leave(self) -> None:
        self._readers -= 1
        fire(self._progress)

    def stop_waiting_for_readers(self) -> None:
        self._waits_for_readers = False
        fire(self._progress)

    async def caught_up(self, abort: Signal) -> None:
        """Wait until the readers have had every item. One that is too slow is never waited for again."""
        while self._readers:
            progress = self._progress = Future()
            is_behind = self._readers and self._items_read < len(self.items)
            if not (is_behind and self._waits_for_readers) or abort.done():
                return
            if not await waiting.wait_for(progress, PACE_SECONDS, abort):
                self._waits_for_readers = False
