"""Files that commands write. They hold customers' words."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..core.errors import InputError


@contextmanager
def private_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file to write, which only its owner can read if it is new."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags, 0o600)

    try:
        with open(path, "w", encoding=encoding, errors="backslashreplace", newline="", opener=opener) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
