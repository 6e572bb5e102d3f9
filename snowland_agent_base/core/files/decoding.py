"""From a path to text, whichever editor or spreadsheet saved it."""

import codecs
import os
import re
import stat

from ..errors import InputError

MAX_BYTES = 50_000_000
FilePath = str | os.PathLike[str]

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
    ("\ufeff".encode("gb18030"), "gb18030"),
)
_BINARY_STARTS = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SAMPLE = 65_536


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


def decode(data: bytes, name: object) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16, UTF-32, GB18030 (so GBK) or Windows-1252."""
    binary = InputError(f"{name} is a binary file, not text. Save it as UTF-8 text.")
    if data.startswith(_BINARY_STARTS):
        raise binary
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if _CONTROL.search(data[:_SAMPLE].decode(encoding, "ignore")):
            raise binary from None
        line = data[: error.start].decode(encoding, "ignore").count("\n") + 1
        raise InputError(f"{name}, line {line}: not valid {encoding} text. Save it as UTF-8.") from None
    if len(_CONTROL.findall(text, 0, _SAMPLE)) > 2 + min(len(text), _SAMPLE) // 100:
        raise binary
    if (at := text.find("\x00")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise InputError(f"{name}, line {line}: a NUL character, so the file is binary or damaged.")
    # DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\x00" in data[:_SAMPLE]:
        return _byte_order(data[:_SAMPLE])
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return _legacy_encoding(data)
    return "utf-8"


def _byte_order(sample: bytes) -> str:
    """Without a mark, UTF-16 shows itself in which half of each ASCII character is zero."""

    def ascii_count(encoding: str) -> int:
        return len(re.findall("[\t\n\r -~]", sample.decode(encoding, "ignore")))

    # Narrow text with a stray NUL is left to be refused as binary.
    if sample.count(0) < len(sample) // 8 and "\ufffd" not in sample.decode("utf-8", "replace")[:-1]:
        return "utf-8"
    best = max(("utf-16-le", "utf-16-be"), key=ascii_count)
    return best if ascii_count(best) else "utf-8"


def _legacy_encoding(data: bytes) -> str:
    """Statistical detectors misjudge short files, so this asks only: does it read as everyday Chinese?"""
    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())[:_SAMPLE]
    as_utf8 = sample.decode("utf-8", "replace")
    damaged = as_utf8.count("\ufffd")
    if len(re.findall("[^\x00-\x7f]", as_utf8)) - damaged > 2 * damaged:
        return "utf-8"  # Mostly sound, so name the damaged line instead of garbling the rest.
    wide = re.sub("[\x00-\x7f]", "", sample.decode("gb18030", "replace"))
    everyday = sum(map(_is_everyday, wide))
    # Traditional characters are not in GB2312, but come in runs, as accented letters do not.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{4,}", sample))) // 2
    return "gb18030" if everyday > 0.6 * len(wide) or in_runs > 0.4 * len(wide) else "cp1252"


def _is_everyday(character: str) -> bool:
    """In GB2312, or in GBK's two rows of marks: the former's codec lacks the dashes and the middle dot."""
    row = character.encode("gbk", "ignore")[:1]
    return row in (b"\xa1", b"\xa8") or bool(character.encode("gb2312", "ignore"))
