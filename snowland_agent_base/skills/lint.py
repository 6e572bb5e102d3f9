"""The strict check for authors: all that loading warns of, and what would trip a model later."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from ..core.files import read_text
from ..core.text import estimate_tokens
from .definition import Skill
from .discovery import find_skill_files
from .parser import parse_skill_file
from .problems import Diagnostic, SkillError
from .resources import is_hidden, locate

MAX_BODY_LINES = 500
MAX_BODY_TOKENS = 5000
_LINK = re.compile(r"\]\(([^\s()#:]{1,300})(?:#[^\s()]{0,300})?\)")
_CODE = re.compile(r"`([^`]*)`")
_BUNDLED_PATH = re.compile(r"(?:scripts|references|assets)/[\w./-]+\.\w+")


def lint(path: Path) -> tuple[int, list[Diagnostic]]:
    """How many skills there are at or under `path`, and what is wrong with them."""
    files, problems = ([path], []) if path.is_file() else find_skill_files(path)
    if not files:
        problems.append(Diagnostic("error", "No SKILL.md was found in this folder or below it.", path))
    first_named: dict[str, Path] = {}
    for file in files:
        try:
            skill = parse_skill_file(file)
        except SkillError as error:
            problems.append(error.diagnostic)
            continue
        problems += [*skill.diagnostics, *_body_problems(skill, file), *_stray_links(file.parent)]
        if not _is_plain_utf8(file.read_bytes()):
            problems.append(Diagnostic("warning", "Save it as UTF-8 without a byte order mark.", file, 1))
        if (first := first_named.setdefault(skill.name, file)) != file:
            problems.append(Diagnostic("error", f"The name {skill.name!r} is taken by {first}.", file, 1))
    return len(files), problems


def _is_plain_utf8(data: bytes) -> bool:
    try:
        return not data.decode("utf-8").startswith("\ufeff") and b"\x00" not in data
    except UnicodeDecodeError:
        return False


def _body_problems(skill: Skill, file: Path) -> Iterator[Diagnostic]:
    body = skill.instructions.split("\n")
    first_line = read_text(file).rstrip().count("\n") + 2 - len(body)
    if not skill.instructions:
        yield Diagnostic("warning", "There are no instructions after the front matter.", file, first_line)
    elif len(body) > MAX_BODY_LINES or estimate_tokens(skill.instructions) > MAX_BODY_TOKENS:
        size = f"{MAX_BODY_LINES} lines or about {MAX_BODY_TOKENS:,} tokens"
        yield Diagnostic("warning", f"The body is over {size}; move detail to references/.", file, first_line)
    fenced = False
    for number, line in enumerate(body, first_line):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if fenced:
            continue
        named = [code for code in _CODE.findall(line) if _BUNDLED_PATH.fullmatch(code)]
        for target in dict.fromkeys(named + _LINK.findall(_CODE.sub("", line))):
            try:
                if not os.path.isdir(file.parent / target):
                    locate(file.parent, unquote(target))
            except SkillError as error:
                yield Diagnostic("warning", str(error), file, number)


def _stray_links(folder: Path) -> Iterator[Diagnostic]:
    root = os.path.realpath(folder)
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_hidden(name)]
        for path in (Path(parent, name) for name in sorted(folders + files) if not is_hidden(name)):
            if path.is_symlink() and not (path.exists() and path.resolve().is_relative_to(root)):
                yield Diagnostic("warning", "This link is broken, loops or leaves the skill's folder.", path)
