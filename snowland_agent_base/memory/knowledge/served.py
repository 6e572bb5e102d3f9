"""A knowledge base on a Chroma server. Chroma finds the candidates, so no worker holds a copy.

Each passage is a row. An item's first row also says which questions it answers, and what it was made of.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, cast

from ...core.cache import digest
from ...core.plain import JsonObject
from ...retrieval import WordIndex, terms, unit_vectors
from ...retrieval.embedder import Embedder
from ...retrieval.words import written_key
from ..chroma import PAGE, Rows, pages
from ..clients import Link, Server
from ..store import fit_collection
from .items import Item
from .passages import REINDEX, Passage, best_hits
from .questions import Questions, plain_key, wordings

if TYPE_CHECKING:
    from chromadb.api.types import Metadata, Where

    from ...retrieval.ranking import Scores

NEAREST = 60  # Candidates by vector, beyond those that were asked for.
# A vector blurs a product code or a name, so the passages that hold a rare word of the query are added.
RARE = 20
WORDS_LOOKED_UP = 6
_HASHED_DIMENSIONS = 512
_NONE = "-"  # Chroma refuses an empty list, and keeps a key that an upsert leaves out.


class _Found(NamedTuple):
    row_id: str
    text: str
    fields: JsonObject


def _hashed_words(text: str) -> Scores:
    """Without an embedding model, a vector of its words lets Chroma find a passage."""
    vector = [0.0] * _HASHED_DIMENSIONS
    for term in set(terms(text)) or {""}:
        code = zlib.crc32(term.encode())
        vector[code % _HASHED_DIMENSIONS] += 1.0 if code >> 31 else -1.0
    return unit_vectors(vector)


def _row_id(item_id: str, number: int) -> str:
    return f"{digest(item_id).hex()}:{number}"


def _key(text: str) -> str:
    return digest(text).hex()


class _PassageRows(Rows):
    made_by = "KnowledgeBase"
    graph: ClassVar[dict[str, int]] = {"ef_construction": 200, "ef_search": 200, "max_neighbors": 32}

    def vector_without_a_model(self, key: str, text: str) -> Scores:
        return _hashed_words(text)

    def where(self, condition: JsonObject, limit: int | None = None) -> list[_Found]:
        if self.collection is None:
            return []
        found: list[_Found] = []
        while True:
            rows: JsonObject = dict(
                self.collection.get(where=cast("Where", condition), limit=limit or PAGE, offset=len(found))
            )
            found += map(_Found, rows["ids"], rows["documents"], rows["metadatas"])
            if limit or len(rows["ids"]) < PAGE:
                return found

    def first_rows(self, field: str, values: Sequence[str]) -> list[_Found]:
        conditions = ({"$and": [{"number": 0}, {field: {"$in": page}}]} for page in pages(values, 500))
        return [row for condition in conditions for row in self.where(condition)]

    def nearest(self, vector: Scores, count: int) -> dict[str, tuple[_Found, float]]:
        """By id, each row with its cosine."""
        assert self.collection is not None
        rows: JsonObject = dict(self.collection.query([vector], n_results=count))
        columns = (rows[name][0] for name in ("ids", "documents", "metadatas", "distances"))
        return {
            key: (_Found(key, text, fields), 1 - distance)
            for key, text, fields, distance in zip(*columns, strict=True)
            if fields is not None  # It was deleted during the query.
        }

    def put(self, found: Sequence[_Found], vectors: Sequence[Scores]) -> None:
        assert self.collection is not None
        for start in range(0, len(found), PAGE):
            page = found[start : start + PAGE]
            self.collection.upsert(
                [row.row_id for row in page],
                list(vectors[start : start + PAGE]),
                metadatas=[cast("Metadata", row.fields) for row in page],
                documents=[row.text for row in page],
            )


class ServedItems:
    def __init__(self, server: Server, name: str, embedder: Embedder) -> None:
        self._link = Link(server, lambda client: _PassageRows(client, name))
        self._embedder = embedder

    def put(self, items: Mapping[str, tuple[Item, str | None]], root: str | None) -> None:
        """Chroma has no transactions. New rows go in before old ones go out, and a repeat mends a failure."""
        attempt = self._link.attempt
        held = {row.fields["item"]: row for row in attempt(lambda rows: rows.first_rows("item", list(items)))}
        changed = [
            (item, file)
            for item, file in items.values()
            if item.id not in held or held[item.id].fields["version"] != _version(item, file)
        ]
        new = [row for item, file in changed for row in _rows_of(item, file)]
        # An item's first row goes last, since it says that the item is stored.
        new.sort(key=lambda row: row.fields["number"] == 0)
        if new:
            self._embedder.fingerprint()
            attempt(lambda rows: fit_collection(rows, self._embedder))
            self._embedder.check(attempt(lambda rows: rows.fingerprint) or "", REINDEX)
            embedded = self._embedder.documents([row.text for row in new])
            vectors = [_hashed_words(row.text) for row in new] if embedded is None else list(embedded)
            attempt(lambda rows: rows.put(new, vectors))
        counts = {row.fields["item"]: row.fields["count"] for row in new}
        stale = [
            _row_id(key, number)
            for key, count in counts.items()
            if key in held
            for number in range(count, held[key].fields["count"])
        ]
        stale += [key for row in attempt(lambda rows: _displaced(rows, items, root)) for key in _ids_of(row)]
        attempt(lambda rows: rows.delete([], stale))

    def answer(self, question: str) -> JsonObject | None:
        row = self._link.attempt(lambda rows: _faq(rows, question))
        if row is None:
            return None
        fields = row.fields
        return {"id": fields["item"], **{name: fields[name] for name in ("question", "answer", "source")}}

    def search(self, query: str, vector: Scores | None, top_k: int) -> list[JsonObject]:
        self._embedder.probe()
        return self._link.attempt(lambda rows: self._search(rows, query, vector, top_k))

    def _search(self, rows: _PassageRows, query: str, vector: Scores | None, top_k: int) -> list[JsonObject]:
        import numpy as np

        if rows.fingerprint is None:
            return []
        if not self._embedder.matches(rows.fingerprint):
            rows.find()  # Another worker may have reindexed it.
        self._embedder.check(rows.fingerprint or "", REINDEX)
        found = rows.nearest(_hashed_words(query) if vector is None else vector, top_k + NEAREST)
        farthest = min((cosine for _, cosine in found.values()), default=0.0)
        if len(found) == top_k + NEAREST:  # Otherwise these are all the passages that there are.
            found = {row.row_id: (row, farthest) for row in _with_rare_words(rows, query)} | found
        if faq := _faq(rows, query):
            found.setdefault(faq.row_id, (faq, farthest))
        if not found:
            return []
        words = WordIndex()
        passages = []
        for (_, text, fields), _ in found.values():
            words.add(terms(text.removeprefix("Q: ")))
            passages.append(Passage(fields["item"], text, fields["source"], fields["metadata"]))
        cosines = None if vector is None else np.array([cosine for _, cosine in found.values()], "f4")
        asked = list(found).index(faq.row_id) if faq else None
        return best_hits(passages, words, cosines, rows.fingerprint or "", query, asked, top_k)

    def delete(self, item_id: str) -> bool:
        def delete(rows: _PassageRows) -> bool:
            ids = [row.row_id for row in rows.where({"item": item_id})]
            rows.delete([], ids)
            return bool(ids)

        return self._link.attempt(delete)

    def stats(self) -> dict[str, int]:
        firsts = [row.fields for row in self._link.attempt(lambda rows: rows.where({"number": 0}))]
        faqs = sum(fields["question_key"] != _NONE for fields in firsts)
        return {"faqs": faqs, "documents": len(firsts) - faqs, "passages": sum(f["count"] for f in firsts)}

    def reindex(self) -> int:
        return self._link.attempt(lambda rows: rows.reindex(self._embedder, lambda done, total: None))

    def close(self) -> None:
        """Nothing is held that another process could need."""


def _version(item: Item, file: str | None) -> str:
    return digest([*item, file]).hex()


def _rows_of(item: Item, file: str | None) -> list[_Found]:
    texts = item.passages()
    rows = []
    for number, text in enumerate(texts):
        question = item.question if number == 0 else None
        asked_as = wordings(question, item.metadata) if question else []
        fields = {
            "item": item.id,
            "number": number,
            "count": len(texts),
            "version": _version(item, file),
            "file": file or "",
            "source": item.source,
            "metadata": item.metadata,
            "words": sorted(set(terms(text))) or [_NONE],
            "question": question or "",
            "answer": item.text if question else "",
            "question_key": _key(written_key(question)) if question else _NONE,
            "asked_as": sorted({_key(plain_key(each)) for each in asked_as}) or [_NONE],
        }
        rows.append(_Found(_row_id(item.id, number), text, fields))
    return rows


def _ids_of(first: _Found) -> list[str]:
    """The first row comes last here too."""
    return [_row_id(first.fields["item"], number) for number in reversed(range(first.fields["count"]))]


def _displaced(
    rows: _PassageRows, items: Mapping[str, tuple[Item, str | None]], root: str | None
) -> list[_Found]:
    """The FAQs whose question another id now has, and the items that `root` no longer holds."""
    owners = {_key(written_key(item.question)): item.id for item, _ in items.values() if item.question}
    asked = rows.first_rows("question_key", list(owners))
    found = [row for row in asked if owners[row.fields["question_key"]] != row.fields["item"]]
    if root is not None:
        loaded = rows.where({"$and": [{"number": 0}, {"file": {"$ne": ""}}]})
        gone = (row for row in loaded if row.fields["item"] not in items)
        found += [row for row in gone if Path(row.fields["file"]).is_relative_to(root)]
    return list({row.row_id: row for row in found}.values())


def _faq(rows: _PassageRows, question: str) -> _Found | None:
    found = {
        row.fields["item"]: row for row in rows.where({"asked_as": {"$contains": _key(plain_key(question))}})
    }
    questions = Questions()
    for faq_id, row in found.items():
        questions.add(faq_id, wordings(row.fields["question"], row.fields["metadata"]))
    return found.get(questions.find(question))


def _with_rare_words(rows: _PassageRows, query: str) -> list[_Found]:
    def promise(term: str) -> tuple[bool, int]:
        return any(map(str.isdigit, term)), len(term)

    words = sorted(dict.fromkeys(terms(query)), key=promise, reverse=True)[:WORDS_LOOKED_UP]
    holders = (rows.where({"words": {"$contains": word}}, RARE + 1) for word in words)
    return [row for found in holders if len(found) <= RARE for row in found]
