"""A memory folder's files: who owns them, who may read them, and what deleted text leaves in them.

Embedded Chroma loses vectors when two processes open it, so one process owns it, by a file lock.
"""

from __future__ import annotations

import json
import os
import shutil
import struct
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..state.run import log
from .clients import embedded_client
from .entries import Entry, MemoryStoreError, check_format

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from filelock import BaseFileLock

_SEGMENTS = "????????-????-????-????-????????????"  # Chroma names the folders of its vectors by UUID.
# The one place that knows Chroma's tables; the test of erasure fails if they change. It runs in a process
# of its own, because Chroma brings its own SQLite, and two copies in one process break each other's locks.
_COMPACT = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
connection.execute("INSERT INTO embedding_fulltext_search (embedding_fulltext_search) VALUES ('optimize')")
connection.execute("VACUUM")
print(*(segment for (segment,) in connection.execute("SELECT id FROM segments")))
"""

# How hnswlib's header begins: its version, an offset, the capacity, the count, and the size of one element.
_VECTOR_HEADER = struct.Struct("<iQQQQ")

_locks: dict[tuple[int, Path], threading.RLock] = {}
_claims: weakref.WeakValueDictionary[tuple[int, Path], Claim] = weakref.WeakValueDictionary()
_claims_lock = threading.Lock()


class Claim:
    """This process's hold on a folder and its Chroma client. It ends when nothing refers to it."""

    def __init__(self, client: ClientAPI, lock: BaseFileLock) -> None:
        self.client = client
        weakref.finalize(self, _release, client, lock, os.getpid()).atexit = False


def _release(client: ClientAPI, lock: BaseFileLock, pid: int) -> None:
    if pid == os.getpid():
        try:
            client.close()  # type: ignore[attr-defined]
        finally:
            lock.release()


def _blank_spare_room(segment: Path) -> None:
    """Chroma fills the room for future vectors with whatever the process had in memory, text included."""
    header = (segment / "header.bin").read_bytes()
    version, _, capacity, count, element_bytes = _VECTOR_HEADER.unpack_from(header)
    if version != 1 or count > capacity:
        raise MemoryStoreError(f"Erased text may be left in {segment}, whose format is unknown.")
    for name, used in {"data_level0.bin": count * element_bytes, "length.bin": count * 4}.items():
        with (segment / name).open("r+b") as file:
            spare = file.seek(0, os.SEEK_END) - used
            file.seek(used)
            file.write(bytes(max(spare, 0)))


class Folder:
    def __init__(self, path: Path, collection: str) -> None:
        self.path = path
        #: Collections share it, since an erasure rewrites the files of them all.
        self.lock = _locks.setdefault((os.getpid(), path), threading.RLock())
        self.sidecar_path = path / f"{collection}.snowland.sqlite3"
        self._chroma_file = path / "chroma.sqlite3"
        # Format 1 kept a file for each snapshot and each letter.
        self._old_snapshots = path / "snapshots" / collection
        self._old_inbox = path / "inbox" / collection

    def claim(self) -> Claim | None:
        """None while another process owns the folder."""
        from filelock import FileLock, Timeout

        with _claims_lock:
            claim = _claims.get((os.getpid(), self.path))
            if claim is None:
                self.path.mkdir(0o700, parents=True, exist_ok=True)
                lock = FileLock(self.path / "owner.lock", mode=0o600, thread_local=False)
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    return None
                try:
                    claim = Claim(embedded_client(self.path), lock)
                except BaseException:
                    lock.release()
                    raise
                _claims[os.getpid(), self.path] = claim
                self.keep_private()
            return claim

    def in_use(self) -> MemoryStoreError:
        return MemoryStoreError(
            f"The memory in {self.path} is in use by another process. Stop that process, or share the "
            f"memory through a server: run `chroma run --path {self.path}` and give every process "
            'VectorMemory(url="http://localhost:8000").'
        )

    def keep_private(self) -> None:
        """Chroma lets anyone read the files that it makes."""
        for path in (self._chroma_file, *self.path.glob(_SEGMENTS), *self.path.glob(f"{_SEGMENTS}/*")):
            status = path.stat()
            if status.st_mode & 0o077 and (not hasattr(os, "getuid") or status.st_uid == os.getuid()):
                path.chmod(status.st_mode & 0o700)

    def compact(self) -> None:
        """Remove what is left of deleted rows: Chroma's free pages, text index and dropped vectors."""
        segments = list(self.path.glob(_SEGMENTS))
        command = [sys.executable, "-I", "-S", "-c", _COMPACT, str(self._chroma_file)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise MemoryStoreError(f"Erased text may be left in {self._chroma_file}: {reason}")
        for segment in segments:
            if not (segment / "header.bin").exists():
                continue
            if segment.name in done.stdout:
                _blank_spare_room(segment)
            else:
                shutil.rmtree(segment)

    def has_old_snapshots(self) -> bool:
        return self._old_snapshots.exists()

    def upgrade(self, post: Callable[[str | None, Sequence[Entry]], None]) -> None:
        """Pass the letters of format 1 to `post`, and delete its files."""
        for path in self._old_inbox.glob("*.json"):
            try:
                letter = json.loads(path.read_bytes())
                check_format(letter["format"], str(path))
                post(letter["user_id"], list(map(Entry._make, letter["entries"])))
                path.unlink()
            except (ValueError, KeyError, TypeError):
                log.warning("%s is damaged, and has been set aside.", path)
                path.replace(path.with_suffix(".damaged"))
        if self.has_old_snapshots():
            shutil.rmtree(self._old_snapshots)

    def discard_damaged_letters(self, scope: str = "") -> None:
        for path in self._old_inbox.glob(f"*{scope}-*"):
            path.unlink(missing_ok=True)
