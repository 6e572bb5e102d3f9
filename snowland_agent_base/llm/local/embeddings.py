"""Sentence embeddings in this process."""

import threading
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings

from ...core.errors import ConfigurationError, require
from ..embeddings import checked_texts
from .loading import load


def _read(folder: Path, device: str) -> tuple[Any, threading.Lock]:
    library = require("sentence_transformers", "local")
    # The lock is for the tokenizer, which cannot be used by two threads at once.
    return library.SentenceTransformer(str(folder), device=device, local_files_only=True), threading.Lock()


class LocalEmbeddings(Embeddings):
    """A sentence-transformers model, by hub id or folder. Vectors have unit length."""

    def __init__(self, model: str, *, device: str | None = None, batch_size: int = 32) -> None:
        if batch_size < 1:
            raise ConfigurationError("batch_size must be positive.")
        self.model, self.batch_size = model, batch_size
        self._encoder, self._lock = load(model, "sentence_transformers", _read, device)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embed(self._encoder.encode_document, texts)

    def embed_query(self, text: str) -> list[float]:
        return self._embed(self._encoder.encode_query, [text])[0]

    def _embed(self, encode: Any, texts: list[str]) -> list[list[float]]:
        if not (texts := checked_texts(texts)):
            return []
        with self._lock:
            found = encode(
                texts, batch_size=self.batch_size, normalize_embeddings=True, show_progress_bar=False
            )
        vectors: list[list[float]] = found.tolist()
        return vectors
