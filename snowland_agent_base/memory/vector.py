"""Long-term memory, kept in Chroma and scoped by user."""

from __future__ import annotations

import builtins
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from ..core.errors import ConfigurationError
from ..retrieval.embedder import Embedder
from .entries import FORMAT, Entry, MemoryStoreError, checked_query, new_entries, scope_of
from .index import UserIndex
from .selection import Selection
from .store import REINDEX, Store, store_for

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.retrievers import BaseRetriever

T = TypeVar("T")
DEFAULT_COLLECTION = "agent_memory"
_COLLECTION_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]{1,198}[A-Za-z0-9]")


class VectorMemory:
    """Memories ranked by words and, given an embedding model, by meaning too.

    They are kept in `persist_directory`, on the Chroma server at `url`, or else in this object alone.
    Each `user_id` is a scope of its own, and so is None. Nothing is opened until it is needed.
    """

    def __init__(
        self,
        embedding: Embeddings | None = None,
        persist_directory: str | os.PathLike[str] | None = None,
        collection_name: str = DEFAULT_COLLECTION,
        url: str | None = None,
        *,
        timeout: float = 10.0,
    ) -> None:
        if persist_directory is not None and url is not None:
            raise ConfigurationError("Give VectorMemory either persist_directory or url, not both.")
        if not isinstance(collection_name, str) or not _COLLECTION_NAME.fullmatch(collection_name):
            raise ConfigurationError(
                "collection_name takes 3 to 200 ASCII letters, digits, dots, hyphens or underscores, "
                f"with a letter or digit at each end; got {collection_name!r}."
            )
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise ConfigurationError(f"timeout must be a positive number of seconds; got {timeout!r}.")
        path = None if persist_directory is None else Path(persist_directory).expanduser().resolve()
        self.persist_directory, self.collection_name = path, collection_name
        self.url = None if url is None else _checked_url(url)
        self._embedder = Embedder(embedding)
        self._store = store_for(path, self.url, collection_name, timeout)

    @property
    def embedding(self) -> Embeddings | None:
        return self._embedder.embedding

    def add(
        self,
        texts: str | Iterable[str],
        metadatas: Sequence[Mapping[str, Any] | None] | Mapping[str, Any] | None = None,
        *,
        user_id: str | None = None,
    ) -> None:
        """Store texts, in order. One that is already there is dated anew, and not stored twice.

        An ISO 8601 `date` in a text's metadata is taken as its date.
        """
        scope, entries = scope_of(user_id), new_entries(texts, metadatas)
        if not entries:
            return
        store, user_id = self._settled(scope), None if user_id is None else str(user_id)
        if store.folder and store.is_guest():
            store.folder.post(scope, user_id, entries)
        else:
            self._write(user_id, entries)
            self._collect()

    def search(self, query: str, top_k: int = 4, *, user_id: str | None = None) -> builtins.list[str]:
        """The user's best matches, a correction ahead of the fact that it replaces."""
        query = checked_query(query, top_k)
        found = self._select(query, user_id, lambda selection: selection.nearest(top_k)) if top_k else []
        return [entry.text for entry in found]

    def list(self, user_id: str | None = None) -> builtins.list[dict[str, Any]]:
        """A user's memories, oldest first, each with `id`, `text`, `date` and `metadata`."""
        entries = self._view(scope_of(user_id), lambda index: index.entries[:], ranked=False)
        return [entry.to_dict() for entry in entries]

    def export(self, user_id: str | None = None) -> dict[str, Any]:
        """All that is held on a user, as one JSON document."""
        return {"format": FORMAT, "user_id": user_id, "memories": self.list(user_id)}

    def users(self) -> dict[str | None, int]:
        """How many memories each user has."""
        store = self._settled()
        counts = store.users()
        for user_id in {letter.user_id for letter in store.folder.letters()} if store.folder else ():
            counts[user_id] = len(self.list(user_id))
        return counts

    def delete(self, ids: str | Iterable[str], *, user_id: str | None = None) -> int:
        """Erase those of a user's memories that have these ids, and return how many there were."""
        scope = scope_of(user_id)
        store = self._settled(scope)
        ids = {ids} if isinstance(ids, str) else set(ids)
        waiting = self._withdraw(scope, lambda entry: entry.id in ids)
        return waiting + store.delete(scope, sorted(ids))

    def forget(self, user_id: str | None) -> int:
        """Erase all of one user's memories, and return how many there were."""
        scope = scope_of(user_id)
        store = self._settled(scope)
        count = self._withdraw(scope, lambda entry: True) + store.delete(scope, None)
        if store.folder:
            store.folder.discard_letters(f"{scope}-*.damaged")
        return count

    def clear(self) -> None:
        """Erase the memories of every user."""
        store = self._settled()
        store.clear()
        if store.folder:
            store.folder.discard_letters()

    def reindex(self, progress: Callable[[int, int], object] | None = None) -> int:
        """Embed every memory again with this object's model, calling `progress(done, total)` on the way.

        The old vectors stay in use until the new ones are complete, so an interruption loses nothing.
        """
        count = self._settled().reindex(self._embedder, progress or (lambda done, total: None))
        self._collect()
        return count

    def as_retriever(
        self, top_k: int = 4, *, user_id: str | None = None, search_kwargs: Mapping[str, Any] | None = None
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
        self._store.writer.flush()
        self._store.holders.discard(self)
        if not self._store.holders:
            self._store.close()

    def _settled(self, scope: str | None = None) -> Store:
        """The store, once it holds what the agent was still writing."""
        self._store.holders.add(self)
        if not self._store.writer.flush(scope):
            raise MemoryStoreError(
                "An earlier write to the memory hangs. Check the embedding model's service."
            )
        return self._store

    def _write(self, user_id: str | None, entries: Sequence[Entry]) -> None:
        self._store.prepare(self._embedder)
        vectors = self._embedder.documents([entry.text for entry in entries])
        self._store.write(scope_of(user_id), user_id, entries, vectors, self._embedder)

    def _collect(self, scope: str = "") -> None:
        """Store what other processes have left in the inbox."""
        folder = self._store.folder
        if folder and folder.letters(scope):
            with self._store.collecting:
                for letter in folder.letters(scope):
                    self._write(letter.user_id, letter.entries)
                    letter.path.unlink(missing_ok=True)

    def _withdraw(self, scope: str, unwanted: Callable[[Entry], bool]) -> int:
        """Erase entries from the inbox, which needs no embedding model."""
        folder, count = self._store.folder, 0
        if folder is None or self._store.is_guest():
            return 0
        with self._store.collecting:
            for letter in folder.letters(scope):
                kept = [entry for entry in letter.entries if not unwanted(entry)]
                count += len(letter.entries) - len(kept)
                if kept:
                    folder.post(scope, letter.user_id, kept)
                letter.path.unlink(missing_ok=True)
        return count

    def _select(
        self, query: str, user_id: str | None, choose: Callable[[Selection], builtins.list[T]]
    ) -> builtins.list[T]:
        scope = scope_of(user_id)
        if not query:
            return []
        vector = self._embedder.query(query)  # Before any lock is taken: it may be a call over the network.

        def look(index: UserIndex) -> builtins.list[T]:
            if not index.entries:
                return []
            if vector is not None:
                self._embedder.check(index.fingerprint or "", REINDEX)
            return choose(Selection(index, query, vector))

        return self._view(scope, look, ranked=vector is not None)

    def _view(self, scope: str, look: Callable[[UserIndex], T], *, ranked: bool) -> T:
        """Look at a user's memories, with those in the inbox. They get vectors only if `ranked`."""
        store = self._settled(scope)
        if store.folder is None:
            return store.view(scope, look)
        if ranked and not store.is_guest():
            self._collect(scope)
        # The inbox is read first: a letter that the owner takes meanwhile is then seen twice, not missed.
        waiting = [entry for letter in store.folder.letters(scope) for entry in letter.entries]
        index = store.guest_index(scope)
        if not waiting:
            return store.view(scope, look) if index is None else look(index)
        index = index or store.view(scope, UserIndex.copy)
        fresh, replaced = index.sift(waiting)
        added = [waiting[at] for at in fresh]
        if not ranked:
            index.vectors = None
        elif index.entries:
            self._embedder.check(index.fingerprint or "", REINDEX)
        else:
            index.fingerprint = self._embedder.fingerprint()
        index.change(added, self._embedder.documents([e.text for e in added]) if ranked else None, replaced)
        return look(index)


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, AttributeError):
        valid = False
    if not valid or "@" in parts.netloc or parts.query:
        raise ConfigurationError("url must look like http://localhost:8000, with no password or query.")
    return url.rstrip("/")
