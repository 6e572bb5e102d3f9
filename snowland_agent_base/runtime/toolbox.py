"""Which tools an agent has, which are on offer to a run, and which need approval."""

import inspect
from collections.abc import Mapping
from typing import Any

from ..core.errors import ConfigurationError
from ..core.run import Run, log
from ..execution import Executor, Tool, ToolExecutor
from ..execution.tools import as_tool

_MAX_CONVERTED = 10_000


class SubAgent(Tool):
    """An agent as a tool. Its turn runs inside the caller's, so it pauses and resumes with it."""

    def __init__(self, name: str, agent: Any, description: str | None) -> None:
        def ask(input: str = "") -> Any:
            """Hand the request to another agent.

            Args:
                input: The request; by default the user's message.
            """
            return agent.run(input)["answer"]

        super().__init__(name, ask, description=description or f"Ask the {name} agent.", retries=1)
        self.agent = agent


class Toolbox:
    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._described: dict[str, Tool] = {}  # For executors that keep only functions.
        self._converted: dict[tuple[str, int], tuple[object, Tool]] = {}

    def register(self, made: Tool) -> None:
        executor: Executor = self._agent.executor
        executor.register(made.name, made if isinstance(executor, ToolExecutor) else made.func)
        self._described[made.name] = made

    def registered(self) -> Mapping[str, Tool]:
        executor: Executor = self._agent.executor
        if isinstance(executor, ToolExecutor):
            return executor._tools
        names = executor.list_tools()
        for name in set(names) - self._described.keys():
            self._described[name] = Tool(name, lambda **arguments: None)
        return {name: self._described[name] for name in names}

    def offered(self, run: Run) -> Mapping[str, Tool]:
        return self._with(self._agent._disclosure.tools(run))

    def everything(self) -> Mapping[str, Tool]:
        """Also the tools of skills that are not active."""
        return self._with(self._agent._disclosure.all_tools())

    def _with(self, skill_tools: Mapping[str, Any]) -> Mapping[str, Tool]:
        registered = self.registered()
        if not skill_tools:
            return registered
        return {**registered, **{name: self._convert(name, given) for name, given in skill_tools.items()}}

    def _convert(self, name: str, given: Any) -> Tool:
        key = (name, id(given))
        if key not in self._converted:
            if len(self._converted) > _MAX_CONVERTED:
                self._converted.clear()
            made = as_tool(given, name)
            self._converted[key] = (given, made)  # Holding `given` keeps its id from being reused.
            return made
        return self._converted[key][1]

    def find(self, run: Run, name: str, *, any_skill: bool) -> Tool | None:
        return self.offered(run).get(name) or (self.everything().get(name) if any_skill else None)

    def why_missing(self, run: Run, name: str) -> str:
        if owner := self._agent._disclosure.owner(name):
            return f"The tool {name} belongs to the skill {owner}, which is not active. Activate it first."
        return f"Unknown tool {name[:100]!r}. The tools are: {', '.join(self.offered(run)) or 'none'}."

    def reachable_names(self, seen: tuple[object, ...] = ()) -> set[str]:
        """The names of this agent's tools and of its sub-agents' tools."""
        tools = self.everything()
        names = set(tools)
        for child in (tool.agent for tool in tools.values() if isinstance(tool, SubAgent)):
            if child not in seen:
                names |= child._toolbox.reachable_names((*seen, child))
        return names

    def release(self, owner: object, seen: tuple[object, ...] = ()) -> None:
        """Let go of the connections and processes behind outside tools, sub-agents' included."""
        executor = self._agent.executor
        for tool in (executor._tools if isinstance(executor, ToolExecutor) else self._described).values():
            if isinstance(tool, SubAgent) and tool.agent not in seen:
                tool.agent._toolbox.release(owner, (*seen, tool.agent))
            _release(tool, owner)
        for tool in self._agent._disclosure.all_tools().values():
            _release(tool, owner)

    def check(self) -> None:
        """A misspelt gate would leave its tool unguarded, unless every tool is gated anyway."""
        known, gated = self.reachable_names(), set(self._agent.approval_tools)
        if missing := sorted(gated - known):
            known -= self._agent._disclosure._built_in.keys()
            problem = (
                f"approval_tools names {', '.join(map(repr, missing))}, but there is no such tool. "
                f"The tools are: {', '.join(sorted(known)) or 'none'}."
            )
            if not known or known - gated:
                raise ConfigurationError(problem)
            log.warning("%s", problem)


def _release(tool: Any, owner: object) -> None:
    if release := getattr(getattr(tool, "func", tool), "_snowland_release", None):
        release(owner)


async def needs_approval(run: Run, name: str, tool_input: dict[str, Any]) -> bool:
    """An agent's gates also bind its sub-agents."""
    agent = run.agent
    if name in agent.approval_tools or agent._disclosure.needs_approval(name):
        return True
    if agent.require_approval is not None:
        verdict = agent.require_approval(name, dict(tool_input))
        if await run.wait(verdict) if inspect.isawaitable(verdict) else verdict:
            return True
    return run.parent is not None and await needs_approval(run.parent, name, tool_input)
