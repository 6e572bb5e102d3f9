"""The package's use of Chroma: three kinds of client, and memories as the rows of a collection."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.plain import new_id
from ..core.workers import spawn
from ..retrieval import unit_vectors
from ..retrieval.embedder import BATCH, Embedder
from .entries import FORMAT, Entry, check_format

if TYPE_CHECKING:
    from ..retrieval.ranking import Scores

PAGE = 2000  # Chroma takes 5,461 rows at most.
# Ranking is exact and done in the process, so Chroma's approximate graph is built as cheaply as it allows.
_CONFIGURATION = {"hnsw": {"space": "cosine", "ef_construction": 16, "max_neighbors": 8}}

Progress = Callable[[int, int], object]


def _chromadb() -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import chromadb

    return chromadb, chromadb.config.Settings(anonymized_telemetry=False)


def embedded_client(folder: Path | None) -> Any:
    chromadb, settings = _chromadb()
    return chromadb.PersistentClient(str(folder), settings) if folder else chromadb.EphemeralClient(settings)


def server_client(url: str, timeout: float) -> Any:
    import httpx

    chromadb, settings = _chromadb()
    # Chroma's client has no timeout, and its constructor already makes requests.
    httpx.get(f"{url}/api/v2/heartbeat", timeout=timeout).raise_for_status()
    parts = urlsplit(url)
    secure = parts.scheme == "https"
    job = spawn(
        lambda: chromadb.HttpClient(url, parts.port or (443 if secure else 80), secure, None, settings)
    )
    if not waiting.finish(waiting.wait_for(job, timeout)):
        raise TimeoutError(f"no reply in {timeout:g} s")
    client = job.result()
    client._server._session.timeout = httpx.Timeout(timeout)
    return client


def is_missing(error: Exception) -> bool:
    """Whether the collection is gone, as it is once another worker has cleared or reindexed it."""
    return type(error).__name__ == "NotFoundError"


class Rows:
    """One collection. It is created by the first write, which fixes its embedding model.

    On a server, each user also has a marker row whose `revision` changes with every write, so that a
    worker can check its copy with one read by id.
    """

    def __init__(self, client: Any, name: str, *, served: bool = False) -> None:
        self._client, self._name, self._served = client, name, served
        self._staging = f"{name}.reindexing"
        self._collection: Any = None
        self.fingerprint: str | None = None
        self.find()

    @property
    def stamp(self) -> str:
        """Changes when the collection is replaced, or is opened through a server."""
        if self._collection is None:
            return "none"
        return f"{self._collection.id} {self._collection.metadata.get('served')}"

    def find(self) -> None:
        collection = self._named(self._name)
        if collection is None and (staged := self._named(self._staging)) is not None:
            staged.modify(name=self._name)  # A reindex stopped between its last two steps.
            collection = staged
        self._adopt(collection)

    def _named(self, name: str) -> Any:
        try:
            return self._client.get_collection(name, embedding_function=None)
        except Exception as error:
            if is_missing(error):
                return None
            raise

    def _adopt(self, collection: Any) -> None:
        if collection is not None:
            metadata = collection.metadata or {}
            if "snowland_format" not in metadata:
                raise ConfigurationError(
                    f"The Chroma collection {self._name!r} was not made by VectorMemory. "
                    "Choose another collection_name."
                )
            check_format(metadata["snowland_format"], f"The memory collection {self._name!r}")
            if self._served:
                collection.modify(metadata={**metadata, "served": new_id()})
        self._collection = collection
        self.fingerprint = None if collection is None else collection.metadata["embedding"]

    def _created(self, name: str, fingerprint: str) -> Any:
        metadata = {"snowland_format": FORMAT, "embedding": fingerprint}
        return self._client.get_or_create_collection(
            name, configuration=_CONFIGURATION, metadata=metadata, embedding_function=None
        )

    def create(self, fingerprint: str) -> None:
        self._adopt(self._created(self._name, fingerprint))

    def drop(self) -> None:
        self._drop(self._staging)  # First, or it would be taken for a finished reindex.
        self._drop(self._name)
        self._adopt(None)

    def _drop(self, name: str) -> None:
        if self._named(name) is not None:
            self._client.delete_collection(name)

    def revision(self, scope: str) -> str | None:
        marker = self._collection.get(ids=[scope], include=["metadatas"])["metadatas"]
        return str(marker[0]["revision"]) if marker else None

    def ids(self, scope: str) -> set[str]:
        if self._collection is None:
            return set()
        return set(self._collection.get(where={"scope": scope}, include=[])["ids"]) - {scope}

    def read(self, ids: Sequence[str]) -> tuple[list[Entry], Scores | None]:
        entries: list[Entry] = []
        vectors: list[Any] = []
        include = ["documents", "metadatas", *(["embeddings"] if self.fingerprint else [])]
        for page in _pages(ids):
            rows = self._collection.get(ids=page, include=include)
            for key, text, fields in zip(rows["ids"], rows["documents"], rows["metadatas"], strict=True):
                entries.append(Entry(fields["time"], key, text, fields["metadata"]))
            vectors.extend(rows["embeddings"] if self.fingerprint else ())
        return entries, unit_vectors(vectors) if vectors else None

    def write(
        self, scope: str, user_id: str | None, entries: Sequence[Entry], vectors: Scores | None
    ) -> None:
        owner = {"scope": scope, "user_id": json.dumps(user_id)}
        for start in range(0, len(entries), PAGE):
            page = entries[start : start + PAGE]
            ids = [entry.id for entry in page]
            texts: list[str | None] = [entry.text for entry in page]
            fields = [{**owner, "time": entry.time, "metadata": entry.metadata} for entry in page]
            rows = _placeholders(ids) if vectors is None else list(vectors[start : start + PAGE])
            if self._served:  # In the same batch, so that no write goes unannounced.
                ids, texts, rows = [*ids, scope], [*texts, None], [*rows, rows[0]]
                fields.append({"scope": scope, "revision": new_id()})
            self._collection.upsert(ids=ids, documents=texts, metadatas=fields, embeddings=rows)

    def delete(self, scope: str, ids: Sequence[str]) -> None:
        """The marker goes too: without one, every worker compares ids."""
        for collection in filter(None, (self._collection, self._named(self._staging))):
            for page in _pages(ids):
                collection.delete(ids=[*page, scope])

    def users(self) -> dict[str | None, int]:
        counts: dict[str | None, int] = {}
        for page in _pages(_all_ids(self._collection)):
            for fields in self._collection.get(ids=page, include=["metadatas"])["metadatas"]:
                if "user_id" in fields:
                    user_id = json.loads(fields["user_id"])
                    counts[user_id] = counts.get(user_id, 0) + 1
        return counts

    def is_empty(self) -> bool:
        return self._collection is None or not self._collection.count()

    def reindex(self, embedder: Embedder, progress: Progress) -> int:
        """Copy every row, with a new vector, to a collection that replaces this one once it is whole."""
        if self._collection is None:
            return 0
        self._drop(self._staging)
        copy = self._created(self._staging, embedder.fingerprint())
        copied: set[str] = set()
        # Again until nothing is new, for what workers write or erase meanwhile.
        while (present := set(_all_ids(self._collection))) != copied:
            for page in _pages(sorted(copied - present)):
                copy.delete(ids=page)
            copied &= present
            for page in _pages(sorted(present - copied), BATCH):
                rows = self._collection.get(ids=page, include=["documents", "metadatas"])
                if ids := rows["ids"]:
                    vectors = embedder.documents(rows["documents"])
                    embeddings = _placeholders(ids) if vectors is None else vectors
                    copy.add(ids, embeddings, metadatas=rows["metadatas"], documents=rows["documents"])
                copied.update(page)
                progress(len(copied), len(present))
        self._client.delete_collection(self._name)
        with suppress(Exception):  # Whoever looks for the collection next finishes the renaming.
            copy.modify(name=self._name)
        self.find()
        return len(copied)


def _all_ids(collection: Any) -> list[str]:
    """The ids of all memories, without the markers."""
    ids: list[str] = []
    for offset in count(0, 10 * PAGE) if collection is not None else ():
        page = collection.get(include=[], limit=10 * PAGE, offset=offset)["ids"]
        ids += [key for key in page if len(key) != _MARKER_LENGTH]
        if len(page) < 10 * PAGE:
            break
    return ids


_MARKER_LENGTH = 32  # A marker's id is its scope; a memory's is shorter.


def _pages(ids: Sequence[str], size: int = PAGE) -> Iterator[list[str]]:
    return (list(ids[start : start + size]) for start in range(0, len(ids), size))


def _placeholders(ids: Sequence[str]) -> list[Any]:
    """Chroma wants a vector for every row, and is slow when all are equal."""
    return [[byte - 127.5 for byte in zlib.crc32(key.encode()).to_bytes(4)] for key in ids]
