"""The front matter of a SKILL.md, read as its author meant it even where YAML would not.

Values that YAML would refuse or cut short are put in quotes, line for line, and then YAML reads the whole.
"""

import json
import re
from pathlib import Path

from ..core.errors import InputError
from ..core.files import YamlMapping, load_yaml
from .problems import Diagnostic, SkillError

MAX_CHARACTERS = 64_000
_PROSE_FIELDS = ("description", "compatibility")

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_ENTRY = re.compile(r"( *+(?:- +)*+)([^\s:：#\[{][^:：]*+)(:(?:[ \t]+|$)|[:：][ \t]*)(.*)")
_BLOCK = re.compile(r"[|>][-+\d]{0,2}(?:\s+#.*)?$")
_ANCHOR_OR_ALIAS = re.compile(r"&[\w-]+(?:\s|$)|\*[\w-]+$|!!")
_QUOTED = re.compile(r"""(?:"(?:[^"\\]|\\[\s0abtnvfre"/\\N_LP]|\\[xuU][\da-fA-F]{2})*+"|'(?:[^']|'')*+')""")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# In prose, `#42` and `press # twice` are text. A comment stands apart, or follows a finished sentence.
_PROSE_COMMENT = re.compile(r"(?:^|\s\s|(?<=[.!?。！？])\s)#(?:\s.*|$)")
_MISREAD = re.compile(r"^[-?](?:\s|$)|^[*&!%@`|>,#\]}]|:(?:\s|$)|\s#")


def read_front_matter(text: str, path: Path) -> tuple[YamlMapping, str, list[Diagnostic]]:
    """The fields, the body, and a warning for each line that other readers would take differently."""
    opening = _OPENING.match(text)
    if opening is None:
        raise SkillError(
            "The file must start with front matter: name and description between --- lines.", path, 1
        )
    first_line = opening[0].count("\n") + 1
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        raise SkillError("The front matter is never closed: add a --- line after it.", path, first_line - 1)
    source = text[opening.end() : closing.start()]
    if len(source) > MAX_CHARACTERS:
        raise SkillError(
            f"The front matter is too large: the limit is {MAX_CHARACTERS:,} characters.", path, 1
        )
    lines = source.split("\n")
    warnings = [Diagnostic("warning", message, path, first_line + index) for index, message in _mend(lines)]
    if not text.startswith("---"):
        warnings.append(Diagnostic("warning", "Nothing may come before the first ---.", path, 1))
    try:
        fields = load_yaml("\n".join(lines), "", first_line=first_line)
    except InputError as error:
        line, _, problem = str(error).removeprefix(", line ").partition(": ")
        raise SkillError(f"Front matter: {problem}", path, int(line) if line.isdigit() else 1) from error
    if not isinstance(fields, YamlMapping):
        raise SkillError("The front matter must hold `name: ...` and `description: ...`.", path, first_line)
    return fields, text[closing.end() :].strip("\n").rstrip(), warnings


def _mend(lines: list[str]) -> list[tuple[int, str]]:
    """Rewrite `lines` in place, keeping their number. Returns where, and why."""
    notes = []
    index = 0
    while index < len(lines):
        start = index
        index = index + 1
        if _indent_with_spaces(lines, start):
            notes.append((start, "Indent with plain spaces."))
        if not (entry := _ENTRY.match(lines[start])):
            continue
        indent, key, separator, value = entry.groups()
        is_prose = not indent and key.strip(" \"'").lower() in _PROSE_FIELDS
        if separator[0] == "：" or (separator == ":" and value):
            if indent:  # Perhaps a URL or a Chinese sentence on a line of its own.
                continue
            lines[start] = f"{key}: {value}"
            notes.append((start, f"Write an ASCII colon and a space after {key}."))
        following = lines[index].lstrip() if index < len(lines) else ""
        if not is_prose and not _COMMENT.sub("", value).strip() and not following.startswith(("{", "[")):
            continue  # A mapping or a list follows, an entry to a line.
        while index < len(lines) and (not lines[index].strip() or _depth(lines[index]) > len(indent)):
            if not lines[index].startswith(" ") and _indent_with_spaces(lines, index):
                notes.append((index, "Indent with plain spaces."))
            index += 1
        meant = _as_meant([value, *lines[start + 1 : index]], is_prose)
        if meant is not None:
            lines[start:index] = [""] * (index - start)
            lines[start] = f"{indent}{key}: {json.dumps(meant, ensure_ascii=False)}"
            notes.append((start, f"Put the value of {key} in quotes: YAML would refuse it or cut it short."))
    return notes


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _indent_with_spaces(lines: list[str], index: int) -> bool:
    line = lines[index]
    indentation = line[: _depth(line)]
    lines[index] = " " * len(indentation.expandtabs(4)) + line.lstrip()
    return bool(indentation.strip(" ") and line.strip())


def _as_meant(lines: list[str], is_prose: bool) -> str | None:
    """The text of a value that YAML would misread; None for one that is best left to YAML."""
    whole = " ".join(line.strip() for line in lines if line.strip())
    first = next((line.strip() for line in lines if line.strip()), "")
    if not whole or _BLOCK.match(first) or _ANCHOR_OR_ALIAS.match(whole):
        return None
    if whole[0] in "\"'":
        quoted = _QUOTED.match(whole)
        if quoted and not _COMMENT.sub("", whole[quoted.end() :]).strip():
            return None
        if len(whole) > 1 and whole[-1] == whole[0]:  # 'It's here', "C:\docs"
            return whole[1:-1]
        return whole if quoted else None
    if whole[0] in "[{":
        # `[Beta] Refunds` and `[file] [format]` are text; `[a, b]` is a list; `[a, b` is an error.
        return whole if re.match(r"[\[{][^\[\]{}\"']*+[\]}]\s*+[^\s#]", whole) else None
    comment = _PROSE_COMMENT if is_prose else _COMMENT
    kept = (comment.sub("", line.strip()).strip() for line in lines)
    text = " ".join(line for line in kept if line)
    return text if _MISREAD.search(text) else None
