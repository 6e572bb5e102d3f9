"""The files beside a SKILL.md. The model names them, so no name may lead out of the skill's folder."""

import os
from pathlib import Path, PureWindowsPath

from ..core.errors import InputError
from ..core.files import decode, read_bytes
from .problems import SkillError

MAX_FILE_BYTES = 1_000_000
MAX_FILES = 1000
MAX_DEPTH = 6
_TOOL_FOLDERS = frozenset({"node_modules", "__pycache__"})


def is_hidden(name: str) -> bool:
    """Dot files hold secrets and history; the rest are left by tools."""
    return name.startswith(".") or name in _TOOL_FOLDERS


def list_files(folder: Path) -> list[str]:
    """Relative paths with forward slashes, sorted. Links to folders are not followed."""
    root = folder.resolve()
    found: list[str] = []
    for visited, (parent, folders, files) in enumerate(os.walk(root)):
        here = Path(parent).relative_to(root)
        folders[:] = sorted(name for name in folders if not is_hidden(name) and len(here.parts) < MAX_DEPTH)
        for name in sorted(files):
            relative = (here / name).as_posix()
            if relative.lower() != "skill.md" and _is_resource(root, relative):
                found.append(relative)
            if len(found) >= MAX_FILES:
                return sorted(found)
        if visited >= MAX_FILES:
            break
    return sorted(found)


def _is_resource(root: Path, relative: str) -> bool:
    try:
        locate(root, relative)
    except SkillError:
        return False
    return True


def locate(folder: Path, relative: str) -> Path:
    """The real path of an ordinary, visible file inside `folder`."""
    shown = repr(relative[:200])
    root = Path(os.path.realpath(folder))
    if PureWindowsPath(relative).anchor:  # On every system, this knows both kinds of absolute path.
        raise SkillError(f"{shown} is outside the skill's folder; give a path relative to it.")
    try:
        path = Path(os.path.realpath(root / relative.replace("\\", "/")))
        is_file = path.is_file()
    except (OSError, ValueError):
        raise SkillError(f"{shown} is not a usable file name.") from None
    if not path.is_relative_to(root):
        raise SkillError(f"{shown} is outside the skill's folder.")
    if any(is_hidden(part) for part in path.relative_to(root).parts):
        raise SkillError(f"{shown} is a hidden file, which a skill does not share.")
    if not is_file:
        raise SkillError(f"The skill has no file {shown}.")
    return path


def read_file(folder: Path, relative: str) -> str:
    """The text of a file inside `folder`. Errors do not say where the folder is: the model reads them."""
    path = locate(folder, relative)
    try:
        return decode(read_bytes(path, MAX_FILE_BYTES), relative)
    except InputError as error:
        raise SkillError(str(error).replace(str(path), relative)) from error
