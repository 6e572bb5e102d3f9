"""The one place that uses names which LangGraph and psycopg do not promise to keep.

Each function is here because no public interface gives the same. `tests/interop/test_unofficial.py` tries
each against the installed release, and names the one that has changed.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver

Configurable = Mapping[str, object]

_UUID_TICKS_BEFORE_1970 = 0x01B21DD213814000


def lent_saver(configurable: Configurable) -> "BaseCheckpointSaver[str] | None":
    """The checkpointer that a parent graph or a server hands down to the graph that it runs."""
    return cast("BaseCheckpointSaver[str] | None", configurable.get("__pregel_checkpointer"))


def started_from(configurable: Configurable) -> float | None:
    """If the outermost graph was told to start from a checkpoint, when that was made, in epoch seconds."""
    checkpoint_id = getattr(configurable.get("__pregel_replay_state"), "checkpoint_id", None)
    if checkpoint_id is None:
        return None
    from langgraph.checkpoint.base.id import UUID

    return (UUID(checkpoint_id).time - _UUID_TICKS_BEFORE_1970) / 1e7


def answering(replies: Sequence[object]) -> dict[str, object]:
    """A `configurable` under which `interrupt()` returns these replies in order, and then raises."""
    scratchpad = SimpleNamespace(
        interrupt_counter=itertools.count().__next__,
        resume=list(replies),
        get_null_resume=lambda consume=False: None,
    )
    return {"__pregel_scratchpad": scratchpad, "__pregel_send": lambda writes: None}


def streams_messages(handlers: Sequence[object]) -> bool:
    """Whether one of these callback handlers serves `stream_mode="messages"`."""
    kinds = (kind for handler in handlers for kind in type(handler).__mro__)
    return any(kind.__name__ == "StreamMessagesHandler" for kind in kinds)


def pool_configure(pool: object) -> Callable[[object], object] | None:
    """The `configure=` function with which a psycopg pool prepares each connection."""
    return cast(Callable[[object], object] | None, vars(pool)["_configure"])
