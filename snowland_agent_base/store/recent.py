"""The threads that were used last."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """The latest values, by key. A value is taken out while in use, so it cannot be evicted meanwhile."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._values: OrderedDict[str, T] = OrderedDict()
        self._lock = threading.Lock()

    def take(self, key: str) -> T | None:
        with self._lock:
            return self._values.pop(key, None)

    def peek(self, key: str) -> T | None:
        return self._values.get(key)

    def keys(self) -> list[str]:
        with self._lock:
            return list(self._values)

    def put(self, key: str, value: T) -> None:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._limit:
                self._values.popitem(last=False)
