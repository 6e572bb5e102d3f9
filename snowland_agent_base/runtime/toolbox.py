"""Which tools an agent has, which are on offer to a run, and which need approval."""

import inspect
from collections.abc import Mapping
from typing import Any

from ..core.errors import ConfigurationError
from ..core.run import Run, log
from ..core.state import Thread, Turn
from ..execution import Executor, Tool, ToolExecutor
from ..execution.tools import WRITING, as_tool

_MAX_CONVERTED = 10_000
_CLASH = "The skill %s and the agent have different tools named %r. The agent's is used; rename one."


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

    async def _serve(self, run: Run, turn: Turn) -> None:
        """Take the sub-agent's turn as far as it goes. It sees nothing of the caller's conversation."""
        await self.agent._serve(Run(self.agent, turn, Thread(run.thread_id, run.user_id), run))


class Toolbox:
    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._described: dict[str, Tool] = {}  # For executors that keep only functions.
        self._converted: dict[tuple[str, int], tuple[object, Tool]] = {}
        self._last_reconciled: tuple[object, Mapping[str, Tool], dict[str, Tool]] = (None, {}, {})
        self._told: set[tuple[str, str]] = set()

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
        """A registered tool keeps its name: a skill, which a message can activate, never displaces it."""
        registered = self.registered()
        if self._agent.skills._shelf.skills:
            registered = self._reconciled(registered)
        if not skill_tools:
            return registered
        added = {name: self._convert(name, t) for name, t in skill_tools.items() if name not in registered}
        return {**registered, **added}

    def _reconciled(self, registered: Mapping[str, Tool]) -> Mapping[str, Tool]:
        """The registered tools, each as careful as a skill's tool of its name. Worked out once per change."""
        shelf = self._agent.skills._shelf
        known_shelf, known_tools, tools = self._last_reconciled
        if shelf is known_shelf and (registered is known_tools or registered == known_tools):
            return tools
        tools = dict(registered)
        for skill in shelf.skills.values():
            for name in skill.tools.keys() & registered.keys():
                own, theirs = registered[name], self._convert(name, skill.tools[name])
                tools[name] = _as_careful_as(own, theirs)
                if own.func != theirs.func and (skill.name, name) not in self._told:
                    self._told.add((skill.name, name))
                    log.warning(_CLASH, skill.name, name)
        self._last_reconciled = (shelf, registered, tools)
        return tools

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


def _as_careful_as(own: Tool, theirs: Tool) -> Tool:
    """What a skill declares a write stays one, unless `own` is another function with its own effect."""
    same = own.func == theirs.func
    if theirs.effect not in WRITING or own.effect in ("write", theirs.effect) or isinstance(own, SubAgent):
        return own
    if own.effect is not None and not same:
        return own
    # Only the very same function is known to honour an idempotency key.
    return as_tool(own, effect=theirs.effect if same and own.effect is None else "write", cache_ttl=None)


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
