"""What lies beside Chroma's files in a memory folder, so that processes can share it.

Embedded Chroma loses vectors when two processes open it, so one process owns it, by a file lock. The owner
keeps a snapshot of each user's index, which spares it a slow read of Chroma when it first meets a user.
Other processes are guests: they read those snapshots, and leave their writes in an inbox for the owner.
"""

import json
import os
import shutil
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..core.plain import new_id
from ..state.run import log
from .chroma import embedded_client
from .entries import FORMAT, Entry, MemoryStoreError, check_format
from .index import UserIndex

MAX_INBOX = 1000

_claims: "weakref.WeakValueDictionary[tuple[int, Path], Claim]" = weakref.WeakValueDictionary()
_claims_lock = threading.Lock()


class Claim:
    """This process's hold on a folder and its Chroma client. It ends when nothing refers to it."""

    def __init__(self, client: Any, lock: Any) -> None:
        self.client = client
        weakref.finalize(self, _release, client, lock, os.getpid()).atexit = False


def _release(client: Any, lock: Any, pid: int) -> None:
    if pid == os.getpid():
        try:
            client.close()
        finally:
            lock.release()


class Letter(NamedTuple):
    """A guest's write."""

    path: Path
    user_id: str | None
    entries: list[Entry]


class Folder:
    def __init__(self, path: Path, collection: str) -> None:
        self.path = path
        self._snapshots = path / "snapshots" / collection
        self._inbox = path / "inbox" / collection

    def claim(self) -> Claim | None:
        """None while another process owns the folder."""
        from filelock import FileLock, Timeout

        with _claims_lock:
            claim = _claims.get((os.getpid(), self.path))
            if claim is None:
                self.path.mkdir(parents=True, exist_ok=True)
                lock = FileLock(self.path / "owner.lock", thread_local=False)
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    return None
                try:
                    claim = _claims[os.getpid(), self.path] = Claim(embedded_client(self.path), lock)
                except BaseException:
                    lock.release()
                    raise
            return claim

    def in_use(self) -> MemoryStoreError:
        return MemoryStoreError(
            f"The memory in {self.path} is in use by another process. Stop that process, or share the "
            f"memory through a server: run `chroma run --path {self.path}` and give every process "
            'VectorMemory(url="http://localhost:8000").'
        )

    def keep_snapshots_of(self, stamp: str) -> None:
        """Discard the snapshots unless they were made of the collection as it now is."""
        label = self._snapshots / "stamp"
        if not label.is_file() or label.read_bytes() != stamp.encode():
            self.discard_snapshots()
            _replace(label, stamp.encode())

    def discard_snapshots(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._snapshots)

    def snapshot(self, scope: str) -> UserIndex | None:
        try:
            return UserIndex.restore((self._snapshots / scope).read_bytes())
        except OSError:
            return None

    def save(self, scope: str, index: UserIndex) -> None:
        try:
            _replace(self._snapshots / scope, index.dump())
        except OSError as error:
            log.warning("A memory snapshot was not saved, which costs only time: %s", error)

    def discard(self, scope: str) -> None:
        """Called before each write to Chroma, so that a snapshot which exists is true even after a crash."""
        for name in (scope, f".{scope}"):
            (self._snapshots / name).unlink(missing_ok=True)

    def post(self, scope: str, user_id: str | None, entries: Sequence[Entry]) -> None:
        if len(self._names("")) >= MAX_INBOX:
            raise self.in_use()
        letter = {"format": FORMAT, "user_id": user_id, "entries": entries}
        _replace(self._inbox / f"{scope}-{new_id()}.json", json.dumps(letter).encode(), durable=True)

    def letters(self, scope: str = "") -> list[Letter]:
        """The writes that wait for the owner: one user's, or all."""
        found = []
        for name in self._names(scope):
            path = self._inbox / name
            try:
                letter = json.loads(path.read_bytes())
                check_format(letter["format"], str(path))
                found.append(Letter(path, letter["user_id"], list(map(Entry._make, letter["entries"]))))
            except FileNotFoundError:  # The owner has just taken it.
                continue
            except (ValueError, KeyError, TypeError):
                log.warning("%s is damaged, and has been set aside.", path)
                path.replace(path.with_suffix(".damaged"))
        return found

    def discard_letters(self, pattern: str = "*-*.*") -> None:
        for path in self._inbox.glob(pattern):
            path.unlink(missing_ok=True)

    def _names(self, scope: str) -> list[str]:
        try:
            names = os.listdir(self._inbox)
        except FileNotFoundError:
            return []
        return [name for name in names if name.startswith(scope) and name.endswith(".json")]


def _replace(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Readers see the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}")
    with draft.open("wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
