"""Long-term memory, kept in Chroma and scoped by user."""

from __future__ import annotations

import builtins
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject, new_id
from ..retrieval.embedder import Embedder
from .clients import Server, checked_server
from .embedded import EmbeddedStore
from .entries import FORMAT, MemoryStoreError, Metadatas, checked_query, new_entries, scope_of
from .folder import Folder
from .index import UserIndex
from .selection import Selection
from .served import ServedStore
from .store import REINDEX, Store

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.retrievers import BaseRetriever

T = TypeVar("T")
DEFAULT_COLLECTION = "agent_memory"
_COLLECTION_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]{1,198}[A-Za-z0-9]")

_stores: weakref.WeakValueDictionary[tuple[object, ...], Store] = weakref.WeakValueDictionary()
_stores_lock = threading.Lock()


class VectorMemory:
    """Memories ranked by words and, given an embedding model, by meaning too.

    They are kept in `persist_directory`, on the Chroma server at `url`, or else in this object alone.
    Each `user_id` is a scope of its own, and so is None. Nothing is opened until it is needed.
    A server may ask for a `token`, and keep several `tenant`s and `database`s apart.
    """

    def __init__(
        self,
        embedding: Embeddings | None = None,
        persist_directory: str | os.PathLike[str] | None = None,
        collection_name: str = DEFAULT_COLLECTION,
        url: str | None = None,
        *,
        timeout: float = 10.0,
        token: str | None = None,
        tenant: str | None = None,
        database: str | None = None,
    ) -> None:
        if persist_directory is not None and url is not None:
            raise ConfigurationError("Give VectorMemory either persist_directory or url, not both.")
        server = checked_server(url, timeout, token, tenant, database)
        path = None if persist_directory is None else Path(persist_directory).expanduser().resolve()
        self.persist_directory = path
        self.collection_name = checked_collection_name(collection_name)
        self.url = server.url if server else None
        self._embedder = Embedder(embedding)
        self._store = _store_for(path, server, collection_name)
        self.writer = self._store.writer

    @property
    def embedding(self) -> Embeddings | None:
        return self._embedder.embedding

    def add(
        self,
        texts: str | Iterable[str],
        metadatas: Metadatas = None,
        *,
        user_id: str | None = None,
    ) -> None:
        """Store texts, in order. One that is already there is dated anew, and not stored twice.

        An ISO 8601 `date` in a text's metadata is taken as its date.
        """
        scope = scope_of(user_id)
        if entries := new_entries(texts, metadatas):
            self._settled(scope).add(None if user_id is None else str(user_id), entries, self._embedder)

    def search(self, query: str, top_k: int = 4, *, user_id: str | None = None) -> builtins.list[str]:
        """The user's best matches, a correction ahead of the fact that it replaces."""
        query = checked_query(query, top_k)
        found = self.select(query, user_id, lambda selection: selection.nearest(top_k)) if top_k else []
        return [entry.text for entry in found]

    def list(self, user_id: str | None = None) -> builtins.list[JsonObject]:
        """A user's memories, oldest first, each with `id`, `text`, `date` and `metadata`."""
        scope = scope_of(user_id)
        return [entry.to_dict() for entry in self._settled(scope).entries(scope)]

    def export(self, user_id: str | None = None) -> JsonObject:
        """All that is held on a user, as one JSON document."""
        return {"format": FORMAT, "user_id": user_id, "memories": self.list(user_id)}

    def users(self) -> dict[str | None, int]:
        """How many memories each user has."""
        return self._settled().users()

    def delete(self, ids: str | Iterable[str], *, user_id: str | None = None) -> int:
        """Erase those of a user's memories that have these ids, and return how many there were."""
        scope = scope_of(user_id)
        return self._settled(scope).delete(scope, {ids} if isinstance(ids, str) else set(ids))

    def forget(self, user_id: str | None) -> int:
        """Erase all of one user's memories, and return how many there were."""
        scope = scope_of(user_id)
        return self._settled(scope).delete(scope, None)

    def clear(self) -> None:
        """Erase the memories of every user."""
        self._settled().clear()

    def reindex(self, progress: Callable[[int, int], object] | None = None) -> int:
        """Embed every memory again with this object's model, calling `progress(done, total)` on the way.

        The old vectors stay in use until the new ones are complete, so an interruption loses nothing.
        """
        return self._settled().reindex(self._embedder, progress or (lambda done, total: None))

    def as_retriever(
        self, top_k: int = 4, *, user_id: str | None = None, search_kwargs: Mapping[str, int] | None = None
    ) -> BaseRetriever:
        """One user's memories as a LangChain retriever. `search_kwargs` may hold `k`, as in LangChain."""
        from .retriever import MemoryRetriever

        options = dict(search_kwargs or {})
        top_k = options.pop("k", top_k)
        if options:
            raise ConfigurationError(f"search_kwargs takes only 'k'; got {', '.join(options)}.")
        return MemoryRetriever(memory=self, top_k=top_k, user_id=user_id)

    def close(self) -> None:
        """Finish pending writes and let other processes have the folder. A later call opens it again."""
        self.writer.flush()
        self.writer.flush()  # A write may have left its delivery behind it.
        self._store.holders.discard(self)
        if not self._store.holders:
            self._store.close()

    def select(
        self, query: str, user_id: str | None, choose: Callable[[Selection], builtins.list[T]]
    ) -> builtins.list[T]:
        """For the package's own use: rank a user's memories, and let `choose` pick among them."""
        if not query:
            return []
        scope = scope_of(user_id)
        store = self._settled(scope)
        # Many turns are a user's first, and need no call of the embedding model.
        if not store.may_have(scope):
            return []
        vector = self._embedder.query(query)  # Before any lock is taken: it may be a call over the network.

        def look(index: UserIndex) -> builtins.list[T]:
            if not index.entries:
                return []
            if vector is not None:
                self._embedder.check(index.fingerprint or "", REINDEX)
            return choose(Selection(index, query, vector))

        return store.view(scope, self._embedder, look)

    def post(self, text: str, metadata: Mapping[str, object], user_id: str | None) -> None:
        """For the package's own use: make a memory safe in the folder now, and embed it later."""
        store = self._settled(scope_of(user_id))
        assert isinstance(store, EmbeddedStore)
        store.post(user_id, new_entries(text, metadata), self._embedder)

    def _settled(self, scope: str | None = None) -> Store:
        """The store, once it holds what the agent was still writing."""
        self._store.holders.add(self)
        if not self.writer.flush(scope):
            raise MemoryStoreError(
                "An earlier write to the memory hangs. Check the embedding model's service."
            )
        return self._store


def checked_collection_name(name: str) -> str:
    if not isinstance(name, str) or not _COLLECTION_NAME.fullmatch(name):
        raise ConfigurationError(
            "collection_name takes 3 to 200 ASCII letters, digits, dots, hyphens or underscores, "
            f"with a letter or digit at each end; got {name!r}."
        )
    return name


def _store_for(path: Path | None, server: Server | None, name: str) -> Store:
    """Objects that name one collection share a store, and so see each other's writes."""
    store: Store
    if server is not None:
        store = ServedStore(server, name)
    elif path is not None:
        store = EmbeddedStore(Folder(path, name), name)
    else:
        return EmbeddedStore(None, f"{name}-{new_id()}")
    with _stores_lock:
        return _stores.setdefault((os.getpid(), path, server, name), store)
