"""`KnowledgeBase`: adding, finding and removing FAQ pairs and documents."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError, InputTypeError
from ...core.text import storable
from ...retrieval.embedder import Embedder
from ...retrieval.words import written_key
from ..entries import checked_query
from .database import Database
from .items import MAX_QUESTION, Item, faq, item_from
from .passages import Passages
from .questions import Questions, wordings

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

_REINDEX = "call the knowledge base's reindex()"


class KnowledgeBase:
    """FAQ pairs and documents, ranked by words and, given an embedding model, by meaning too.

    With `persist_directory` they are kept in a SQLite file there, which processes can share.
    """

    def __init__(
        self, embedding: Embeddings | None = None, persist_directory: str | os.PathLike[str] | None = None
    ) -> None:
        folder = None if persist_directory is None else Path(persist_directory).expanduser().resolve()
        self.embedding, self.persist_directory = embedding, folder
        self._embedder = Embedder(embedding)
        self._database = Database(folder and folder / "knowledge.sqlite3")
        # `answer` runs on every turn, and must not queue behind a write that waits for another process.
        self._lookups = Database(folder / "knowledge.sqlite3") if folder else self._database
        self._passages = Passages()
        self._questions = Questions()
        self._questions_read_to = 0  # The number of the last passage whose FAQ is in `_questions`.

    def add_faq(
        self,
        question: str,
        answer: str,
        *,
        similar: Iterable[str] = (),
        source: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> str:
        """Add a pair and return its id. The same question again replaces the answer.

        `similar` lists other ways to ask it, each of which gets the answer too.
        """
        return self._put([(faq(question, answer, source, metadata, similar), None)])[0]

    def add_documents(self, docs: Any) -> list[str]:
        """Add texts, dicts or LangChain `Document`s, all or none, and return their ids.

        A dict has `text`, or `question` and `answer`, and may have `id`, `source`, `metadata`
        and, for an FAQ, `similar`.
        A document replaces the one with its id.
        """
        if isinstance(docs, str | Mapping) or hasattr(docs, "page_content") or not isinstance(docs, Iterable):
            docs = [docs]
        items = []
        for number, value in enumerate(docs, 1):
            try:
                items.append(item_from(value))
            except InputError as error:
                raise type(error)(f"Document {number}: {error}") from None
        return self._put([(item, None) for item in items])

    def load(self, path: str | os.PathLike[str]) -> list[str]:
        """Add a file or a folder, all or none, in place of what it held when last loaded. Returns the ids."""
        from .loading import read_items

        if not isinstance(path, str | os.PathLike):
            raise InputTypeError(f"path must be the name of a file or folder, not {type(path).__name__}.")
        if not os.fspath(path).strip() or "\0" in os.fspath(path):
            raise InputError(f"{path!r} is not the name of a file or folder.")
        root = Path(path).expanduser().absolute()
        root = root.resolve() if root.is_dir() else root.parent.resolve() / root.name
        found = [(item, storable(str(file))) for file, items in read_items(root).items() for item in items]
        return list(dict.fromkeys(self._put(found, storable(str(root)))))

    def answer(self, question: str) -> dict[str, Any] | None:
        """The FAQ that has this question, as its own or as a similar one.

        Script, width, case, spacing, end punctuation and courtesies such as "please" or 请问 do not count.
        """
        if len(question) > 2 * MAX_QUESTION:
            return None
        question = storable(question)
        with self._lookups.transaction() as connection:
            self._read_new_questions(connection)
            while (faq_id := self._questions.find(question)) is not None:
                statement = "SELECT id, question, text, source FROM items WHERE id = ? AND question NOTNULL"
                if row := connection.execute(statement, [faq_id]).fetchone():
                    return dict(zip(("id", "question", "answer", "source"), row, strict=True))
                self._questions.remove(faq_id)  # It has been deleted since it was read.
        return None

    def _read_new_questions(self, connection: sqlite3.Connection) -> None:
        """Every FAQ that any process adds or changes gets passages with higher numbers than before."""
        (last,) = connection.execute("SELECT coalesce(max(number), 0) FROM passages").fetchone()
        if last == self._questions_read_to:
            return
        rows = connection.execute(
            "SELECT DISTINCT id, question, metadata FROM passages JOIN items ON id = item "
            "WHERE number > ? AND question NOTNULL",
            [self._questions_read_to],
        )
        for faq_id, question, metadata in rows:
            self._questions.add(faq_id, wordings(question, metadata))
        self._questions_read_to = last

    def search(self, query: str, top_k: int = 4) -> list[dict[str, Any]]:
        """The passages that bear on the query, best first: `id`, `text`, `source`, `score`, `metadata`."""
        query = checked_query(query, top_k)
        if not query or not top_k:
            return []
        vector = self._embedder.query(query)
        self._embedder.probe()  # Like the query's vector, fetched before the lock is taken.
        with self._database.transaction() as connection:
            self._passages.catch_up(connection)
            if not len(self._passages):
                return []
            if vector is not None:
                self._embedder.check(self._passages.fingerprint, _REINDEX)
            return self._passages.search(query, vector, top_k)

    def delete(self, id: str) -> bool:
        """Remove an FAQ or a whole document. False if there is none with this id."""
        with self._database.transaction(write=True) as connection:
            return connection.execute("DELETE FROM items WHERE id = ?", [storable(str(id))]).rowcount > 0

    def stats(self) -> dict[str, int]:
        """How many `faqs`, `documents` and `passages` there are."""
        faqs, items, passages = self._database.one(
            "SELECT count(question_key), count(*), (SELECT count(*) FROM passages) FROM items"
        )
        return {"faqs": faqs, "documents": items - faqs, "passages": passages}

    def reindex(self) -> int:
        """Embed every passage again with this object's model, all or none. Returns how many there are."""
        fingerprint = self._embedder.fingerprint()
        vectors: dict[str, bytes | None] = {}
        while True:  # Again for what is added meanwhile: the model is never called under a lock.
            with self._database.transaction(write=True) as connection:
                rows = connection.execute("SELECT item, text FROM passages ORDER BY number").fetchall()
                missing = [text for _, text in rows if text not in vectors]
                if not missing:
                    connection.execute("DELETE FROM passages")
                    _add_passages(connection, rows, vectors)
                    connection.execute("UPDATE state SET embedding = ?", [fingerprint])
                    return len(rows)
            vectors |= self._vectors(missing)

    def close(self) -> None:
        """Close the file. A later call opens it again."""
        self._lookups.close()
        self._database.close()

    def _vectors(self, texts: Iterable[str]) -> dict[str, bytes | None]:
        texts = list(dict.fromkeys(texts))
        rows = self._embedder.documents(texts)
        return {
            text: None if rows is None else rows[at].astype("<f4").tobytes() for at, text in enumerate(texts)
        }

    def _put(self, items: Sequence[tuple[Item, str | None]], root: str | None = None) -> list[str]:
        """Store items, each with the file it came from, and remove the others that came from `root`."""
        latest = {item.id: (item, file) for item, file in items}
        passages: dict[str, list[str]] = {}
        vectors: dict[str, bytes | None] = {}
        self._embedder.probe()
        while True:  # The first pass finds what is new, so that only that is embedded, and outside the lock.
            with self._database.transaction(write=True) as connection:
                (fingerprint,) = connection.execute("SELECT embedding FROM state").fetchone()
                changed = [item for item, _ in latest.values() if not _holds(connection, item)]
                empty = not connection.execute("SELECT 1 FROM items").fetchone()
                if changed and not empty:
                    self._embedder.check(fingerprint, _REINDEX)
                if all(item.id in passages for item in changed):
                    for item in changed:
                        _replace(connection, item, passages[item.id], vectors)
                    _record_files(connection, {key: file for key, (_, file) in latest.items()}, root)
                    if changed and empty:
                        connection.execute("UPDATE state SET embedding = ?", [self._embedder.fingerprint()])
                    return [item.id for item, _ in items]
            self._embedder.fingerprint()
            passages |= {item.id: item.passages() for item in changed}
            vectors |= self._vectors(text for item in changed for text in passages[item.id])


def _holds(connection: sqlite3.Connection, item: Item) -> bool:
    statement = "SELECT id, question, text, source, metadata FROM items WHERE id = ?"
    return bool(connection.execute(statement, [item.id]).fetchone() == item)


def _replace(
    connection: sqlite3.Connection, item: Item, passages: list[str], vectors: Mapping[str, bytes | None]
) -> None:
    key = None if item.question is None else written_key(item.question)
    connection.execute("DELETE FROM items WHERE id = ? OR question_key = ?", [item.id, key])
    connection.execute("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, NULL)", [*item, key])
    _add_passages(connection, [(item.id, text) for text in passages], vectors)


def _add_passages(
    connection: sqlite3.Connection, rows: Sequence[tuple[str, str]], vectors: Mapping[str, bytes | None]
) -> None:
    values = ((item, text, vectors[text]) for item, text in rows)
    connection.executemany("INSERT INTO passages (item, text, vector) VALUES (?, ?, ?)", values)


def _record_files(connection: sqlite3.Connection, files: Mapping[str, str | None], root: str | None) -> None:
    connection.executemany(
        "UPDATE items SET file = ? WHERE id = ?", [(file, key) for key, file in files.items()]
    )
    if root is not None:
        earlier = connection.execute("SELECT id, file FROM items WHERE file IS NOT NULL").fetchall()
        gone = [[key] for key, file in earlier if key not in files and Path(file).is_relative_to(root)]
        connection.executemany("DELETE FROM items WHERE id = ?", gone)
