"""PDF, Word and HTML documents as Markdown, through MarkItDown."""

import io
import os
from pathlib import Path

from ..errors import InputError
from .decoding import FilePath, decode, read_bytes
from .workbooks import check_unpacked_size

DOCUMENT_SUFFIXES = (".pdf", ".docx", ".html", ".htm")


class NoTextError(InputError):
    """A document's text cannot be had here, although nothing is wrong with the file."""


def read_document(path: FilePath) -> str:
    data = read_bytes(path)
    # MarkItDown imports onnxruntime, whose telemetry is on unless this is set first.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from markitdown import StreamInfo, converters
    except ImportError:
        remedy = 'run pip install ".[documents]" in the snowland-agent-base checkout'
        raise NoTextError(f"To read {path}, {remedy}.") from None
    # The converters are called directly, since MarkItDown's own choice reads a damaged file as plain text.
    suffix = Path(path).suffix.lower()
    try:
        if suffix == ".pdf":
            text = converters.PdfConverter().convert(io.BytesIO(data), StreamInfo()).markdown
        elif suffix == ".docx":
            check_unpacked_size(data, path)
            text = converters.DocxConverter().convert(io.BytesIO(data), StreamInfo()).markdown  # type: ignore[no-untyped-call]
        else:
            text = converters.HtmlConverter().convert_string(decode(data, path)).markdown
    except InputError:
        raise
    except Exception as error:  # Each parser has errors of its own.
        problem = f"{type(error).__name__}: {error}"[:200]
        raise InputError(f"{path} is damaged, or protected by a password ({problem}).") from error
    if not text.strip():
        raise NoTextError(f"{path} holds no text. If it is a scan, run it through OCR first.")
    return text.replace("\f", "\n\n")
