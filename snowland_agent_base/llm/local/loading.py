"""Loading a model's files: once per folder, quietly, and with one sentence if it fails."""

import importlib.util
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from ...core.errors import ConfigurationError, MissingExtraError, SnowlandError, require
from .hub import first_line, model_folder

T = TypeVar("T")

# Also because transformers changes global state while it loads.
_lock = threading.Lock()
# An agent that is rebuilt should not read gigabytes again. Two: a chat model and an embedding model.
_loaded: LRUCache[tuple[object, ...], Any] = LRUCache(2)


def load(name: str, library: str, read: Callable[[Path, str], T], device: str | None) -> T:
    for module in ("torch", library):
        if importlib.util.find_spec(module) is None:  # Say so before any download.
            raise MissingExtraError(
                f"A local model needs the 'local' extra ({module} is missing): "
                'run pip install ".[local]" in the snowland-agent-base checkout, '
                "or use a hosted model by setting DASHSCOPE_API_KEY or SNOWLAND_MODEL."
            )
    folder = model_folder(name)
    with _lock:
        key = (read, folder, device)
        if key not in _loaded:
            _loaded[key] = _read_quietly(name, read, folder, device)
        return cast(T, _loaded[key])


def _read_quietly(name: str, read: Callable[[Path, str], T], folder: Path, device: str | None) -> T:
    torch, logging = require("torch", "local"), require("transformers.utils.logging", "local")
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return read(folder, device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except SnowlandError:
        raise
    except Exception as error:  # Each file format has errors of its own.
        raise ConfigurationError(f"Cannot load the model {name!r}: {first_line(error)}.") from error
    finally:
        if had_bars:
            logging.enable_progress_bar()
