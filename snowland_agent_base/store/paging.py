"""Listings in pages. Each begins after the last row of the one before, so all of them cost the same."""

import json
import math
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..core.errors import InputError
from ..core.text import storable
from .database import Row

T = TypeVar("T")

MAX_PAGE = 1_000_000


class Page(list[T]):
    """A list of records. While `next` is not None, pass it as `after=` to get those that follow."""

    def __init__(self, records: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(records)
        self.next = next


@dataclass(frozen=True, slots=True)
class Paging:
    """One page of rows that are ordered by the column `time`, and then by the unique column `key`."""

    time: str
    key: str
    latest_first: bool
    limit: int
    after: str | None

    def __post_init__(self) -> None:
        if type(self.limit) is not int or not 1 <= self.limit <= MAX_PAGE:
            raise InputError(
                f"`limit` must be a whole number from 1 to {MAX_PAGE:,}; got {self.limit!r:.40}."
            )

    @property
    def sql(self) -> str:
        """What follows a query's conditions. It takes `values`."""
        direction = "DESC" if self.latest_first else "ASC"
        order = f"ORDER BY {self.time} {direction}, {self.key} {direction} LIMIT ?"
        if self.after is None:
            return order
        beyond = "<" if self.latest_first else ">"
        return f"AND ({self.time}, {self.key}) {beyond} (?, ?) {order}"

    @property
    def values(self) -> tuple[object, ...]:
        # One row more than the limit shows whether another page follows.
        return (*self._position(), self.limit + 1)

    def _position(self) -> tuple[object, ...]:
        if self.after is None:
            return ()
        try:
            time, key = json.loads(urlsafe_b64decode(self.after))
            if math.isfinite(time) and isinstance(key, str):
                return float(time), storable(key)
        except (TypeError, ValueError, OverflowError, RecursionError):
            pass
        raise InputError("`after` must be the `next` of an earlier page.")

    def page(self, rows: Sequence[Row], record: Callable[[Row], T]) -> Page[T]:
        """`rows` may come from several queries, and so be unsorted or repeated."""
        distinct = {(row[self.time], row[self.key]): row for row in rows}
        positions = sorted(distinct, reverse=self.latest_first)
        page = Page(record(distinct[position]) for position in positions[: self.limit])
        if len(positions) > self.limit:
            page.next = urlsafe_b64encode(json.dumps(positions[self.limit - 1]).encode()).decode()
        return page
