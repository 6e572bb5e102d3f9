"""From a SKILL.md to a `Skill`: leniently, with a warning wherever the Agent Skills format is broken."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import read_text
from .definition import Skill
from .discovery import skill_file
from .frontmatter import read_front_matter
from .problems import Diagnostic, SkillError
from .resources import MAX_FILE_BYTES

KEYWORDS_KEY = "snowland-keywords"
_OPT_OUT = "disable-model-invocation"
_FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools", _OPT_OUT)
LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0", "")


def parse_skill_file(path: str | os.PathLike[str]) -> Skill:
    """Read a SKILL.md, or the one in a folder. Its warnings are in `diagnostics`; an error is raised."""
    file = Path(path).expanduser()
    if os.path.isdir(file):
        file = skill_file(file) or file / "SKILL.md"
    folder = Path(os.path.abspath(file.parent))
    written, body, warnings = read_front_matter(_read(file, folder), file)
    spelling = {_canonical(key): key for key in written}
    fields = {name: written[key] for name, key in spelling.items()}
    lines = {name: written.lines[key] for name, key in spelling.items()}
    if not _text(fields, "description"):
        message = "A skill needs a description, as text: what it does and when to use it."
        raise SkillError(message, file, lines.get("description", 1))
    # Fields of other clients, such as `version`, are kept with the metadata.
    metadata = {key: written[key] for name, key in spelling.items() if name not in _FIELDS}
    if isinstance(fields.get("metadata"), dict):
        metadata |= fields["metadata"]
    try:
        skill = Skill(
            name=_text(fields, "name") or folder.name,
            description=fields["description"],
            instructions=body,
            allowed_tools=_text_or_list(fields.get("allowed-tools")),
            metadata=_plain(metadata),
            license=_text(fields, "license"),
            compatibility=_text(fields, "compatibility"),
            path=folder,
            keywords=_text_or_list(metadata.get(KEYWORDS_KEY)),
            # A value that cannot be read still shows the wish to opt out.
            disable_model_invocation=str(fields.get(_OPT_OUT, "")).lower() not in _FALSE,
        )
    except SkillError as error:
        raise SkillError(
            str(error), file, lines["description"] if "description" in str(error) else 1
        ) from None
    breaches = [*_name_breaches(_text(fields, "name"), folder), *_field_breaches(fields, spelling)]
    warnings += [Diagnostic("warning", message, file, lines.get(name, 1)) for name, message in breaches]
    if file.name != "SKILL.md":
        warnings.append(Diagnostic("warning", "Name the file SKILL.md.", file, 1))
    skill.diagnostics = sorted(warnings, key=lambda warning: warning.line or 0)
    return skill


def _read(file: Path, folder: Path) -> str:
    if os.path.islink(file) and not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(folder)):
        raise SkillError(
            "This is a link that leads outside the skill's folder. Link the folder instead.", file
        )
    try:
        return read_text(file, MAX_FILE_BYTES)
    except InputError as error:
        raise SkillError(str(error).replace(str(file), file.name), file) from error


def _canonical(key: str) -> str:
    return key.lower().replace("_", "-")


def _text(fields: dict[str, Any], name: str) -> str | None:
    value = fields.get(name)
    return value.strip() if isinstance(value, str) and value.strip() not in ("", "~", "null") else None


def _text_or_list(value: Any) -> Any:
    if isinstance(value, list):
        return [item for item in value if isinstance(item, str)]
    return value if isinstance(value, str) else []


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def name_problem(name: str) -> str | None:
    """Why the format does not allow a name. Letters of any script count, as in its reference validator."""
    if len(name) > LONGEST["name"]:
        return f"The name has {len(name):,} characters; the format allows {LONGEST['name']}."
    if name != name.lower() or not re.fullmatch(r"[^\W_]+(?:-[^\W_]+)*", name):
        return f"The name {name!r} should be lower-case letters and digits, with single hyphens between."
    return None


def _name_breaches(name: str | None, folder: Path) -> Iterator[tuple[str, str]]:
    if name is None:
        yield "name", f"The name is missing, so the folder's is used: {folder.name!r}."
        return
    if problem := name_problem(name):
        yield "name", problem
    elif not name.isascii():
        yield "name", f"The name {name!r} goes beyond a-z, 0-9 and hyphens, which some clients refuse."
    if unicodedata.normalize("NFKC", name) != unicodedata.normalize("NFKC", folder.name):
        yield "name", f"The name {name!r} differs from the folder's, {folder.name!r}."


def _field_breaches(fields: dict[str, Any], spelling: dict[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if name not in _FIELDS:
            yield name, f"The format has no field {spelling[name]!r}; move it under metadata."
            continue
        if spelling[name] != name:
            yield name, f"Spell {spelling[name]!r} as {name!r}."
        if name == "metadata":
            if value and not (isinstance(value, dict) and all(isinstance(v, str) for v in value.values())):
                yield name, "metadata should map each key to one text."
        elif name == "allowed-tools" and not isinstance(value, str):
            yield name, "allowed-tools should be one line of names with spaces between."
        elif not isinstance(value, str):
            yield name, f"{name} should be text."
        elif name == _OPT_OUT and value.lower() not in _TRUE + _FALSE:
            yield name, f"{name} should be true or false; it is taken as true."
        elif name != "name" and len(value.strip()) > LONGEST.get(name, MAX_FILE_BYTES):
            yield name, f"The {name} has {len(value):,} characters; the format allows {LONGEST[name]:,}."
