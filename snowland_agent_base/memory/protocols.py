"""What an object needs in order to stand in for `VectorMemory` or `KnowledgeBase`."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Memory(Protocol):
    """Long-term memory. Each `user_id`, None included, must be a scope of its own."""

    def add(
        self, texts: list[str], metadatas: list[dict[str, Any]] | None = None, *, user_id: str | None = None
    ) -> object: ...

    def search(self, query: str, top_k: int = 4, *, user_id: str | None = None) -> Sequence[str]: ...


@runtime_checkable
class KnowledgeStore(Protocol):
    """A knowledge base. Each hit has `text`, and may have `id`, `source`, `score` and `metadata`.

    A store that also has `answer(question)`, as `KnowledgeBase` does, answers FAQs with no model call.
    """

    def search(self, query: str, top_k: int = 4) -> Sequence[Mapping[str, Any]]: ...
