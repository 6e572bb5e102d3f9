"""From a hub id or a folder's name to a folder that holds the model."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from ...core.errors import ConfigurationError, SnowlandError, require

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
# Repositories also hold the same weights in other formats, and training logs: often ten times the size.
_NEEDED = re.compile(r"(\d+_\w+/)?[^/]+\.(json|txt|model|jinja|safetensors)")
_UNNEEDED = re.compile(r"consolidated.*|.*_results\.json|trainer_state\.json")


def folder_at_hand(name: str) -> Path | None:
    """The folder itself, or the cached download. None for a hub id that is yet to be downloaded."""
    folder = Path(os.path.expanduser(name))  # Unlike Path's own, it does not raise for an unknown ~user.
    if folder.is_dir():
        if not _is_complete(folder):
            raise ConfigurationError(f"The folder {name} lacks a model's config.json or safetensors weights.")
        return folder.resolve()
    if not _HUB_ID.fullmatch(name):
        raise ConfigurationError(f"{name!r} is neither a folder nor a Hugging Face model id.")
    config = _hub().try_to_load_from_cache(name, "config.json")
    return Path(config).parent if isinstance(config, str) and _is_complete(Path(config).parent) else None


def model_folder(name: str) -> Path:
    """The folder at hand, or else a new download."""
    try:
        return folder_at_hand(name) or _download(_hub(), name)
    except SnowlandError:
        raise
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's and the disk's.
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            raise ConfigurationError(
                f"{name!r} is not a folder, and Hugging Face has no such model open to you: "
                "check the name, or set HF_TOKEN for a gated model."
            ) from error
        raise ConfigurationError(
            f"Cannot download {name!r} ({first_line(error)}): "
            "check the connection, set HF_ENDPOINT to a mirror, or name a folder."
        ) from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:200] or type(error).__name__


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    return require("huggingface_hub", "local")


def _download(hub: Any, name: str) -> Path:
    sizes = {
        file.rfilename: file.size or 0
        for file in hub.model_info(name, files_metadata=True).siblings or ()
        if _NEEDED.fullmatch(file.rfilename) and not _UNNEEDED.fullmatch(file.rfilename)
    }
    if "config.json" not in sizes or not any(file.endswith(".safetensors") for file in sizes):
        raise ConfigurationError(f"{name!r} is not a transformers model with safetensors weights.")
    for file in sizes:
        if file.endswith(".safetensors") and not sizes[file]:  # Mirrors may list no sizes.
            sizes[file] = hub.get_hf_file_metadata(hub.hf_hub_url(name, file)).size or 0
    total = sum(sizes.values())
    size = f"{total / 1e9:.1f} GB" if total >= 1e9 else f"{total / 1e6:.0f} MB"
    print(f"Downloading {name} ({size}) to {hub.constants.HF_HUB_CACHE}. This happens once.", file=sys.stderr)
    # config.json comes last, so that an interrupted download is never taken for a finished one.
    hub.snapshot_download(name, allow_patterns=[file for file in sizes if file != "config.json"])
    return Path(hub.hf_hub_download(name, "config.json")).parent
