"""`KnowledgeBase`: adding, finding and removing FAQ pairs and documents."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import ConfigurationError, InputError, InputTypeError
from ...core.plain import JsonObject
from ...core.text import storable
from ...retrieval.embedder import Embedder
from ..clients import checked_server
from ..entries import checked_query
from ..vector import checked_collection_name
from .items import MAX_QUESTION, Item, faq, item_from
from .local import LocalItems
from .served import ServedItems

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings


class KnowledgeBase:
    """FAQ pairs and documents, ranked by words and, given an embedding model, by meaning too.

    With `persist_directory` they are kept in a SQLite file there, which the processes of one host can share.
    With `url` they are kept on a Chroma server, which also searches them, for workers on any number of hosts.
    The keyword options are for that server.
    """

    def __init__(
        self,
        embedding: Embeddings | None = None,
        persist_directory: str | os.PathLike[str] | None = None,
        url: str | None = None,
        *,
        collection_name: str = "knowledge_base",
        timeout: float = 10.0,
        token: str | None = None,
        tenant: str | None = None,
        database: str | None = None,
    ) -> None:
        if persist_directory is not None and url is not None:
            raise ConfigurationError("Give KnowledgeBase either persist_directory or url, not both.")
        server = checked_server(url, timeout, token, tenant, database)
        folder = None if persist_directory is None else Path(persist_directory).expanduser().resolve()
        self.embedding = embedding
        self.persist_directory = folder
        self.url = server.url if server else None
        self._embedder = Embedder(embedding)
        self._items: LocalItems | ServedItems
        if server is None:
            self._items = LocalItems(folder, self._embedder)
        else:
            self._items = ServedItems(server, checked_collection_name(collection_name), self._embedder)

    def add_faq(
        self,
        question: str,
        answer: str,
        *,
        similar: Iterable[str] = (),
        source: str | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> str:
        """Add a pair and return its id. The same question again replaces the answer.

        `similar` lists other ways to ask it, each of which gets the answer too.
        """
        return self._put([(faq(question, answer, source, metadata, similar), None)])[0]

    def add_documents(self, docs: object) -> list[str]:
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

    def answer(self, question: str) -> JsonObject | None:
        """The FAQ that has this question, as its own or as a similar one.

        Script, width, case, spacing, end punctuation and courtesies such as "please" or 请问 do not count.
        """
        if len(question) > 2 * MAX_QUESTION:
            return None
        question = storable(question)
        return self._items.answer(question)

    def search(self, query: str, top_k: int = 4) -> list[JsonObject]:
        """The passages that bear on the query, best first: `id`, `text`, `source`, `score`, `metadata`."""
        query = checked_query(query, top_k)
        if not query or not top_k:
            return []
        vector = self._embedder.query(query)
        return self._items.search(query, vector, top_k)

    def delete(self, id: str) -> bool:
        """Remove an FAQ or a whole document. False if there is none with this id."""
        return self._items.delete(storable(str(id)))

    def stats(self) -> dict[str, int]:
        """How many `faqs`, `documents` and `passages` there are."""
        return self._items.stats()

    def reindex(self) -> int:
        """Embed every passage again with this object's model, all or none. Returns how many there are."""
        return self._items.reindex()

    def close(self) -> None:
        """Close the file. A later call opens it again."""
        self._items.close()

    def _put(self, items: Sequence[tuple[Item, str | None]], root: str | None = None) -> list[str]:
        """Store items, each with the file it came from, and remove the others that came from `root`."""
        latest = {item.id: (item, file) for item, file in items}
        self._items.put(latest, root)
        return [item.id for item, _ in items]
