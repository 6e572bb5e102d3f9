"""Which tools an agent has, and which are on offer to a run."""

from collections.abc import Callable, Mapping
from typing import Protocol

from ..core.errors import ConfigurationError
from ..desk.takeover import hand_off_tool
from ..desk.withdrawal import open_requests, withdraw_request
from ..execution import Executor, ToolExecutor
from ..execution.executor import perform
from ..skills.disclosure import Disclosure
from ..state.records import Observation
from ..state.run import Run, log
from ..tools import WRITING, Invocation, Tool, as_tool
from ..writes.delegation import SubAgent

_MAX_CONVERTED = 10_000
_CLASH = "The skill %s and the agent have different tools named %r. The agent's is used; rename one."


class ToolOwner(Protocol):
    executor: Executor
    approval_tools: set[str]
    confirm_tools: set[str]


class Toolbox:
    def __init__(self, agent: ToolOwner, disclosure: Callable[[], Disclosure]) -> None:
        self._agent = agent
        self._disclosure = disclosure
        self._described: dict[str, Tool] = {}  # For executors that keep only functions.
        self._converted: dict[tuple[str, int], tuple[object, Tool]] = {}
        self._last_reconciled: tuple[object, Mapping[str, Tool], dict[str, Tool]] = (None, {}, {})
        self._clashes_logged: set[tuple[str, str]] = set()

    def register(self, tool: Tool) -> None:
        executor = self._agent.executor
        executor.register(tool.name, tool if isinstance(executor, ToolExecutor) else tool.func)
        self._described[tool.name] = tool

    def registered(self) -> Mapping[str, Tool]:
        """The agent's own tools, without those of skills."""
        executor = self._agent.executor
        if isinstance(executor, ToolExecutor):
            return executor.registered_tools()
        names = executor.list_tools()
        for name in set(names) - self._described.keys():
            self._described[name] = Tool(name, lambda **arguments: None)
        return {name: self._described[name] for name in names}

    def offered(self, run: Run) -> Mapping[str, Tool]:
        tools = self._with(self._disclosure().tools(run))
        if len(run.thread.turns) > 1 and open_requests(run):
            return {withdraw_request.name: withdraw_request, **tools}
        return tools

    def is_the_desks(self, name: str) -> bool:
        """Asking for a person, or taking a request back, is not itself a request for a policy to judge."""
        if name == withdraw_request.name:
            return name not in self.everything()
        return name == hand_off_tool.name and self.registered().get(name) is hand_off_tool

    def everything(self) -> Mapping[str, Tool]:
        return self._with(self._disclosure().all_tools())

    def why_missing(self, run: Run, name: str) -> str:
        if owner := self._disclosure().owner(name):
            return f"The tool {name} belongs to the skill {owner}, which is not active. Activate it first."
        return f"Unknown tool {name[:100]!r}. The tools are: {', '.join(self.offered(run)) or 'none'}."

    async def perform(self, invocation: Invocation) -> Observation:
        return await perform(self._agent.executor, invocation)

    def _with(self, skill_tools: Mapping[str, object]) -> Mapping[str, Tool]:
        """A registered tool keeps its name: a skill, which a message can activate, never displaces it."""
        registered = self._reconciled(self.registered())
        if not skill_tools:
            return registered
        added = {name: self._convert(name, t) for name, t in skill_tools.items() if name not in registered}
        return {**registered, **added}

    def _reconciled(self, registered: Mapping[str, Tool]) -> Mapping[str, Tool]:
        """The registered tools, each as careful as a skill's tool of its name. Worked out once per change."""
        shelf = self._disclosure().registry.shelf
        if not shelf.skills:
            return registered
        known_shelf, known_tools, tools = self._last_reconciled
        if shelf is known_shelf and (registered is known_tools or registered == known_tools):
            return tools
        tools = dict(registered)
        for skill in shelf.skills.values():
            for name in skill.tools.keys() & registered.keys():
                own = registered[name]
                theirs = self._convert(name, skill.tools[name])
                tools[name] = _as_careful_as(own, theirs)
                if own.func != theirs.func and (skill.name, name) not in self._clashes_logged:
                    self._clashes_logged.add((skill.name, name))
                    log.warning(_CLASH, skill.name, name)
        self._last_reconciled = (shelf, registered, tools)
        return tools

    def _convert(self, name: str, given: object) -> Tool:
        key = (name, id(given))
        if known := self._converted.get(key):
            return known[1]
        if len(self._converted) > _MAX_CONVERTED:
            self._converted.clear()
        tool = as_tool(given, name)
        self._converted[key] = (given, tool)  # Holding `given` keeps its id from being reused.
        return tool

    def reachable(self) -> list[Tool]:
        """This agent's tools, and those of its sub-agents at any depth."""
        tools = list(self.everything().values())
        seen: list[object] = [self]
        for tool in tools:  # The list grows as it is walked.
            if isinstance(tool, SubAgent) and tool.config.tools not in seen:
                seen.append(tool.config.tools)
                tools += tool.config.tools.everything().values()
        return tools

    def release(self, owner: object) -> None:
        """Let go of the connections and processes behind outside tools."""
        for tool in self.reachable():
            if release := getattr(tool.func, "snowland_release", None):
                release(owner)

    def check_gated_names(self) -> None:
        """A misspelt gate would leave its tool unguarded, unless every tool is gated anyway."""
        known = {tool.name for tool in self.reachable()}
        if unknown := sorted(self._agent.confirm_tools - known):
            raise ConfigurationError(f"confirm_tools names {unknown[0]!r}, but there is no such tool.")
        gated = self._agent.approval_tools
        missing = sorted(gated - known)
        if not missing:
            return
        known -= self._disclosure().built_in_tools.keys()
        problem = (
            f"approval_tools names {', '.join(map(repr, missing))}, but there is no such tool. "
            f"The tools are: {', '.join(sorted(known)) or 'none'}."
        )
        if not known or known - gated:
            raise ConfigurationError(problem)
        log.warning("%s", problem)


def _as_careful_as(own: Tool, theirs: Tool) -> Tool:
    """What a skill declares a write stays one, unless `own` is another function with its own effect."""
    same = own.func == theirs.func
    declared = own.declared_effect
    if (
        theirs.declared_effect not in WRITING
        or declared in ("write", theirs.effect)
        or isinstance(own, SubAgent)
    ):
        return own
    if declared is not None and not same:
        return own
    # Only the very same function is known to honour an idempotency key.
    return as_tool(own, effect=theirs.effect if same and declared is None else "write", cache_ttl=None)
