"""Attachments in the ledger. An owner's file is stored once, and lasts as long as a thread refers to it."""

import hashlib
from base64 import b32encode, b64decode, b64encode

from ..core.errors import InputError
from ..core.plain import canonical_json
from ..messages import Attachment, Upload
from ..state.thread import Thread
from .database import Statement
from .sealing import Sealer

#: A ledger in memory drops its oldest files past this, since a `BaseAgent` never deletes a thread.
MAX_BYTES_IN_MEMORY = 250_000_000

SCHEMA = [
    """CREATE TABLE snowland_files (
        id TEXT PRIMARY KEY, user_id TEXT, owner TEXT NOT NULL, media_type TEXT NOT NULL,
        size BIGINT NOT NULL, created_at DOUBLE PRECISION NOT NULL, data TEXT NOT NULL)""",
    "CREATE INDEX snowland_files_owner ON snowland_files (owner)",
    """CREATE TABLE snowland_attachments (
        thread_id TEXT NOT NULL, id TEXT NOT NULL, user_id TEXT, name TEXT NOT NULL,
        PRIMARY KEY (thread_id, id))""",
    "CREATE INDEX snowland_attachments_file ON snowland_attachments (id)",
]


class AttachmentTable:
    def __init__(self, run: Statement, sealer: Sealer, *, is_in_memory: bool) -> None:
        self._run = run
        self._sealer = sealer
        self._is_in_memory = is_in_memory

    def put(self, thread: Thread, upload: Upload, quota: int) -> Attachment:
        """Store a file for the thread's user, or for the thread itself if it is a guest's."""
        owner = canonical_json(["user", thread.user_id] if thread.user_id else ["thread", thread.id])
        file_id = _file_id(owner, upload.data)
        size = len(upload.data)
        [others] = self._run(
            "SELECT COALESCE(SUM(size), 0) AS size FROM snowland_files WHERE owner = ? AND id <> ?",
            (owner, file_id),
        )
        if others["size"] + size > quota:
            raise InputError(
                f"There is no room for {upload.name!r}: one user's attachments may take {quota:,} bytes."
            )
        # The reference comes first, so that deleting another thread meanwhile leaves the file alone.
        self._refer(thread, file_id, upload.name)
        self._run(
            "INSERT INTO snowland_files VALUES (?, ?, ?, ?, ?, {now}, ?) ON CONFLICT (id) DO NOTHING",
            (file_id, thread.user_id, owner, upload.media_type, size, self._sealed(upload.data)),
        )
        if self._is_in_memory:
            self._drop_oldest()
        return {"id": file_id, "name": upload.name, "media_type": upload.media_type, "size": size}

    def share(self, thread: Thread, attachment: Attachment) -> None:
        """Let the thread use a file that a caller's history names, if it is the same user's."""
        rows = self._run("SELECT user_id FROM snowland_files WHERE id = ?", (attachment["id"],))
        if rows and rows[0]["user_id"] == thread.user_id:
            self._refer(thread, attachment["id"], attachment["name"])

    def get(self, thread_id: str, attachment_id: str) -> Upload | None:
        """A file that this thread refers to."""
        rows = self._run(
            """SELECT name, media_type, data FROM snowland_attachments a JOIN snowland_files f ON f.id = a.id
               WHERE a.thread_id = ? AND a.id = ?""",
            (thread_id, attachment_id),
        )
        if not rows:
            return None
        row = rows[0]
        data = b64decode(self._sealer.unseal(row["data"]))
        return Upload(self._sealer.unseal(row["name"]), row["media_type"], data)

    def forget(self, thread_id: str) -> None:
        """Delete a thread's references, and the files that no other thread refers to."""
        self._run(
            """DELETE FROM snowland_files
               WHERE id IN (SELECT id FROM snowland_attachments WHERE thread_id = ?)
               AND NOT EXISTS (SELECT 1 FROM snowland_attachments a
                               WHERE a.id = snowland_files.id AND a.thread_id <> ?)""",
            (thread_id, thread_id),
        )
        self._run("DELETE FROM snowland_attachments WHERE thread_id = ?", (thread_id,))

    def forget_orphans(self) -> None:
        """Delete the files of runs that failed before their thread was first stored."""
        known = "SELECT 1 FROM snowland_threads t WHERE t.thread_id = a.thread_id"
        for row in self._run(
            f"SELECT DISTINCT thread_id FROM snowland_attachments a WHERE NOT EXISTS ({known})"
        ):
            self.forget(row["thread_id"])

    def _refer(self, thread: Thread, file_id: str, name: str) -> None:
        self._run(
            "INSERT INTO snowland_attachments VALUES (?, ?, ?, ?) ON CONFLICT (thread_id, id) DO NOTHING",
            (thread.id, file_id, thread.user_id, self._sealer.seal(name)),
        )

    def _sealed(self, data: bytes) -> str:
        return self._sealer.seal(b64encode(data).decode())

    def _drop_oldest(self) -> None:
        dropped = self._run(
            """DELETE FROM snowland_files WHERE id IN (SELECT id FROM (
               SELECT id, SUM(size) OVER (ORDER BY created_at DESC) AS newer FROM snowland_files)
               WHERE newer > ?)""",
            (MAX_BYTES_IN_MEMORY,),
        )
        if dropped:
            self._run("DELETE FROM snowland_attachments WHERE id NOT IN (SELECT id FROM snowland_files)")


def _file_id(owner: str, data: bytes) -> str:
    """Equal for equal bytes of one owner. Base 32 has few digits, so it is not taken for a card number."""
    digest = hashlib.sha256(owner.encode())
    digest.update(data)
    return b32encode(digest.digest()[:15]).decode().lower()
