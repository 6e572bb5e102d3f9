"""An agent's configuration: its layers, tools, skills, rules, middleware and listeners."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ..core.cache import Cache
from ..core.errors import ConfigurationError
from ..core.middleware import HOOKS, Chain
from ..core.plain import as_list
from ..core.run import Listener
from ..decision import Decider, DecisionLayer
from ..decision.rules import Shortcut
from ..execution import Executor, Tool, ToolExecutor
from ..execution.tools import as_tool
from ..perception import Perception, PerceptionLayer
from ..skills import Skill, SkillRegistry
from ..skills.disclosure import Disclosure
from .knowledge import Faq, search_tool
from .session import Threads
from .toolbox import Toolbox

if TYPE_CHECKING:
    from ..memory import KnowledgeStore, Memory
    from ..memory.recall import Recall

L = TypeVar("L", bound=Listener)
CACHES = ("answers", "tools", "scenarios")


class AgentParts:
    """It holds nothing of any one run, so one agent serves many users at once."""

    def __init__(
        self,
        llm: Any,
        embedding: Any = None,
        *,
        perception: Perception | None = None,
        decision: Decider | None = None,
        executor: Executor | None = None,
        memory: "Memory | None" = None,
        max_steps: int = 10,
        use_perception: bool = True,
        use_memory: bool = True,
        system_prompt: str | None = None,
        skills: SkillRegistry | Iterable[Skill] | str | os.PathLike[str] | None = None,
        auto_activate_skills: bool = True,
        tools: Iterable[Any] | Mapping[str, Any] = (),
        approval_tools: Iterable[str] | None = (),
        require_approval: Callable[[str, dict[str, Any]], Any] | None = None,
        approver: Callable[[dict[str, Any]], Any] | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(max_steps, int) or max_steps < 1:
            raise ConfigurationError(f"`max_steps` must be a whole number of at least 1; got {max_steps!r}.")
        _check_kinds(system_prompt, tools, require_approval=require_approval, approver=approver)
        self.name, self.max_steps, self.embedding = name, max_steps, embedding
        self.perception: Any = (
            (PerceptionLayer() if perception is None else perception) if use_perception else None
        )
        self.decision: Any = DecisionLayer(llm, system_prompt) if decision is None else decision
        self.executor: Any = ToolExecutor() if executor is None else executor
        self.memory = (_default_memory(embedding) if memory is None else memory) if use_memory else None
        self.knowledge_base: Any = None
        self.panels: Any = None  # Set by `Panels.attach`.
        self._closers: list[Callable[[], object]] = []  # Of what is attached, such as a journal.
        gated = approval_tools if isinstance(approval_tools, Mapping) else as_list(approval_tools or None)
        self.approval_tools: set[Any] = {
            getattr(tool, "name", None) or getattr(tool, "__name__", tool) for tool in gated
        }
        self.require_approval, self.approver = require_approval, approver
        self._llm = llm
        self._disclosure = Disclosure(_registry(skills, embedding), auto_activate_skills)
        self._toolbox = Toolbox(self)
        self._threads = Threads(self)
        self._chains = {hook: Chain(hook) for hook in HOOKS}
        self._listeners: tuple[Listener, ...] = ()
        self._caches: dict[str, Cache] = {}
        self._checked: object = None
        for tool_name, given in (
            tools.items() if isinstance(tools, Mapping) else ((None, t) for t in tools or ())
        ):
            self._toolbox.register(as_tool(given, tool_name))

    @property
    def llm(self) -> Any:
        return getattr(self.decision, "llm", self._llm)

    @llm.setter
    def llm(self, llm: Any) -> None:
        self._llm = llm
        if isinstance(self.decision, DecisionLayer):
            self.decision.llm = llm

    @property
    def memory(self) -> Any:
        return self._recall.memory if self._recall else None

    @memory.setter
    def memory(self, memory: "Memory | None") -> None:
        self._recall: Recall | None = None
        if memory is not None:
            from ..memory import recall

            self._recall = recall.Recall(memory)

    @property
    def skills(self) -> SkillRegistry:
        return self._disclosure.registry

    @skills.setter
    def skills(self, registry: SkillRegistry) -> None:
        self._disclosure = Disclosure(registry, self._disclosure.auto_activate)

    def register_tool(self, name: Any, func: Any = None, **options: Any) -> Tool:
        """Add a tool. The options are those of `Tool`. A function or tool alone keeps its own name."""
        made = (
            as_tool(name, **options)
            if func is None and not isinstance(name, str)
            else as_tool(func, name, **options)
        )
        self._toolbox.register(made)
        return made

    def add_rule(self, rule: Shortcut | Sequence[Shortcut]) -> None:
        """Add a `Rule`, `Scenario`, `AnswerCache` or `Triage`, or a list of them."""
        if not hasattr(self.decision, "add_rule"):
            raise ConfigurationError(f"{type(self.decision).__name__} has no add_rule, so it takes no rules.")
        self.decision.add_rule(rule)

    def add_skill(self, skill: Skill, overwrite: bool = False) -> Skill:
        return self.skills.register(skill, overwrite)

    def load_skills(self, root: str | os.PathLike[str] | None = None) -> list[Skill]:
        """Load the skills under a folder; with none, those in the standard folders."""
        return self.skills.load_directory(root)

    def set_knowledge_base(self, knowledge_base: "KnowledgeStore") -> None:
        """FAQs are answered at once; for the rest the model gets a search tool, whose results are cited."""
        self.register_tool(search_tool(knowledge_base))
        if self.knowledge_base is None and isinstance(self.decision, DecisionLayer):
            self.add_rule(Faq())
        self.knowledge_base = knowledge_base
        self.clear_caches()

    def use(self, middleware: object) -> Self:
        if isinstance(middleware, type) or not any(hasattr(middleware, hook) for hook in HOOKS):
            raise ConfigurationError(f"Expected an instance of Middleware; got {middleware!r}.")
        for chain in self._chains.values():
            chain.add(middleware)
        return self

    def on(self, listener: L) -> L:
        """Call `listener(event)` for each event of each run. Works as a decorator."""
        if not callable(listener):
            raise ConfigurationError(f"A listener is a function of one event; got {listener!r}.")
        self._listeners += (listener,)
        return listener

    def cache_stats(self) -> dict[str, dict[str, int]]:
        """Entries, hits and misses of the `answers`, `tools` and `scenarios` caches of this process."""
        return {name: self._cache(name).stats() for name in CACHES}

    def clear_caches(self, name: str | None = None) -> None:
        if name is not None and name not in CACHES:
            raise ConfigurationError(f"There is no cache {name!r}; the caches are {', '.join(CACHES)}.")
        for known, cache in list(self._caches.items()):
            if name in (None, known):
                cache.clear()

    def _cache(self, name: str) -> Cache:
        return self._caches.get(name) or self._caches.setdefault(name, Cache())

    def _invalidate_caches(self, user_id: str | None) -> None:
        for cache in list(self._caches.values()):
            cache.invalidate(user_id)

    def _check(self) -> None:
        """Refuse a configuration that cannot work, before its first run and after rules or gates change."""
        current = (getattr(self.decision, "rules", ()), len(self.approval_tools))
        if current != self._checked:
            if self.approval_tools:
                self._toolbox.check()
            for rule in current[0] if isinstance(self.decision, DecisionLayer) else ():
                rule._check(self)
            self._checked = current


def _check_kinds(system_prompt: Any, tools: Any, **functions: Any) -> None:
    """These would otherwise fail only in the middle of a customer's turn, or with no word of the cause."""
    if not isinstance(system_prompt, str | None):
        raise ConfigurationError(f"`system_prompt` must be text, not {type(system_prompt).__name__}.")
    is_one = isinstance(tools, str) or callable(tools) or hasattr(tools, "tool_call_schema")
    if is_one or not isinstance(tools or (), Iterable):
        raise ConfigurationError(f"`tools` must be a list of functions or tools; got {tools!r}.")
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise ConfigurationError(f"`{name}` must be a function; got {function!r}.")


def _default_memory(embedding: Any) -> "Memory | None":
    if embedding is None:
        return None
    from ..memory import VectorMemory

    return VectorMemory(embedding)


def _registry(skills: Any, embedding: Any) -> SkillRegistry:
    if isinstance(skills, SkillRegistry):
        return skills
    registry = SkillRegistry(embedding)
    if isinstance(skills, str | os.PathLike):
        registry.load_directory(skills)
    else:
        for skill in as_list(skills or None):
            registry.register(skill)
    return registry
