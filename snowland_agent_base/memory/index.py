"""One user's memories, held in the process and ready to be ranked."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ..core.plain import to_json
from ..retrieval import WordIndex, question_key
from .cues import flags_of, memory_terms
from .entries import Entry

if TYPE_CHECKING:
    from ..retrieval.ranking import Scores

# Raise it when the layout, the terms or the flags change. Other snapshots are rebuilt from Chroma.
_SNAPSHOT_FORMAT = b"snowland-index-4"


class UserIndex:
    """Entries from oldest to newest; `words`, `flags` and the rows of `vectors` are in the same order."""

    def __init__(self, fingerprint: str | None) -> None:
        self.fingerprint = fingerprint  # Of the embedding model; None until the store holds something.
        self.revision: str | None = None
        #: The ids of entries that newer twins have replaced here, but that Chroma may still have.
        self.superseded: list[str] = []
        self._reset()

    def _reset(self) -> None:
        self.entries: list[Entry] = []
        self.vectors: Scores | None = None
        # A long turn usually says more rather than repeats itself, so length counts for little.
        self.words = WordIndex(k1=0.9, b=0.3)
        self.flags = b""
        self.characters = 0
        self._by_key: dict[str, int] | None = None

    @property
    def size(self) -> int:
        """Roughly the bytes held."""
        return 2000 + 12 * self.characters + (0 if self.vectors is None else self.vectors.nbytes)

    def position_of(self, text: str) -> int | None:
        """Where the same text already is."""
        if self._by_key is None:
            self._by_key = {question_key(entry.text): at for at, entry in enumerate(self.entries)}
        return self._by_key.get(question_key(text))

    def sift(self, entries: Sequence[Entry]) -> tuple[list[int], list[str]]:
        """Which of these entries to add, and the ids of the older twins that they replace.

        The newer twin stays because a fact that is stated again is current again.
        """
        by_age = sorted(range(len(entries)), key=entries.__getitem__)
        fresh = []
        replaced = []
        for at in {question_key(entries[at].text): at for at in by_age}.values():
            twin = self.position_of(entries[at].text)
            if twin is None or self.entries[twin] < entries[at]:
                fresh.append(at)
                replaced += [] if twin is None else [self.entries[twin].id]
        return sorted(fresh), replaced

    def unseen(self, entries: Sequence[Entry]) -> list[Entry]:
        return [entries[at] for at in self.sift(entries)[0]] if entries else []

    def take_in(self, entries: Sequence[Entry], vectors: Mapping[str, Scores | None]) -> None:
        """Add those of the entries that are unseen. `vectors` has theirs, by text."""
        import numpy as np

        fresh, replaced = self.sift(entries)
        added = [entries[at] for at in fresh]
        rows = [vector for entry in added if (vector := vectors[entry.text]) is not None]
        self.change(added, np.stack(rows) if rows else None, replaced)
        self.superseded += replaced

    def holding(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Scores | None]]:
        """Those of the entries that are here, each with its vector."""
        for entry in entries:
            at = self.position_of(entry.text)
            if at is not None and self.entries[at].id == entry.id:
                yield entry, None if self.vectors is None else self.vectors[at]

    def by_words_with(self, entries: Sequence[Entry]) -> UserIndex:
        """A copy that has these entries too, and no vectors."""
        twin = UserIndex(self.fingerprint)
        twin.change(self.entries, None)
        twin.take_in(entries, dict.fromkeys(entry.text for entry in entries))
        return twin

    def change(self, added: Sequence[Entry], vectors: Scores | None, removed: Collection[str] = ()) -> None:
        import numpy as np

        if vectors is None:
            vectors = self.vectors
        elif self.vectors is not None:
            vectors = np.concatenate([self.vectors, vectors])
        joined = [*self.entries[-1:], *added]
        if removed or joined != sorted(joined):
            joined = [*self.entries, *added]
            gone = set(removed)
            kept = sorted((entry, at) for at, entry in enumerate(joined) if entry.id not in gone)
            added = [entry for entry, _ in kept]
            vectors = None if vectors is None or not kept else vectors[[at for _, at in kept]]
            self._reset()
        self.vectors = vectors
        self.flags += bytes(flags_of(entry.text) for entry in added)
        for entry in added:
            position = self.words.add(memory_terms(entry.text))
            self.entries.append(entry)
            self.characters += len(entry.text) + 30
            if self._by_key is not None:
                self._by_key[question_key(entry.text)] = position

    def dump(self) -> bytes:
        terms, numbers = self.words.dump()
        head = to_json([self.fingerprint, self.characters, self.entries, terms, len(numbers)]).encode()
        vectors = b"" if self.vectors is None else self.vectors.tobytes()
        body = b"".join([head, b"\n", self.flags, numbers, vectors])
        return b"%s %d\n%s" % (_SNAPSHOT_FORMAT, zlib.crc32(body), body)

    @classmethod
    def restore(cls, data: bytes) -> UserIndex | None:
        """None if the snapshot is damaged or of another format."""
        import numpy as np

        label, _, body = data.partition(b"\n")
        if label != b"%s %d" % (_SNAPSHOT_FORMAT, zlib.crc32(body)):
            return None
        head, _, body = body.partition(b"\n")
        fingerprint, characters, entries, terms, length = json.loads(head)
        count = len(entries)
        index = cls(fingerprint)
        index.entries = [Entry(*entry) for entry in entries]
        index.characters = characters
        index.flags = body[:count]
        index.words.restore(terms, body[count : count + length])
        if vectors := body[count + length :]:
            index.vectors = np.frombuffer(vectors, dtype=np.float32).reshape(count, -1)
        return index
