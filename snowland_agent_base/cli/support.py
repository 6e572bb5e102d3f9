"""What the commands share: the console, and loading a user's object."""

import importlib
import inspect
import json
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from rich.console import Console

from ..core.errors import ConfigurationError
from ..core.text import printable

DISTRIBUTION = "snowland-agent-base"

# Markup is off so that text from users, models and tools stays text; style with `rich.text.Text`.
console = Console(markup=False, emoji=False, highlight=False)


def shown(value: object) -> str:
    """Any value as text that is safe to print."""
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    print(text if printable(text) == text else json.dumps(value, indent=2))


def required_distributions(*, extras: bool = False) -> list[str]:
    """The names of this package's dependencies; none if it is only on the path."""
    try:
        lines = metadata.requires(DISTRIBUTION) or []
    except metadata.PackageNotFoundError:
        return []
    return [re.split(r"[^\w.-]", line)[0] for line in lines if extras or ";" not in line]


def project_agent() -> str | None:
    """The `agent` under `[tool.snowland]` in the working folder's pyproject.toml, if there is one."""
    try:
        settings = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8-sig"))
        target = settings["tool"]["snowland"]["agent"]
    except (FileNotFoundError, KeyError):
        return None
    except (ValueError, TypeError) as error:
        raise ConfigurationError(
            f"Cannot read pyproject.toml: {error}. Mend it, or name the agent."
        ) from None
    if not isinstance(target, str):
        raise ConfigurationError('In pyproject.toml, `agent` must be text, such as "shop:build_agent".')
    return target


def load_object(target: str, *, call: bool = True) -> Any:
    """The object named `module:name` or `file.py:name`. A function or class is called to make it."""
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise ConfigurationError(f"Name the object as module:name, such as shop:agent; got {target!r}.")
    module = _import(source)
    if not hasattr(module, name):
        raise ConfigurationError(f"{source} has nothing named {name!r}.")
    found = getattr(module, name)
    return found() if call and (inspect.isfunction(found) or inspect.isclass(found)) else found


def _import(source: str) -> ModuleType:
    folder = Path.cwd()
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise ConfigurationError(f"There is no file {source}.")
        folder = Path(source).resolve().parent
        source = Path(source).stem
    if sys.path[:1] != [str(folder)]:  # `snowland eval` loads its agent for every attempt.
        sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        raise ConfigurationError(f"Cannot import {source}: {error}. Run this from its folder.") from error
