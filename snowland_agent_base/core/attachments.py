"""Files that come with a message: from what a caller gives to checked bytes, and back to a content block."""

import base64
import mimetypes
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from ..messages import Upload
from .errors import InputError, InputTypeError
from .plain import JsonObject
from .text import storable

#: A path, a URL, bytes, `(name, bytes)`, or a content block of LangChain's or OpenAI's.
Source = str | os.PathLike[str] | bytes | tuple[str, bytes] | Mapping[str, object] | Upload

#: The type of an image that a content block gave by its address. Its data is that address.
LINK = "text/uri-list"
#: The images that models and browsers take.
SHOWN_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
#: What stands for the text of a message that has only attachments.
NO_TEXT = "[attachment]"
MAX_NAME_CHARACTERS = 200
MAX_LINK_CHARACTERS = 8_000

_MEDIA_BLOCKS = ("image", "image_url", "audio", "input_audio", "video", "file")
_HTTP = re.compile("https?://", re.IGNORECASE)
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_TEXT_TYPES = {
    ".csv": "text/csv",
    ".tsv": "text/csv",
    ".json": "application/json",
    ".md": "text/markdown",
    ".eml": "message/rfc822",
    # These are text that a browser or a shell would run.
    **dict.fromkeys((".html", ".htm", ".xhtml"), "text/html"),
    ".svg": "image/svg+xml",
    ".js": "text/javascript",
    **dict.fromkeys((".sh", ".bat", ".cmd", ".ps1", ".vbs", ".hta", ".exe"), "application/x-executable"),
}
_BINARY_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".docx", ".xlsx")


@dataclass(frozen=True, slots=True)
class AttachmentLimits:
    """What an agent accepts: `agent.attachment_limits = AttachmentLimits(media_types=["image/*"])`.

    A file's type is read from its content. `max_bytes` is for one file and `max_files` for one message.
    `max_stored_bytes` is for all that one user, or one guest's thread, has stored.
    """

    max_bytes: int = 20_000_000
    max_files: int = 10
    max_stored_bytes: int = 1_000_000_000
    media_types: Collection[str] = (
        *("image/png", "image/jpeg", "image/gif", "image/webp", "image/apng", "image/heic", "image/avif"),
        *("image/bmp", "image/tiff", "audio/*", "video/*"),
        *("text/plain", "text/csv", "text/markdown", "application/json", "message/rfc822"),
        *("application/pdf", "application/rtf", "application/zip", "application/msword"),
        *("application/vnd.ms-excel", "application/vnd.ms-powerpoint"),
        *("application/vnd.openxmlformats-officedocument.*", "application/vnd.oasis.opendocument.*"),
    )


@dataclass(frozen=True, slots=True)
class AttachedFile:
    """A file of the conversation, as `ToolContext.attachments` holds it. `read()` gives its bytes."""

    id: str
    name: str
    media_type: str
    size: int
    read: Callable[[], bytes] = field(repr=False, compare=False)


class Download(NamedTuple):
    """A URL that the application named, and that has yet to be fetched."""

    url: str


def checked_attachments(given: object, limits: AttachmentLimits) -> list[Upload | Download]:
    if given is None:
        return []
    if not isinstance(given, list | tuple) or _is_named_bytes(given):
        raise InputTypeError(f"`attachments` must be a list, not {type(given).__name__}.")
    if len(given) > limits.max_files:
        raise InputError(f"A message may have {limits.max_files} attachments, and this has {len(given)}.")
    return [_read(source, limits) for source in given]


def _is_named_bytes(source: object) -> bool:
    return isinstance(source, tuple) and [type(part) for part in source] == [str, bytes]


def _read(source: object, limits: AttachmentLimits) -> Upload | Download:
    from .files import read_bytes

    match source:
        case Upload():  # It was checked when it came in, and reading a large text again is slow.
            return source
        case (str(name), bytes(data)):
            return checked_upload(name, data, limits)
        case bytes() | bytearray():
            return checked_upload("", bytes(source), limits)
        case Mapping():
            return upload_of(source, limits)
        case str() if _HTTP.match(source):
            return Download(source)
        case str() if source.startswith("data:"):
            return checked_upload("", _from_data_url(source), limits)
        case str() | os.PathLike():
            return checked_upload(PurePath(source).name, read_bytes(source, limits.max_bytes), limits)
    raise InputTypeError(
        f"An attachment is a path, a URL, bytes or (name, bytes), not {type(source).__name__}."
    )


def checked_upload(name: str, data: bytes, limits: AttachmentLimits) -> Upload:
    """The file with its true type, provided that it is within the limits."""
    name = _plain_name(name)
    called = f"The attachment {name!r}" if name else "An attachment"
    if not data:
        raise InputError(f"{called} is empty.")
    if len(data) > limits.max_bytes:
        raise InputError(f"{called} is too large: the limit is {limits.max_bytes:,} bytes.")
    media_type = _media_type(name, data)
    suffix = PurePath(name).suffix.lower()
    if suffix in _BINARY_SUFFIXES and media_type == "text/plain":
        raise InputError(f"{called} holds text, so it is damaged or is no {suffix} file.")
    if not any(fnmatch(media_type, allowed) for allowed in limits.media_types):
        raise InputError(f"{called} has the type {media_type}, which is not accepted.")
    return Upload(name or f"attachment{mimetypes.guess_extension(media_type) or ''}", media_type, data)


def _plain_name(name: str) -> str:
    """A tool may use the name as a file's, so it holds no folder, and nothing that cannot be seen."""
    last = re.split(r"[/\\:]", storable(name))[-1]
    visible = "".join(character for character in last if character.isprintable())
    return visible[-MAX_NAME_CHARACTERS:].strip(". ")


def _media_type(name: str, data: bytes) -> str:
    import filetype

    signature: str | None = filetype.guess_mime(data)
    # Text may begin like a format with a short signature, as "BMW" does like a bitmap.
    if signature in ("application/pdf", "application/rtf") or not _is_text(
        data, has_signature=bool(signature)
    ):
        return signature or "application/octet-stream"
    return _TEXT_TYPES.get(PurePath(name).suffix.lower(), "text/plain")


def _is_text(data: bytes, *, has_signature: bool) -> bool:
    from .files import decode

    if has_signature and _CONTROL_BYTES.search(data, 0, 4096):
        return False
    try:
        decode(data, "")
    except InputError:
        return False
    return True


def media_blocks(content: object) -> list[Mapping[str, object]]:
    """The images and files in a message's content, which is text or a list of blocks."""
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, Mapping) and block.get("type") in _MEDIA_BLOCKS]


def upload_of(block: Mapping[str, object], limits: AttachmentLimits) -> Upload:
    """The file in a content block. A block may be a customer's, so its URL is never fetched."""
    kind = str(block.get("type"))
    if kind not in _MEDIA_BLOCKS:
        raise InputError(f"An attachment's block has the type {kind!r:.50}; use image, file, audio or video.")
    # OpenAI nests the fields under the block's type, Anthropic under `source`, and LangChain not at all.
    nested = block.get(kind, block.get("source"))
    fields = dict(block)
    for part in (block.get("extras"), block.get("metadata"), nested):
        fields |= part if isinstance(part, Mapping) else {}
    content = fields.get("base64") or fields.get("file_data") or fields.get("data") or fields.get("url")
    content = content or nested
    name = str(fields.get("filename") or fields.get("name") or "")
    if not isinstance(content, str):
        raise InputError(f"An attachment's {kind} block holds no data; send it as base64 or as a data URL.")
    if content.startswith("data:"):
        return checked_upload(name, _from_data_url(content), limits)
    if not _HTTP.match(content):
        return checked_upload(name, _from_base64(content), limits)
    if not kind.startswith("image") or len(content) > MAX_LINK_CHARACTERS:
        raise InputError(f"A URL in an attachment's {kind} block is not fetched; send the data as base64.")
    return Upload(_plain_name(name) or "linked image", LINK, storable(content).encode())


def _from_data_url(url: str) -> bytes:
    header, _, content = url.partition(",")
    return _from_base64(content) if header.endswith(";base64") else unquote_to_bytes(storable(content))


def _from_base64(text: str) -> bytes:
    compact = "".join(text.split()).rstrip("=")
    try:
        return base64.b64decode(compact + "=" * (-len(compact) % 4), altchars="-_", validate=True)
    except ValueError:
        raise InputError("An attachment's data is not valid base64.") from None


def block_of(upload: Upload) -> JsonObject:
    """The file as a standard content block of LangChain's."""
    if upload.media_type == LINK:
        return {"type": "image", "url": upload.data.decode()}
    kind = upload.media_type.partition("/")[0]
    content = {"base64": base64.b64encode(upload.data).decode(), "mime_type": upload.media_type}
    if kind in ("image", "audio", "video"):
        return {"type": kind, **content}
    return {"type": "file", **content, "extras": {"filename": upload.name}}
