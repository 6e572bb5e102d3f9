"""Finding SKILL.md files under a folder, and the folders where they are usually kept."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from .problems import Diagnostic, SkillError
from .resources import MAX_FILES, is_hidden

MAX_DEPTH = 6
MAX_FOLDERS = 20_000
# In order of precedence.
_CLIENT_FOLDERS = (".snowland", ".agents", ".claude")
# Catalogues keep skills in dot folders such as `.curated`, so only those of tools are passed over.
_PASSED_OVER = frozenset({".git", ".hg", ".svn", ".venv", ".tox", ".cache", "venv", "__MACOSX"})


def standard_folders(project: Path) -> list[Path]:
    """The standard folders that exist, the project's before the user's."""
    folders = (base / client / "skills" for base in (project, Path.home()) for client in _CLIENT_FOLDERS)
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def skill_file(folder: Path) -> Path | None:
    """The SKILL.md of a folder, in whatever case it is spelled."""
    names = [name for name in os.listdir(folder) if name.lower() == "skill.md"]
    return folder / min(names) if names else None


def find_skill_files(root: Path) -> tuple[list[Path], list[Diagnostic]]:
    """Every SKILL.md at or under `root`, shallowest first, and what could not be searched.

    Installers link skills into place, so links to folders are followed, but to each folder only once.
    A SKILL.md inside a skill's own folder may be one of its examples, so it is reported and not loaded.
    """
    if not root.is_dir():
        raise SkillError("There is no such folder. Name the folder that holds the skills' folders.", root)
    files: list[Path] = []
    problems: list[Diagnostic] = []
    seen: set[str] = set()
    waiting = deque([(root, 0)])
    while waiting:
        folder, depth = waiting.popleft()
        if len(seen) >= MAX_FOLDERS:
            problems.append(Diagnostic("error", f"The search stopped after {MAX_FOLDERS:,} folders.", root))
            break
        try:
            real = os.path.realpath(folder, strict=True)
            if real in seen or (depth and Path(os.path.realpath(root)).is_relative_to(real)):
                raise SkillError("Skipped: this link loops, or leads to a folder already searched.", folder)
            seen.add(real)
            if file := skill_file(folder):
                files.append(file)
                if depth:
                    problems += _skills_inside(folder)
                    continue
            children = _subfolders(folder, beside_skill=file is not None)
            if children and depth >= MAX_DEPTH:
                raise SkillError(f"Folders more than {MAX_DEPTH} levels down are not searched.", folder)
            waiting.extend((child, depth + 1) for child in children)
        except SkillError as error:
            problems.append(Diagnostic("warning", error.diagnostic.message, folder))
        except OSError as error:
            problems.append(Diagnostic("error", f"The folder cannot be read: {error.strerror}.", folder))
    return files, problems


def _skills_inside(skill: Path) -> Iterator[Diagnostic]:
    advice = (
        f"Not loaded: it is inside the skill {skill.name!r}. To load it, move its folder beside that one."
    )
    for parent, folders, names in islice(os.walk(skill), MAX_FILES):
        folders[:] = sorted(name for name in folders if not is_hidden(name) and name not in _PASSED_OVER)
        for name in names:
            if name.lower() == "skill.md" and Path(parent) != skill:
                yield Diagnostic("warning", advice, Path(parent, name))


def _subfolders(folder: Path, beside_skill: bool) -> list[Path]:
    """Real folders before links, so that a skill is found under its own name. Broken links count too."""
    skipped = _PASSED_OVER | ({"scripts", "references", "assets"} if beside_skill else set())
    with os.scandir(folder) as entries:
        found = [
            (entry.is_symlink(), entry.name)
            for entry in entries
            if entry.name not in skipped
            and (entry.name.startswith(".") or not is_hidden(entry.name))
            and (not os.path.isfile(entry) if entry.is_symlink() else entry.is_dir())
        ]
    return [folder / name for _, name in sorted(found)]
