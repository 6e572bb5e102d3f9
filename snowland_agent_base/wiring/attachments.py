"""Taking in a message's attachments, once its run holds the thread and is known to be the owner's."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from ..core import waiting
from ..core.attachments import AttachmentLimits, Download, checked_upload, upload_of
from ..core.download import download
from ..messages import Attachment, Message, Upload
from ..state.store import Session
from ..state.turn import Turn


@dataclass(frozen=True, slots=True)
class Intake:
    """Stores the files of a message and of the history before it, and leaves references in their place."""

    files: Sequence[Upload | Download]
    turn: Turn
    history: Sequence[Message]
    limits: AttachmentLimits

    async def __call__(self, session: Session) -> None:
        # All are checked before any is stored.
        uploads = [await self._fetched(file) for file in self.files]
        for message in self.history:
            await self._take_earlier(session, message)
        await self._share(session, self.turn.attachments)
        self.turn.attach(await self._stored(session, uploads))

    async def _share(self, session: Session, attachments: Sequence[Attachment]) -> None:
        """A guest's files are their thread's. Only a script that names neither id carries them along."""
        if session.thread.user_id is not None or not session.is_named:
            for attachment in attachments:
                await session.io(session.store.attachments.share, session.thread, attachment)

    async def _take_earlier(self, session: Session, message: Message) -> None:
        await self._share(session, message.get("attachments", ()))
        if blocks := message.pop("_blocks", None):
            uploads = [upload_of(block, self.limits) for block in blocks]
            message["attachments"] = await self._stored(session, uploads)

    async def _fetched(self, file: Upload | Download) -> Upload:
        return await waiting.call(_download, file.url, self.limits) if isinstance(file, Download) else file

    async def _stored(self, session: Session, uploads: Sequence[Upload]) -> list[Attachment]:
        put = session.store.attachments.put
        return [await session.io(put, session.thread, each, self.limits.max_stored_bytes) for each in uploads]


def _download(url: str, limits: AttachmentLimits) -> Upload:
    name = unquote(urlsplit(url).path.rpartition("/")[2])
    return checked_upload(name, download(url, f"the attachment {name!r}", limits.max_bytes), limits)
