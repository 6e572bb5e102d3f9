"""The conversation's attachments as tools get them. A file is read only if a tool asks for it."""

from functools import partial

from ..core.attachments import AttachedFile
from ..core.errors import ToolError
from ..messages import Attachment
from ..state.run import Run


def attached_files(run: Run) -> tuple[AttachedFile, ...]:
    """The files of the whole conversation, the oldest first. A sub-agent's tools get them too."""
    return tuple(
        AttachedFile(each["id"], each["name"], each["media_type"], each["size"], partial(_read, run, each))
        for message in run.root.messages
        for each in message.get("attachments", ())
    )


def _read(run: Run, attachment: Attachment) -> bytes:
    upload = run.session.store.attachments.get(run.thread_id, attachment["id"])
    if upload is None:
        raise ToolError(f"The attachment {attachment['name']!r} is no longer stored.")
    return upload.data
