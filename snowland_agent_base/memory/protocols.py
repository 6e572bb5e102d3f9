"""What an object needs in order to stand in for `VectorMemory` or `KnowledgeBase`."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from ..core.plain import JsonObject
from ..state.run import Run


@runtime_checkable
class Memory(Protocol):
    """Long-term memory. Each `user_id`, None included, must be a scope of its own.

    `agent.export_user` also calls `list(user_id)` if there is one, and `erase_user` needs `forget(user_id)`.
    """

    def add(
        self, texts: list[str], metadatas: list[JsonObject] | None = None, *, user_id: str | None = None
    ) -> object: ...

    def search(self, query: str, top_k: int = 4, *, user_id: str | None = None) -> Sequence[str]: ...


@runtime_checkable
class KnowledgeStore(Protocol):
    """A knowledge base. Each hit has `text`, and may have `id`, `source`, `score` and `metadata`.

    A store that also has `answer(question)`, as `KnowledgeBase` does, answers FAQs with no model call.
    """

    def search(self, query: str, top_k: int = 4) -> Sequence[Mapping[str, object]]: ...


class Recollection(Protocol):
    """A `Memory` as an agent uses it. The class that does this is imported only where there is a memory."""

    memory: Memory

    async def notes(self, run: Run) -> str: ...

    async def remember(self, run: Run, answer: str) -> None: ...

    def export_user(self, user_id: str, thread_ids: Sequence[str]) -> object: ...

    def erase_user(self, user_id: str, thread_ids: Sequence[str]) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...
