"""From a path to text, whichever editor or spreadsheet saved it."""

import os
import re
import stat

from ..errors import InputError

MAX_BYTES = 50_000_000
FilePath = str | os.PathLike[str]

# Among all the encodings that it knows, the detector often misjudges a short file.
_ENCODINGS = ["utf_16", "utf_32", "gb18030", "big5", "cp1252"]
# It takes GBK with only a few Chinese words, or only dashes, for Big5 or Windows-1252. Those seldom keep to
# GBK's everyday characters, so it is given no choice for bytes that do.
_EVERYDAY_GBK = re.compile(rb"(?:[\x00-\x7f]|[\xa1-\xf7][\xa1-\xfe]|\xa8[\x40-\x95])*+")


def read_bytes(path: FilePath, max_bytes: int = MAX_BYTES) -> bytes:
    """The content of a regular file. A pipe or a device, which could block or never end, is refused."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
            raise InputError(f"{path} is {kind}, not a file.")
        if status.st_size <= max_bytes:
            with open(path, "rb") as file:
                data = file.read(max_bytes + 1)
            if len(data) <= max_bytes:
                return data
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    raise InputError(f"{path} is too large: the limit is {max_bytes:,} bytes.")


def read_text(path: FilePath, max_bytes: int = MAX_BYTES) -> str:
    return decode(read_bytes(path, max_bytes), path)


def without_fence(text: str) -> str:
    """What was pasted from a chat, less the Markdown fence around it. Lines keep their numbers."""
    fenced = re.fullmatch(r"(\s*+)```\w*(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text


def decode(data: bytes, name: object) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16, UTF-32, GB18030 (so GBK), Big5 or Windows-1252."""
    try:
        text: str | None = data.decode("utf-8-sig")
    except UnicodeDecodeError:  # The detector is asked only now, since it garbles sound UTF-8 such as "A1退".
        text = _detected(data)
    if text is None or "\x00" in text:
        raise InputError(f"{name} is a binary file, or text in an unknown encoding. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _detected(data: bytes) -> str | None:
    import charset_normalizer

    # A page of a manual may mention a charset that is not its own, so declarations are not looked for.
    # At the usual threshold, Markdown that is rich in symbols counts as garbled. The usual five small
    # samples can miss the few Chinese words of an English file, so one large sample is taken.
    encodings = ["gb18030"] if _EVERYDAY_GBK.fullmatch(data) else _ENCODINGS
    found = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=100_000, threshold=0.5, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    return None if found is None else str(found)
