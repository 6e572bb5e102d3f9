"""Ways into Chroma: a folder, this process's memory, or a server."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar, cast
from urllib.parse import urlsplit

from ..core import waiting
from ..core.errors import ConfigurationError, SnowlandError, describe
from ..core.workers import spawn
from .entries import MemoryStoreError

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from chromadb.config import Settings


class Findable(Protocol):
    """A collection, which another worker may create or replace at any time."""

    fingerprint: str | None

    def find(self) -> None: ...


R = TypeVar("R", bound=Findable)
T = TypeVar("T")


def _settings() -> Settings:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from chromadb.config import Settings

    return Settings(anonymized_telemetry=False)


def embedded_client(folder: Path | None) -> ClientAPI:
    settings = _settings()
    import chromadb

    return chromadb.PersistentClient(str(folder), settings) if folder else chromadb.EphemeralClient(settings)


def is_missing(error: Exception) -> bool:
    """Whether the collection is gone, as it is once another worker has cleared or reindexed it."""
    return type(error).__name__ == "NotFoundError"


@dataclass(frozen=True, slots=True)
class Server:
    """A Chroma server, and how to get in."""

    url: str
    timeout: float
    token: str | None = field(repr=False)
    tenant: str | None
    database: str | None

    def connect(self) -> ClientAPI:
        """A client on which every call raises `TimeoutError` after `timeout`. Connect again after one."""
        import httpx2

        # Chroma's own servers read the first header, and proxies in front of one the second.
        headers = (
            {"X-Chroma-Token": self.token, "Authorization": f"Bearer {self.token}"} if self.token else {}
        )
        # This request can time out for real, so a silent server gathers no threads that wait for it.
        httpx2.get(f"{self.url}/api/v2/heartbeat", headers=headers, timeout=self.timeout).raise_for_status()
        settings = _settings()
        import chromadb

        parts = urlsplit(self.url)
        secure = parts.scheme == "https"
        port = parts.port or (443 if secure else 80)
        tenant = self.tenant or chromadb.config.DEFAULT_TENANT
        database = self.database or chromadb.config.DEFAULT_DATABASE
        build = partial(chromadb.HttpClient, self.url, port, secure, headers, settings, tenant, database)
        return cast("ClientAPI", _Bounded(_within(self.timeout, build), self.timeout))

    def failure(self, error: Exception) -> MemoryStoreError:
        return MemoryStoreError(
            f"The Chroma server at {self.url} failed: {describe(error)} (Is `chroma run` up, and are the "
            f"token, tenant and database right? The timeout is {self.timeout:g} s.)"
        )


class Link(Generic[R]):
    """One collection on a server. It connects on first use, and again after a fork or a timeout."""

    def __init__(self, server: Server, rows_on: Callable[[ClientAPI], R]) -> None:
        self._server = server
        self._rows_on = rows_on
        self._rows: R | None = None
        self._pid = 0
        self._opening = threading.RLock()

    def attempt(self, work: Callable[[R], T]) -> T:
        try:
            rows = self._open()
            if rows.fingerprint is None:
                rows.find()
            try:
                return work(rows)
            except Exception as error:
                if not is_missing(error):
                    raise
            rows.find()
            return work(rows)
        except SnowlandError:
            raise
        except Exception as error:
            if isinstance(error, TimeoutError):
                self._rows = None
            raise self._server.failure(error) from error

    @contextmanager
    def holding(self, lock: threading.RLock) -> Iterator[None]:
        # Without a timeout here, callers would queue behind each other's timeouts.
        if not lock.acquire(timeout=self._server.timeout):
            raise self._server.failure(TimeoutError("an earlier request has had no reply"))
        try:
            yield
        finally:
            lock.release()

    def _open(self) -> R:
        with self.holding(self._opening):
            rows = self._rows
            if rows is None or self._pid != os.getpid():
                rows = self._rows = self._rows_on(self._server.connect())
                self._pid = os.getpid()
            return rows


def checked_server(
    url: str | None, timeout: float, token: str | None, tenant: str | None, database: str | None
) -> Server | None:
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise ConfigurationError(f"timeout must be a positive number of seconds; got {timeout!r}.")
    for name, value in {"token": token, "tenant": tenant, "database": database}.items():
        if value is not None and url is None:
            raise ConfigurationError(f"`{name}` is for a Chroma server, so it needs a `url`.")
        if value is not None and not (isinstance(value, str) and value.strip() and value.isprintable()):
            raise ConfigurationError(f"`{name}` must be one line of text, and not empty.")
    if token is not None and not token.isascii():
        raise ConfigurationError("`token` must be ASCII.")
    return (
        None if url is None else Server(_checked_url(url), timeout, token and token.strip(), tenant, database)
    )


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, AttributeError):
        valid = False
    if not valid or "@" in parts.netloc or parts.query:
        raise ConfigurationError(
            "url must look like http://localhost:8000, with no password or query. Give a secret as `token`."
        )
    return url.rstrip("/")


def _within(seconds: float, call: Callable[[], object]) -> object:
    job = spawn(call)
    if not waiting.finish(waiting.wait_for(job, seconds)):
        raise TimeoutError(f"no reply in {seconds:g} s")
    return job.result()


class _Bounded:
    """A client or a collection with a deadline on each call. Chroma's client has no setting for one."""

    def __init__(self, target: object, seconds: float) -> None:
        self._target = target
        self._seconds = seconds

    def __getattr__(self, name: str) -> object:
        found = getattr(self._target, name)
        return partial(self._call, found) if callable(found) else found

    def _call(self, method: Callable[..., object], /, *args: object, **options: object) -> object:
        from chromadb import Collection

        value = _within(self._seconds, partial(method, *args, **options))
        return _Bounded(value, self._seconds) if isinstance(value, Collection) else value
