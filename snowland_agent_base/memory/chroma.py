"""Memories as the rows of a Chroma collection."""

from __future__ import annotations

import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, ClassVar, NamedTuple, cast

from ..core.errors import ConfigurationError
from ..core.plain import JsonObject, new_id
from ..retrieval import unit_vectors
from ..retrieval.embedder import BATCH, Embedder
from .clients import is_missing
from .entries import FORMAT, Entry, check_format

if TYPE_CHECKING:
    from chromadb import Collection
    from chromadb.api import ClientAPI
    from chromadb.api.collection_configuration import CreateCollectionConfiguration
    from chromadb.api.types import Include, Metadata

    from ..retrieval.ranking import Scores

PAGE = 2000  # Chroma takes 5,461 rows at most.
_MARKER_LENGTH = 32  # A marker's id is its scope; a memory's is shorter.
_SYNC_THRESHOLD = 1000  # After this many operations, Chroma saves its vectors and drops its write log.

Progress = Callable[[int, int], object]


class Row(NamedTuple):
    """A memory on its way into Chroma."""

    scope: str
    user_id: str | None
    entry: Entry
    vector: Scores | None


class Rows:
    """One collection. It is created by the first write, which fixes its embedding model.

    On a server, each user also has a marker row whose `revision` changes with every write, so that a
    worker can check its copy with one read by id.
    """

    made_by = "VectorMemory"
    # Ranking is exact and done in the process, so Chroma's graph is built as cheaply as it allows.
    graph: ClassVar[dict[str, int]] = {"ef_construction": 16, "max_neighbors": 8}

    def __init__(self, client: ClientAPI, name: str, *, served: bool = False) -> None:
        self._client = client
        self._name = name
        self._served = served
        self._staging = f"{name}.reindexing"
        self.collection: Collection | None = None
        self.fingerprint: str | None = None
        self.find()

    @property
    def stamp(self) -> str:
        """Changes when the collection is replaced, or is opened through a server."""
        if self.collection is None:
            return "none"
        return f"{self.collection.id} {self.collection.metadata.get('served')}"

    def find(self) -> None:
        collection = named_collection(self._client, self._name)
        if collection is None and (staged := named_collection(self._client, self._staging)) is not None:
            staged.modify(name=self._name)  # A reindex stopped between its last two steps.
            collection = staged
        self._adopt(collection)

    def _adopt(self, collection: Collection | None) -> None:
        if collection is not None:
            metadata = collection.metadata or {}
            if "snowland_format" not in metadata or metadata.get("made_by", Rows.made_by) != self.made_by:
                raise ConfigurationError(
                    f"The Chroma collection {self._name!r} was not made by {self.made_by}. "
                    "Choose another collection_name."
                )
            check_format(metadata["snowland_format"], f"The collection {self._name!r}")
            if self._served:
                collection.modify(metadata={**metadata, "served": new_id()})
        self.collection = collection
        self.fingerprint = None if collection is None else collection.metadata["embedding"]

    def _created(self, name: str, fingerprint: str) -> Collection:
        return self._client.get_or_create_collection(
            name,
            configuration=cast("CreateCollectionConfiguration", {"hnsw": {"space": "cosine", **self.graph}}),
            metadata={"snowland_format": FORMAT, "made_by": self.made_by, "embedding": fingerprint},
            embedding_function=None,
        )

    def vector_without_a_model(self, key: str, text: str) -> Scores:
        return _placeholder(key)

    def create(self, fingerprint: str) -> None:
        self._adopt(self._created(self._name, fingerprint))

    def drop(self) -> None:
        drop_collection(self._client, self._staging)  # First, or it would be taken for a finished reindex.
        drop_collection(self._client, self._name)
        self._adopt(None)

    def revision(self, scope: str) -> str | None:
        marker = self._get([scope], ["metadatas"])["metadatas"]
        return str(marker[0]["revision"]) if marker else None

    def ids(self, scope: str) -> set[str]:
        if self.collection is None:
            return set()
        return set(self.collection.get(where={"scope": scope}, include=[])["ids"]) - {scope}

    def read(self, ids: Sequence[str]) -> tuple[list[Entry], Scores | None]:
        entries: list[Entry] = []
        vectors: list[Scores] = []
        include: Include = ["documents", "metadatas"]
        if self.fingerprint:
            include.append("embeddings")
        for page in pages(ids):
            rows = self._get(page, include)
            for key, text, fields in zip(rows["ids"], rows["documents"], rows["metadatas"], strict=True):
                entries.append(Entry(fields["time"], key, text, fields["metadata"]))
            vectors.extend(rows["embeddings"] if self.fingerprint else ())
        return entries, unit_vectors(vectors) if vectors else None

    def _get(self, ids: list[str], include: Include) -> JsonObject:
        assert self.collection is not None
        return dict(self.collection.get(ids=ids, include=include))

    def write(self, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), PAGE):
            self._write_page(rows[start : start + PAGE])

    def _write_page(self, page: Sequence[Row]) -> None:
        assert self.collection is not None
        ids = [row.entry.id for row in page]
        texts: list[str | None] = [row.entry.text for row in page]
        vectors = [_placeholder(row.entry.id) if row.vector is None else row.vector for row in page]
        fields: list[Metadata] = [
            {"scope": scope, "user_id": json.dumps(user_id), "time": entry.time, "metadata": entry.metadata}
            for scope, user_id, entry, _ in page
        ]
        # The markers are in the same batch, so that no write goes unannounced.
        for scope in {row.scope for row in page} if self._served else ():
            ids.append(scope)
            texts.append(None)
            vectors.append(_blank(vectors[0]))
            fields.append({"scope": scope, "revision": new_id()})
        self.collection.upsert(ids, vectors, metadatas=fields, documents=cast("list[str]", texts))

    def delete(self, scopes: Sequence[str], ids: Sequence[str]) -> None:
        """The markers go too: without one, every worker compares ids."""
        for collection in self._collections() if ids else ():
            for page in pages(ids):
                doomed = [*page, *scopes]
                # Chroma only marks a vector as deleted, and much of a text can be worked out from it.
                found = collection.get(ids=doomed, limit=1, include=["embeddings"])["embeddings"]
                if found is not None and len(found):
                    collection.update(doomed, [_blank(found[0])] * len(doomed))
                collection.delete(ids=doomed)

    def drop_write_log(self) -> None:
        """Chroma has no call for this, so it is given enough deletions of nothing to do it by itself."""
        for collection in self._collections():
            collection.delete(ids=[f"nothing-{number}" for number in range(_SYNC_THRESHOLD + 1)])

    def _collections(self) -> list[Collection]:
        staged = named_collection(self._client, self._staging)
        return [collection for collection in (self.collection, staged) if collection is not None]

    def users(self) -> dict[str | None, int]:
        counts: Counter[str | None] = Counter()
        for page in pages(_all_ids(self.collection)):
            found = self._get(page, ["metadatas"])["metadatas"]
            counts.update(json.loads(fields["user_id"]) for fields in found if "user_id" in fields)
        return dict(counts)

    def is_empty(self) -> bool:
        return self.collection is None or not self.collection.count()

    def reindex(self, embedder: Embedder, progress: Progress) -> int:
        """Copy every row, with a new vector, to a collection that replaces this one once it is whole."""
        if self.collection is None:
            return 0
        drop_collection(self._client, self._staging)
        copy = self._created(self._staging, embedder.fingerprint())
        copied: set[str] = set()
        # Again until nothing is new, for what workers write or erase meanwhile.
        while (present := set(_all_ids(self.collection))) != copied:
            for page in pages(sorted(copied - present)):
                copy.delete(ids=page)
            copied &= present
            for page in pages(sorted(present - copied), BATCH):
                rows = self._get(page, ["documents", "metadatas"])
                if ids := rows["ids"]:
                    vectors = embedder.documents(rows["documents"])
                    stand_ins = map(self.vector_without_a_model, ids, rows["documents"])
                    embeddings = list(stand_ins if vectors is None else vectors)
                    copy.add(ids, embeddings, metadatas=rows["metadatas"], documents=rows["documents"])
                copied.update(page)
                progress(len(copied), len(present))
        self._client.delete_collection(self._name)
        with suppress(Exception):  # Whoever looks for the collection next finishes the renaming.
            copy.modify(name=self._name)
        self.find()
        return len(copied)


def named_collection(client: ClientAPI, name: str) -> Collection | None:
    try:
        return client.get_collection(name, embedding_function=None)
    except Exception as error:
        if is_missing(error):
            return None
        raise


def drop_collection(client: ClientAPI, name: str) -> None:
    if named_collection(client, name) is not None:
        client.delete_collection(name)


def _all_ids(collection: Collection | None) -> list[str]:
    """The ids of all memories, without the markers."""
    if collection is None:
        return []
    ids: list[str] = []
    for offset in count(0, 10 * PAGE):
        page = collection.get(include=[], limit=10 * PAGE, offset=offset)["ids"]
        ids += [key for key in page if len(key) != _MARKER_LENGTH]
        if len(page) < 10 * PAGE:
            break
    return ids


def pages(ids: Sequence[str], size: int = PAGE) -> Iterator[list[str]]:
    return (list(ids[start : start + size]) for start in range(0, len(ids), size))


def _placeholder(key: str) -> Scores:
    """Chroma wants a vector for every row, and is slow when all are equal."""
    return unit_vectors([byte - 127.5 for byte in zlib.crc32(key.encode()).to_bytes(4)])


def _blank(like: Sequence[float] | Scores) -> Scores:
    return unit_vectors([1.0] * len(like))
