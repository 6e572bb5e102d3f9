"""Embedding models behind a server: DashScope's own protocol, and the OpenAI-compatible one."""

import time
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

from langchain_core.embeddings import Embeddings

from ..core.errors import ConfigurationError, InputError, InputTypeError
from ..core.text import estimate_tokens, storable
from . import errors
from .choice import choose_embedding
from .endpoint import Endpoint, retry_after, retry_delay
from .providers import endpoint_url, find_key, native_url

if TYPE_CHECKING:
    import dashscope
    from dashscope.v2.errors import DashScopeError

_OLD_MODELS = ("text-embedding-v1", "text-embedding-v2")


def checked_texts(texts: list[str]) -> list[str]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputTypeError("Only text can be embedded: a list for embed_documents, one for embed_query.")
    return [storable(text) for text in texts]


class _HostedEmbeddings(Embeddings):
    def __init__(
        self, model: str, dimensions: int | None, batch_size: int, timeout: float, max_retries: int
    ) -> None:
        if batch_size < 1 or timeout <= 0 or max_retries < 0 or (dimensions is not None and dimensions < 1):
            raise ConfigurationError(
                "batch_size, timeout and dimensions must be positive, and max_retries at least 0."
            )
        self.model = model
        self.dimensions = dimensions
        self.batch_size = batch_size
        self.timeout = timeout
        self.max_retries = max_retries

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embed(texts, "document")

    def embed_query(self, text: str) -> list[float]:
        return self._embed([text], "query")[0]

    def _embed(self, texts: list[str], kind: str) -> list[list[float]]:
        texts = checked_texts(texts)
        if "" in texts:
            raise InputError(f"An empty text cannot be embedded (number {texts.index('') + 1} is).")
        vectors: list[list[float]] = []
        for start in range(0, len(texts), self.batch_size):
            batch = texts[start : start + self.batch_size]
            try:
                found = self._request(batch, kind)
                ordered = [[float(number) for number in found[index]] for index in range(len(batch))]
            except (AttributeError, LookupError, TypeError, ValueError):
                ordered = [[]]
            if not all(ordered):
                raise errors.malformed("a reply without a vector for each text")
            vectors += ordered
        return vectors

    @abstractmethod
    def _request(self, texts: list[str], kind: str) -> dict[int, list[float]]:
        """The vectors of one batch, by position."""


class DashScopeEmbeddings(_HostedEmbeddings):
    """DashScope's text embeddings, in batches of the size that the model takes.

    A text beyond the model's limit (2,048 tokens for v1 and v2, else 8,192) is embedded by its beginning.
    """

    def __init__(
        self,
        model: str = "text-embedding-v4",
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        region: str | None = None,
        workspace: str | None = None,
        dimensions: int | None = None,
        batch_size: int | None = None,
        timeout: float = 60.0,
        max_retries: int = 2,
    ) -> None:
        if batch_size is None:
            batch_size = 25 if model in _OLD_MODELS else 10
        super().__init__(model, dimensions, batch_size, timeout, max_retries)
        name = model if base_url else f"dashscope:{model}"
        choice = choose_embedding(name, base_url=base_url, region=region, workspace=workspace)
        self.base_url = native_url(choice.base_url or "")
        self._key = find_key(api_key, choice.key_variable)

    @cached_property
    def _client(self) -> "dashscope.Client":
        import dashscope

        # Given no key, the SDK would look for DashScope's and send it to whatever host this is.
        key = self._key or "none"
        return dashscope.Client(api_key=key, base_url=self.base_url, timeout=self.timeout, max_retries=0)

    def close(self) -> None:
        """Close idle connections. The model stays usable."""
        if client := self.__dict__.pop("_client", None):
            client.close()

    def _request(self, texts: list[str], kind: str) -> dict[int, list[float]]:
        from dashscope.v2.errors import DashScopeError

        limit = 2048 if self.model in _OLD_MODELS else 8192
        texts = [_beginning(text, limit) for text in texts]
        attempt = 0
        while True:
            try:
                response = self._client.embeddings.create(
                    model=self.model, input=texts, text_type=kind, dimension=self.dimensions
                )
                return {item.index: item.embedding for item in response.embeddings}
            except DashScopeError as error:
                failure = self._translate(error)
            time.sleep(retry_delay(failure, attempt, self.max_retries))
            attempt += 1

    def _translate(self, error: "DashScopeError") -> errors.ProviderError:
        from dashscope.v2.errors import APITimeoutError

        host = self.base_url.split("/")[2]
        if isinstance(error, APITimeoutError):
            return errors.timed_out(host, self.timeout)
        if error.status_code is None:
            return errors.unreachable(host, error)
        failure = errors.refusal(host, error.status_code, error.body or str(error), self._key)
        failure.retry_after = retry_after(
            {name.lower(): value for name, value in (error.headers or {}).items()}
        )
        return failure


def _beginning(text: str, tokens: int) -> str:
    while (size := estimate_tokens(text)) > tokens:
        text = text[: len(text) * tokens // size - 1]
    return text


class CompatibleEmbeddings(_HostedEmbeddings):
    """A model behind `/embeddings`. Ten texts to a request is what every known server takes."""

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key: str | None = None,
        dimensions: int | None = None,
        batch_size: int = 10,
        timeout: float = 60.0,
        max_retries: int = 2,
    ) -> None:
        super().__init__(model, dimensions, batch_size, timeout, max_retries)
        self.base_url = base_url
        self._endpoint = Endpoint(endpoint_url(base_url, "embeddings"), api_key, timeout, max_retries, {})

    def close(self) -> None:
        """Close idle connections. The model stays usable."""
        self._endpoint.close()

    def _request(self, texts: list[str], kind: str) -> dict[int, list[float]]:
        body: dict[str, object] = {"model": self.model, "input": texts, "encoding_format": "float"}
        if self.dimensions:
            body["dimensions"] = self.dimensions
        [reply] = self._endpoint.post(body)
        return {item.get("index", at): item["embedding"] for at, item in enumerate(reply["data"])}
