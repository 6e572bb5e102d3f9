"""A knowledge base in a SQLite file or in memory, ranked in the process."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.plain import JsonObject
from ...retrieval.embedder import Embedder
from ...retrieval.words import written_key
from .database import Database
from .items import Item
from .passages import REINDEX, Passages
from .questions import Questions, wordings

if TYPE_CHECKING:
    from ...retrieval.ranking import Scores


class LocalItems:
    def __init__(self, folder: Path | None, embedder: Embedder) -> None:
        self._embedder = embedder
        self._database = Database(folder and folder / "knowledge.sqlite3")
        # `answer` runs on every turn, and must not queue behind a write that waits for another process.
        self._lookups = Database(folder / "knowledge.sqlite3") if folder else self._database
        self._passages = Passages()
        self._questions = Questions()
        self._questions_read_to = 0  # The number of the last passage whose FAQ is in `_questions`.

    def answer(self, question: str) -> JsonObject | None:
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

    def search(self, query: str, vector: Scores | None, top_k: int) -> list[JsonObject]:
        self._embedder.probe()  # Like the query's vector, fetched before the lock is taken.
        with self._database.transaction() as connection:
            self._passages.catch_up(connection)
            if not len(self._passages):
                return []
            if vector is not None:
                self._embedder.check(self._passages.fingerprint, REINDEX)
            return self._passages.search(query, vector, top_k)

    def delete(self, item_id: str) -> bool:
        with self._database.transaction(write=True) as connection:
            return connection.execute("DELETE FROM items WHERE id = ?", [item_id]).rowcount > 0

    def stats(self) -> dict[str, int]:
        query = "SELECT count(question_key), count(*), (SELECT count(*) FROM passages) FROM items"
        with self._database.transaction() as connection:
            faqs, items, passages = connection.execute(query).fetchone()
        return {"faqs": faqs, "documents": items - faqs, "passages": passages}

    def reindex(self) -> int:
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
        self._lookups.close()
        self._database.close()

    def _vectors(self, texts: Iterable[str]) -> dict[str, bytes | None]:
        texts = list(dict.fromkeys(texts))
        rows = self._embedder.documents(texts)
        return {
            text: None if rows is None else rows[at].astype("<f4").tobytes() for at, text in enumerate(texts)
        }

    def put(self, latest: Mapping[str, tuple[Item, str | None]], root: str | None) -> None:
        passages: dict[str, list[str]] = {}
        vectors: dict[str, bytes | None] = {}
        self._embedder.probe()
        while True:  # The first pass finds what is new, so that only that is embedded, and outside the lock.
            with self._database.transaction(write=True) as connection:
                (fingerprint,) = connection.execute("SELECT embedding FROM state").fetchone()
                changed = [item for item, _ in latest.values() if not _holds(connection, item)]
                empty = not connection.execute("SELECT 1 FROM items").fetchone()
                if changed and not empty:
                    self._embedder.check(fingerprint, REINDEX)
                if all(item.id in passages for item in changed):
                    for item in changed:
                        _replace(connection, item, passages[item.id], vectors)
                    _record_files(connection, {key: file for key, (_, file) in latest.items()}, root)
                    if changed and empty:
                        connection.execute("UPDATE state SET embedding = ?", [self._embedder.fingerprint()])
                    return
            self._embedder.fingerprint()
            passages |= {item.id: item.passages() for item in changed}
            vectors |= self._vectors(text for item in changed for text in passages[item.id])


def _holds(connection: sqlite3.Connection, item: Item) -> bool:
    statement = "SELECT id, question, text, source, metadata FROM items WHERE id = ?"
    return tuple(connection.execute(statement, [item.id]).fetchone() or ()) == item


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
