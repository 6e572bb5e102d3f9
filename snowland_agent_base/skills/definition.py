"""A skill: instructions, tools and files that the model is shown when they are relevant."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

from . import resources
from .problems import Diagnostic, SkillError

MAX_NAME = 200
MAX_DESCRIPTION = 10_000
# A tool may have arguments with spaces in them: `Bash(git add:*) Read`.
_ALLOWED_TOOL = re.compile(r"[^\s,，()]+(?:\([^()]*\))?")


@dataclass
class Skill:
    """Make one with `skill(...)` or `parse_skill_file(...)`. After changing one, register it again."""

    name: str
    description: str
    instructions: str = field(default="", repr=False)
    tools: dict[str, Any] = field(default_factory=dict, repr=False)
    allowed_tools: list[str] = field(default_factory=list, repr=False)
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)
    license: str | None = field(default=None, repr=False)
    compatibility: str | None = field(default=None, repr=False)
    path: Path | None = None  # The skill's folder.
    keywords: list[str] = field(default_factory=list, repr=False)
    disable_model_invocation: bool = field(default=False, repr=False)
    diagnostics: list[Diagnostic] = field(default_factory=list, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.name = _required_text("name", self.name, MAX_NAME)
        self.description = _required_text("description", self.description, MAX_DESCRIPTION)
        if not self.name.isprintable():
            raise SkillError(f"A skill's name must be one line of printable text; got {self.name!r}.")
        if not isinstance(self.instructions, str):
            raise SkillError(f"The instructions of {self.name!r} must be text.")
        if not isinstance(self.metadata or {}, Mapping):
            raise SkillError(f"The metadata of {self.name!r} must be a dict.")
        self.metadata = dict(self.metadata or {})
        self.tools = _named_tools(self.tools)
        self.allowed_tools = _texts("allowed_tools", self.allowed_tools, _ALLOWED_TOOL)
        self.keywords = _texts("keywords", self.keywords, re.compile(r"[^,，、;；\n]+"))
        if self.path is not None:
            self.path = Path(self.path).absolute()

    def list_resources(self) -> list[str]:
        """The skill's files other than SKILL.md, as sorted relative paths."""
        return resources.list_files(self.path) if self.path else []

    def read_resource(self, relative_path: str | PathLike[str]) -> str:
        """The text of one of the skill's files. One that is binary, hidden or outside is refused."""
        if self.path is None:
            raise SkillError(f"The skill {self.name!r} has no folder, so it has no files.")
        return resources.read_file(self.path, str(relative_path))


def skill(
    name: str,
    description: str,
    instructions: str = "",
    tools: Mapping[str, Any] | Iterable[Any] | None = None,
    **options: Any,
) -> Skill:
    """Define a skill in code. `tools` is a dict by name, or a list; `options` are `Skill`'s other fields."""
    known = [each.name for each in fields(Skill)]
    if unknown := sorted(set(options) - set(known)):
        raise SkillError(f"A skill has no field {unknown[0]!r}. Put values of your own in metadata=.")
    made = Skill(name, description, instructions, _named_tools(tools), **options)
    if re.search(r"[\s/\\]", made.name):
        raise SkillError(f"A skill's name has no spaces or slashes, as in 'order-support'; got {name!r}.")
    return made


def _required_text(label: str, value: object, limit: int) -> str:
    if not isinstance(value, str) or not value.strip():
        raise SkillError(f"A skill needs a {label}, as text that is not empty.")
    if len(value) > limit:
        raise SkillError(f"The {label} has {len(value):,} characters; the limit is {limit:,}.")
    return value.strip()


def _texts(label: str, value: object, item: re.Pattern[str]) -> list[str]:
    """A list of texts, given as such or as one text in which `item` finds each."""
    found = item.findall(value) if isinstance(value, str) else value or []
    if not isinstance(found, list | tuple | set | frozenset) or not all(isinstance(x, str) for x in found):
        raise SkillError(f"{label} must be text, or a list of texts.")
    return [each.strip() for each in found if each.strip()]


def _named_tools(tools: Any) -> dict[str, Any]:
    if isinstance(tools, Mapping):
        pairs = list(tools.items())
    elif tools is None or (
        isinstance(tools, Iterable) and not _is_tool(tools) and not isinstance(tools, str)
    ):
        pairs = [(getattr(t, "name", None) or getattr(t, "__name__", None), t) for t in tools or ()]
    else:
        raise SkillError("A skill's tools are a list of functions, or a dict of them by name.")
    named: dict[str, Any] = {}
    for name, tool in pairs:
        if not _is_tool(tool):
            raise SkillError(f"A skill's tool must be a function or a tool object; got {tool!r}.")
        if not isinstance(name, str) or name in ("", "<lambda>"):
            raise SkillError("A skill's tool has no name. Pass a dict: tools={'name': function}.")
        if name in named:
            raise SkillError(f"Two tools of one skill are named {name!r}.")
        named[name] = tool
    return named


def _is_tool(value: object) -> bool:
    return callable(value) or (hasattr(value, "name") and hasattr(value, "description"))
