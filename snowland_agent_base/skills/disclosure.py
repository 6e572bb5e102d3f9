"""What the model sees of the skills: the catalogue, the instructions of active ones, and files on request."""

import difflib
import html
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import ToolError
from ..core.text import estimate_tokens, excerpt
from ..state.run import Run, current_run
from ..state.thread import Note
from .definition import Skill
from .problems import SkillError
from .registry import MAX_MESSAGE, Shelf, SkillRegistry, catalog_of
from .scripts import run_script

MAX_CANDIDATES = 8
MAX_INSTRUCTIONS = 100_000
LISTED_FILES = 30
PAGE = 16_000
REPLAYED_MESSAGES = 20

_ACTIVE = Note[list[str]]("skills", derived=True)


@dataclass(slots=True)
class _Candidates:
    """The skills that best fit the run's message, once they have been ranked."""

    skills: list[Skill] | None = None


class Disclosure:
    """The agent's side of a registry. It holds nothing of any one conversation."""

    def __init__(self, registry: SkillRegistry, auto_activate: bool) -> None:
        self.registry = registry
        self.auto_activate = auto_activate
        self._files: dict[str, tuple[Skill, list[str]]] = {}
        self._lock = threading.Lock()  # The model may activate two skills in parallel calls.
        self.built_in_tools = _built_in_tools(self)

    async def activate(self, run: Run) -> None:
        """Carry the conversation's skills into this turn, and add those that the message calls for."""
        registry = self.registry
        carried = _ACTIVE.read(run.thread)
        if registry.reload_is_due():
            await run.call(registry.reload)
            self._files = {}
        shelf = registry.shelf
        if not shelf.skills and not carried:
            return
        if carried is None and run.thread.messages:
            carried = await run.call(self._replayed, run, shelf)
        self.set_active(run, [name for name in carried or () if name in shelf.skills])
        wanted = [(skill, "forced") for skill in shelf.forced(run.input)]
        if not wanted and (self.auto_activate or self._is_crowded(shelf)):
            wanted = await self._matches(run, shelf)
        if run.input != run.root.input:  # A model wrote this sub-agent's message.
            wanted = [(skill, reason) for skill, reason in wanted if not skill.disable_model_invocation]
        self.switch_on(run, wanted)
        for skill in self._active(run):
            if skill.path and self._files.get(skill.name, (None,))[0] is not skill:
                await run.call(self.files_of, skill)

    async def _matches(self, run: Run, shelf: Shelf) -> list[tuple[Skill, str]]:
        active = run.turn.skills
        if len(active) >= len(shelf.offered) and all(skill.name in active for skill in shelf.offered):
            return []
        top_k = MAX_CANDIDATES if self._is_crowded(shelf) else 0
        if self.registry.embedding is None and shelf.is_indexed:
            ranking = self.registry.explain(run.input, top_k)
        else:
            ranking = await run.call(self.registry.explain, run.input, top_k)
        if ranking.error:
            run.degrade("skills", ranking.error)
        run.local(_Candidates).skills = [candidate.skill for candidate in ranking.candidates]
        return [(c.skill, c.reason) for c in ranking.candidates if c.reason and self.auto_activate]

    def _replayed(self, run: Run, shelf: Shelf) -> list[str]:
        """A conversation that came as `history=` has no notes, so its messages say what was active."""
        names: list[str] = []
        for message in run.thread.messages[-REPLAYED_MESSAGES:]:
            text, found = str(message["content"])[:MAX_MESSAGE], []
            if message["role"] == "user":
                found = shelf.forced(text)
                if not found and self.auto_activate and shelf.offered:
                    found = shelf.matcher.rank(text).matches
            elif message["role"] == "tool":
                tool = message.get("name")
                found = [
                    skill
                    for skill in shelf.offered
                    if tool in skill.tools or (tool == "activate_skill" and _activated(skill) in text)
                ][:1]
            names = _with_latest(names, [skill.name for skill in found])
        return names

    def switch_on(self, run: Run, wanted: Sequence[tuple[Skill, str]]) -> None:
        wanted = wanted[: self.registry.max_active]
        with self._lock:
            before = run.turn.skills
            self.set_active(run, _with_latest(before, [skill.name for skill, _ in wanted]))
        for skill, reason in wanted:
            if skill.name not in before:
                run.emit("skill", name=skill.name, reason=reason)

    def set_active(self, run: Run, names: list[str]) -> None:
        active = names[-self.registry.max_active :]
        run.use_skills(active)
        _ACTIVE.write(run.thread, list(active))

    def _active(self, run: Run) -> list[Skill]:
        return [skill for name in run.turn.skills if (skill := self.registry.get(name))]

    def _is_crowded(self, shelf: Shelf) -> bool:
        return shelf.catalog_tokens > self.registry.catalog_tokens

    def files_of(self, skill: Skill) -> list[str]:
        known = self._files.get(skill.name)
        if known is None or known[0] is not skill:
            known = self._files[skill.name] = skill, skill.list_resources()
        return known[1]

    def prompt(self, run: Run) -> str:
        """The text that changes least comes first, so that providers can cache it."""
        shelf = self.registry.shelf
        if not shelf.skills:
            return ""
        # By name, as their order of use changes from turn to turn.
        parts = [self._instructions(skill) for skill in sorted(self._active(run), key=lambda s: s.name)]
        if self._is_crowded(shelf):
            parts.insert(0, f"There are {len(shelf.offered)} skills. Find one with search_skills.")
            if candidates := self._candidates(run, shelf):
                parts.append(f"Skills that may fit (load one with activate_skill):\n{candidates}")
        elif shelf.offered:
            hint = " (load one with activate_skill)" if self._can_activate(run, shelf) else ""
            parts.insert(0, f"Skills{hint}:\n{shelf.catalog}")
        return "\n\n".join(parts)

    def _instructions(self, skill: Skill) -> str:
        lines = [excerpt(skill.instructions.strip() or skill.description, MAX_INSTRUCTIONS)]
        if files := self.files_of(skill):
            more = f" and {len(files) - LISTED_FILES} more" if len(files) > LISTED_FILES else ""
            lines.append(f"Files: {', '.join(files[:LISTED_FILES])}{more}")
        body = "\n".join(lines).replace("</skill>", "<\\/skill>")
        return f'<skill name="{html.escape(skill.name)}">\n{body}\n</skill>'

    def _candidates(self, run: Run, shelf: Shelf) -> str:
        candidates = run.local(_Candidates)
        if candidates.skills is None:  # A resumed turn does not perceive again.
            ranking = shelf.matcher.rank(run.input[:MAX_MESSAGE], top_k=MAX_CANDIDATES)
            candidates.skills = [candidate.skill for candidate in ranking.candidates]
        skills = [s for s in candidates.skills if s.name not in run.turn.skills]
        while estimate_tokens(catalog := catalog_of(skills)) > self.registry.catalog_tokens:
            skills.pop()
        return catalog

    def _can_activate(self, run: Run, shelf: Shelf) -> bool:
        return any(skill.name not in run.turn.skills for skill in shelf.offered)

    def tools(self, run: Run) -> Mapping[str, Any]:
        """The tools on offer now. A built-in one is offered only when it could be of use."""
        shelf = self.registry.shelf
        if not shelf.skills:
            return {}
        active = self._active(run)
        files = [file for skill in active for file in self.files_of(skill)]
        useful = {
            "activate_skill": self._can_activate(run, shelf),
            "search_skills": self._is_crowded(shelf),
            "read_skill_resource": bool(files),
            "run_skill_script": self.registry.allow_scripts and any(f.startswith("scripts/") for f in files),
        }
        offered = {name: tool for name, tool in self.built_in_tools.items() if useful[name]}
        for skill in sorted(active, key=lambda skill: skill.name):
            offered |= skill.tools
        return offered

    def all_tools(self) -> Mapping[str, Any]:
        return self.built_in_tools | {
            name: tool for skill in self.registry for name, tool in skill.tools.items()
        }

    def owner(self, tool_name: str) -> str | None:
        """A skill that carries the tool; if possible, one that the model may activate."""
        owners = [skill for skill in self.registry if tool_name in skill.tools]
        return min(owners, key=lambda skill: skill.disable_model_invocation).name if owners else None

    def needs_approval(self, tool_name: str) -> bool:
        return tool_name == "run_skill_script" and self.registry.approve_scripts

    def named(self, name: str, must_be_active: bool) -> tuple[Run, Skill]:
        """The calling run, and the skill that the model named. A hidden skill is as good as absent."""
        run, shelf = current_run(), self.registry.shelf
        if run is None:
            raise SkillError("A skill's built-in tools work only inside a run.")
        skill = shelf.find(name.strip().lstrip("/"))
        if skill and skill.name in run.turn.skills:
            return run, skill
        if skill is None or skill.disable_model_invocation:
            near = difflib.get_close_matches(name[:200], [each.name for each in shelf.offered], 5, 0.3)
            raise SkillError(
                f"There is no skill {name[:200]!r}." + (f" Try: {', '.join(near)}." if near else "")
            )
        if must_be_active:
            raise SkillError(f"The skill {skill.name!r} is not active. Call activate_skill first.")
        return run, skill


def _with_latest(names: list[str], latest: list[str]) -> list[str]:
    """The most recently wanted last, so that the stalest is dropped first."""
    return [name for name in names if name not in latest] + latest


def _activated(skill: Skill) -> str:
    return f"The skill {skill.name} is active."


def _built_in_tools(disclosure: Disclosure) -> dict[str, Callable[..., Any]]:
    registry = disclosure.registry

    def activate_skill(name: str) -> str:
        """Load a skill's instructions and tools."""
        run, skill = disclosure.named(name, must_be_active=False)
        disclosure.files_of(skill)
        disclosure.switch_on(run, [(skill, "model")])
        return f"{_activated(skill)} Follow its instructions."

    def search_skills(query: str) -> str:
        """Find skills by a few words about the task."""
        return catalog_of(registry.search(query)) or "No skill matches. Try other words."

    def read_skill_resource(name: str, path: str, page: int = 1) -> str:
        """Read a file of the active skill `name`."""
        return _page(disclosure.named(name, must_be_active=True)[1].read_resource(path), page)

    def run_skill_script(name: str, path: str, arguments: list[str] | None = None) -> dict[str, Any]:
        """Run a file under scripts/ of the active skill `name`."""
        try:
            run, skill = disclosure.named(name, must_be_active=True)
            if not registry.allow_scripts or skill.path is None:
                raise SkillError(f"The skill {skill.name!r} has no scripts that may be run.")
            return run_script(
                skill.path, path, arguments or [], registry.script_timeout, lambda: run.is_aborted
            )
        except SkillError as refusal:  # It comes before the script starts, so the outcome is not in doubt.
            raise ToolError(str(refusal)) from None

    # Their refusals would be the same at a second try.
    for tool in (activate_skill, search_skills, read_skill_resource):
        vars(tool)["tool_options"] = {"effect": "read", "retries": 1}
    # The script's own timeout must come first, since only that one stops it.
    vars(run_skill_script)["tool_options"] = {
        "effect": "write",
        "key": ["name", "path", "arguments"],
        "timeout": registry.script_timeout + 10,
    }
    return {t.__name__: t for t in (activate_skill, search_skills, read_skill_resource, run_skill_script)}


def _page(text: str, page: int) -> str:
    """Long results are cut in the middle, so a long file is read in pages."""
    pages = max(1, -(-len(text) // PAGE))
    if not 1 <= page <= pages:
        raise SkillError(f"The file has pages 1 to {pages}.")
    return text[(page - 1) * PAGE : page * PAGE] + (f"\n[page {page} of {pages}]" if pages > 1 else "")
