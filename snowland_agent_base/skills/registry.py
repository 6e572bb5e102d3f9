"""The skills that an agent knows: registering, loading, listing and finding them."""

import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.errors import ConfigurationError, InputTypeError, describe
from ..core.text import estimate_tokens, normalize, printable
from ..state.run import log
from .definition import Skill
from .discovery import find_skill_files, standard_folders
from .matching import MAX_MATCHES, Candidate, Matcher, Ranking, threshold_for
from .meaning import Meanings
from .parser import parse_skill_file
from .problems import Diagnostic, SkillError

BUILT_IN_TOOLS = ("activate_skill", "search_skills", "read_skill_resource", "run_skill_script")
MAX_MESSAGE = 4000
_LOGGED_WARNINGS = 5


def catalog_of(skills: Iterable[Skill]) -> str:
    """One line a skill, whatever line breaks its description has."""
    return "\n".join(f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills)


class Shelf:
    """The registry at one moment, and what is worked out from that. A change makes a new one."""

    def __init__(self, skills: Mapping[str, Skill]) -> None:
        self.skills = skills

    @cached_property
    def offered(self) -> list[Skill]:
        """What the model may know of; sorted, so that the prompt does not depend on the order of loading."""
        return [skill for _, skill in sorted(self.skills.items()) if not skill.disable_model_invocation]

    @cached_property
    def catalog(self) -> str:
        return catalog_of(self.offered)

    @cached_property
    def catalog_tokens(self) -> int:
        return estimate_tokens(self.catalog)

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.offered)

    @property
    def is_indexed(self) -> bool:
        return "matcher" in vars(self)

    @cached_property
    def _by_folded_name(self) -> dict[str, Skill]:
        return {normalize(name).replace(" ", "-"): skill for name, skill in self.skills.items()}

    def find(self, name: str) -> Skill | None:
        """By a name as a person or a model types it."""
        return self.skills.get(name) or self._by_folded_name.get(normalize(name).replace(" ", "-"))

    def forced(self, text: str) -> list[Skill]:
        """The skills named as `/name` at the start of a message. A path in a sentence forces nothing."""
        found = []
        for word in text[:MAX_MESSAGE].split():
            name = word[1:].rstrip(",.:;!?，。：；！？")
            # Chinese needs no space after a name.
            ascii_start = re.match(r"[\w-]+(?=[^\x00-\x7f])|", name, re.ASCII)
            skill = self.find(name) or (ascii_start and self.find(ascii_start[0]))
            if word[0] not in "/／" or not skill:
                break
            if skill not in found:
                found.append(skill)
        return found


class SkillRegistry:
    """A set of skills. With an `embedding`, they are found by meaning as well as by words.

    Past `catalog_tokens`, the prompt lists only the best candidates. A conversation keeps `max_active`
    skills. With `reload_interval`, a turn first reloads the folders if that many seconds have passed.
    `allow_scripts` lets the model run skills' scripts, each run behind an approval unless
    `approve_scripts` is False. Scripts are not sandboxed.
    """

    def __init__(
        self,
        embedding: Any = None,
        *,
        catalog_tokens: int = 2000,
        max_active: int = 5,
        reload_interval: float | None = None,
        allow_scripts: bool = False,
        approve_scripts: bool = True,
        script_timeout: float = 30.0,
    ) -> None:
        if embedding is not None and not hasattr(embedding, "embed_query"):
            raise ConfigurationError("SkillRegistry takes an embedding model. Add skills with register().")
        if min(catalog_tokens, max_active, script_timeout) <= 0 or (reload_interval or 0) < 0:
            raise ConfigurationError("A SkillRegistry's sizes and times must be above zero.")
        self.embedding = embedding
        self.catalog_tokens = catalog_tokens
        self.max_active = max_active
        self.reload_interval = reload_interval
        self.allow_scripts = allow_scripts
        self.approve_scripts = approve_scripts
        self.script_timeout = script_timeout
        self.shelf = Shelf({})
        self._meanings = None if embedding is None else Meanings(embedding)
        self._lock = threading.RLock()
        self._loaded: dict[Path, dict[Path, Skill]] = {}  # By root, then by SKILL.md.
        self._diagnostics: dict[Path, list[Diagnostic]] = {}
        self._unregistered: set[str] = set()
        self._reloaded_at = time.monotonic()

    def __len__(self) -> int:
        return len(self.shelf.skills)

    def __iter__(self) -> Iterator[Skill]:
        return iter(self.shelf.skills.values())

    def __contains__(self, name: object) -> bool:
        return name in self.shelf.skills

    @property
    def names(self) -> list[str]:
        return list(self.shelf.skills)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What the latest load of each folder found wrong."""
        with self._lock:
            return list(dict.fromkeys(each for found in self._diagnostics.values() for each in found))

    def get(self, name: str) -> Skill | None:
        return self.shelf.skills.get(name)

    def list_skills(self) -> list[Skill]:
        return list(self)

    def render_catalog(self) -> str:
        """The name and description of every skill that the model may activate."""
        return self.shelf.catalog

    def register(self, skill: Skill, overwrite: bool = False) -> Skill:
        if not isinstance(skill, Skill):
            raise SkillError(f"Expected a skill, made with skill(...); got {type(skill).__name__}.")
        with self._lock:
            if skill.name in self and not overwrite:
                raise SkillError(f"A skill named {skill.name!r} is already registered; pass overwrite=True.")
            self._check_tools(skill)
            self.shelf = Shelf({**self.shelf.skills, skill.name: skill})
        return skill

    def _check_tools(self, skill: Skill) -> None:
        """Approvals go by a tool's name, so one name must mean one tool."""
        for name, tool in skill.tools.items():
            if name in BUILT_IN_TOOLS:
                raise SkillError(f"{name!r} is a built-in tool; rename the one in {skill.name!r}.")
            for other in self:
                if other.name != skill.name and other.tools.get(name, tool) != tool:
                    raise SkillError(
                        f"{other.name!r} and {skill.name!r} have different tools named {name!r}."
                    )

    def unregister(self, name: str) -> Skill | None:
        """Remove a skill and return it, or None if there was none. `reload` does not bring it back."""
        with self._lock:
            skills = dict(self.shelf.skills)
            if removed := skills.pop(name, None):
                self._unregistered.add(name)
                self.shelf = Shelf(skills)
            return removed

    def load_directory(self, root: str | os.PathLike[str] | None = None) -> list[Skill]:
        """Load every skill at or under `root`, by default the standard folders, and return them.

        A bad skill is skipped and named in `diagnostics`. Of two with one name, the first stays.
        Loading a folder again picks up what was edited, added and deleted.
        """
        roots = standard_folders(Path.cwd()) if root is None else [Path(root).expanduser()]
        with self._lock:
            return [skill for each in roots for skill in self._load(Path(os.path.abspath(each)), skip=set())]

    def reload(self) -> None:
        """Load again every folder that was loaded. A skill whose file is now broken stays as it was."""
        with self._lock:
            for root in list(self._loaded):
                try:
                    self._load(root, skip=self._unregistered)
                except SkillError as error:  # The folder is being replaced, perhaps.
                    self._report(root, [error.diagnostic])
            self._reloaded_at = time.monotonic()

    def reload_is_due(self) -> bool:
        return (
            self.reload_interval is not None and time.monotonic() - self._reloaded_at >= self.reload_interval
        )

    def _load(self, root: Path, skip: set[str]) -> list[Skill]:
        before = self._loaded.get(root, {})
        read, problems = _read_skills(root, before)
        replaced = {id(skill) for skill in before.values()}
        skills = {name: skill for name, skill in self.shelf.skills.items() if id(skill) not in replaced}
        loaded: dict[Path, Skill] = {}
        for file, skill in read.items():
            if skill.name in skip:
                continue
            first = skills.setdefault(skill.name, skill)
            if first is skill:
                loaded[file] = skill
            elif first.path != skill.path:  # Otherwise it is the same skill, reached from another root.
                message = f"Skipped: the name {skill.name!r} is taken by {first.path or 'a skill in code'}."
                problems.append(Diagnostic("warning", message, file, 1))
        if loaded != before or len(skills) != len(self):
            self.shelf = Shelf(skills)
            self._loaded[root] = loaded
        self._loaded.setdefault(root, {})
        self._unregistered -= {skill.name for skill in loaded.values()}
        self._report(root, problems)
        return list(self._loaded[root].values())

    def _report(self, root: Path, problems: list[Diagnostic]) -> None:
        known = set(self._diagnostics.get(root, ()))
        self._diagnostics[root] = problems
        new = [problem for problem in problems if problem not in known]
        warnings = [problem for problem in new if problem.level == "warning"]
        for problem in [p for p in new if p.level == "error"] + warnings[:_LOGGED_WARNINGS]:
            log.warning("%s", printable(str(problem)))
        if len(warnings) > _LOGGED_WARNINGS:
            log.warning(
                "%d more warnings: run snowland skills lint %s", len(warnings) - _LOGGED_WARNINGS, root
            )

    def match(self, text: str, limit: int | None = None) -> list[Skill]:
        """The skills that this message activates, best first: at most `limit`, by default three."""
        return _logged(self.explain(text, top_k=0, limit=limit)).matches

    def search(self, text: str, top_k: int = 5) -> list[Skill]:
        """The skills nearest to `text`, best first, whether or not they would activate."""
        return [candidate.skill for candidate in _logged(self.explain(text, top_k, limit=0)).candidates]

    def explain(self, text: str, top_k: int = 5, limit: int | None = None) -> Ranking:
        """The `top_k` candidates and those that activate, each with its scores, and the thresholds."""
        if not isinstance(text, str):
            raise InputTypeError(f"Skills are matched against text; got {type(text).__name__}.")
        shelf = self.shelf
        limit = MAX_MATCHES if limit is None else max(limit, 0)
        if len(text) > MAX_MESSAGE:  # The request is before a pasted document, or after it.
            text = f"{text[: MAX_MESSAGE // 2]}\n{text[-MAX_MESSAGE // 2 :]}"
        forced = shelf.forced(text)[:limit]
        if forced or not shelf.offered or not text.strip():
            return Ranking(
                [Candidate(skill, reason="forced") for skill in forced], threshold_for(len(shelf.offered))
            )
        closeness = error = None
        if self._meanings is not None:
            try:
                closeness = self._meanings.closeness(text, shelf.matcher.summaries)
            except Exception as failure:
                error = describe(failure)
        return replace(shelf.matcher.rank(text, closeness, top_k, limit), error=error)


def _logged(ranking: Ranking) -> Ranking:
    if ranking.error:
        log.warning("Skills are matched by words alone, as the embedding failed: %s", ranking.error)
    return ranking


def _read_skills(root: Path, before: Mapping[Path, Skill]) -> tuple[dict[Path, Skill], list[Diagnostic]]:
    files, problems = find_skill_files(root)
    skills = {}
    for file in files:
        try:
            skills[file] = skill = parse_skill_file(file)
        except SkillError as error:
            problems.append(error.diagnostic)
            if file in before:
                skills[file] = before[file]
        else:
            problems += skill.diagnostics
            if file in before:
                skill.tools = before[file].tools  # Added in code; the file knows nothing of them.
    if not files:
        problems.append(Diagnostic("warning", "No SKILL.md was found in this folder or below it.", root))
    return skills, problems
