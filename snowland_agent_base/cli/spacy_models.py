"""Installing spaCy's two models, which are on no Python package index."""

import importlib
import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

from .transcript import row

_SECONDS = 180
# The models' minor version must be that of spaCy in pyproject.toml.
_VERSION = "3.8"


def missing() -> list[str]:
    from ..perception.ner import DEFAULT_MODELS

    importlib.invalidate_caches()
    return [name for name in DEFAULT_MODELS.values() if importlib.util.find_spec(name) is None]


def install() -> None:
    """Try conda-forge if micromamba is here, and then spaCy's own download. `missing()` tells the outcome."""
    if missing():
        row("", f"Installing spaCy's models: {', '.join(missing())}...", "dim")
    for attempt in (_from_conda_forge, _from_spacy):
        if names := missing():
            with suppress(OSError, subprocess.SubprocessError):
                attempt(names)


def absence(names: list[str], tried: bool) -> str:
    """One line for all the models that are missing."""
    if tried:
        cause = f"could not be installed (python -m spacy download {names[-1]} shows why)"
    else:
        cause = "not found (snowland doctor --fix installs them)"
    return f"spaCy's {' and '.join(names)} {cause}. Intents and patterns work without them."


def _from_conda_forge(names: list[str]) -> None:
    """The packages hold no compiled code, so they can be copied into any environment."""
    packages = [f"spacy-model-{name}={_VERSION}" for name in names]
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "models")
        _run("micromamba", "create", "-y", "-p", str(prefix), "-c", "conda-forge", "--no-deps", *packages)
        # With no Python beside them, the packages land in the prefix itself or in a site-packages below it.
        for name in names:
            for folder in (*prefix.glob(f"**/{name}"), *prefix.glob(f"**/{name}-*.dist-info")):
                shutil.copytree(folder, Path(sysconfig.get_path("purelib"), folder.name), dirs_exist_ok=True)


def _from_spacy(names: list[str]) -> None:
    for name in names:
        _run(sys.executable, "-m", "spacy", "download", name)


def _run(*command: str) -> None:
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=True)
