"""An agent's configuration: its layers, tools, skills, rules, middleware and listeners."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

from ..core.attachments import AttachmentLimits
from ..core.errors import ConfigurationError
from ..core.plain import as_list
from ..decision import Decider, DecisionLayer
from ..decision.briefing import PromptHook, rule_context
from ..decision.knowledge import Faq, search_tool
from ..decision.layer import ChatModel
from ..decision.rules import Shortcut
from ..desk.takeover import hand_off_tool
from ..execution import Executor, ToolExecutor
from ..loop import steps
from ..perception import Perception, PerceptionLayer
from ..skills import Skill, SkillRegistry
from ..skills.disclosure import Disclosure
from ..state.config import Approver, Policy
from ..state.run import Listener, Run, active_run
from ..store.memory import MemoryStore
from ..tools import Tool, ToolOptions, as_tool
from .config import Wiring

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from ..memory import KnowledgeStore, Memory

L = TypeVar("L", bound=Listener)
Skills = SkillRegistry | Iterable[Skill] | str | os.PathLike[str]


class AgentOptions(TypedDict, total=False):
    """The keyword options of `BaseAgent`, for a subclass that passes them on: `**options: Unpack[...]`."""

    perception: Perception | None
    decision: Decider | None
    executor: Executor | None
    memory: "Memory | None"
    max_steps: int
    use_perception: bool
    use_memory: bool
    system_prompt: str | None
    skills: Skills | None
    auto_activate_skills: bool
    tools: Iterable[object] | Mapping[str, object]
    approval_tools: Iterable[object] | None
    confirm_tools: Iterable[object] | None
    check_claims: bool
    require_approval: Policy | None
    approver: Approver | None
    handoff: bool
    name: str | None


class AgentParts:
    """It holds nothing of any one run, so one agent serves many users at once."""

    #: How long a message waits for another run on its thread before `ThreadBusyError`.
    thread_wait_seconds: float = 120.0
    #: The size, number and types of the files that may come with a message.
    attachment_limits: AttachmentLimits = AttachmentLimits()

    def __init__(
        self,
        llm: ChatModel | None,
        embedding: "Embeddings | None" = None,
        *,
        perception: Perception | None = None,
        decision: Decider | None = None,
        executor: Executor | None = None,
        memory: "Memory | None" = None,
        max_steps: int = 10,
        use_perception: bool = True,
        use_memory: bool = True,
        system_prompt: str | None = None,
        skills: Skills | None = None,
        auto_activate_skills: bool = True,
        tools: Iterable[object] | Mapping[str, object] = (),
        approval_tools: Iterable[object] | None = (),
        confirm_tools: Iterable[object] | None = (),
        check_claims: bool = True,
        require_approval: Policy | None = None,
        approver: Approver | None = None,
        handoff: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(max_steps, int) or max_steps < 1:
            raise ConfigurationError(f"`max_steps` must be a whole number of at least 1; got {max_steps!r}.")
        _check_kinds(system_prompt, tools, require_approval=require_approval, approver=approver)
        if perception is None and use_perception:
            perception = PerceptionLayer()
        self.name = name
        self.max_steps = max_steps
        self.embedding = embedding
        # A user's own layer has methods of its own, so these three are not narrowed to the protocols.
        self.perception: Any = perception if use_perception else None
        self.decision: Any = DecisionLayer(llm, system_prompt) if decision is None else decision
        self.executor: Any = ToolExecutor() if executor is None else executor
        self.knowledge_base: KnowledgeStore | None = None
        self.panels: Any = None  # Set by `Panels.attach`.
        self.approval_tools = tool_names(approval_tools)
        self.confirm_tools = tool_names(confirm_tools)
        self.check_claims = check_claims
        self.require_approval = require_approval
        self.approver = approver
        self._llm = llm
        disclosure = Disclosure(_registry(skills, embedding), auto_activate_skills)
        self.wiring = Wiring(self, disclosure, MemoryStore(), self._walk)
        self.wiring.prompt_hook = self._overridden_hook
        if use_memory:
            self.memory = _default_memory(embedding) if memory is None else memory
        self._handoff = bool(handoff)
        if handoff:
            self.wiring.tools.register(hand_off_tool)
        if isinstance(tools, Mapping):
            for tool_name, given in tools.items():
                self.wiring.tools.register(as_tool(given, tool_name))
        else:
            for given in tools or ():
                self.wiring.tools.register(as_tool(given))

    async def _walk(self, run: Run) -> None:
        await steps.walk(run)

    def _build_prompt_context(
        self, user_input: str, perception_result: dict[str, Any] | None
    ) -> dict[str, Any]:
        """Override to add business context. Rules get all of it; the model gets the keys that you add."""
        return rule_context(active_run.get(), perception_result)

    def _build_system_prompt(self, user_input: str, perception_result: dict[str, Any] | None) -> str | None:
        """Override to replace the persona for one message."""
        return getattr(self.decision, "system_prompt", None)

    def _overridden_hook(self, name: str) -> PromptHook | None:
        hook: PromptHook = getattr(self, name)
        return None if getattr(hook, "__func__", None) is getattr(AgentParts, name) else hook

    @property
    def handoff(self) -> bool:
        """Whether the customer, the model and rules can hand a conversation to staff."""
        return self._handoff

    @property
    def llm(self) -> ChatModel | None:
        """The chat model. It can be replaced at any time."""
        return getattr(self.decision, "llm", self._llm)

    @llm.setter
    def llm(self, llm: ChatModel | None) -> None:
        self._llm = llm
        if isinstance(self.decision, DecisionLayer):
            self.decision.llm = llm

    @property
    def memory(self) -> Any:
        """The long-term memory, or None. By default a `VectorMemory`, if the agent has an embedding."""
        return self.wiring.recall.memory if self.wiring.recall else None

    @memory.setter
    def memory(self, memory: "Memory | None") -> None:
        if memory is None:
            self.wiring.recall = None
            return
        from ..memory.recall import Recall

        self.wiring.recall = Recall(memory)

    @property
    def skills(self) -> SkillRegistry:
        """The skills that the agent can activate."""
        return self.wiring.disclosure.registry

    @skills.setter
    def skills(self, registry: SkillRegistry) -> None:
        self.wiring.disclosure = Disclosure(registry, self.wiring.disclosure.auto_activate)

    def register_tool(self, name: object, func: object = None, **options: Unpack[ToolOptions]) -> Tool:
        """Add a tool under `name`. A function or a tool that is given alone keeps its own name."""
        if isinstance(name, str):
            tool = as_tool(func, name, **options)
        elif func is None:
            tool = as_tool(name, **options)
        else:
            raise ConfigurationError(f"A tool needs a name; got {name!r}.")
        self.wiring.tools.register(tool)
        return tool

    def add_rule(self, rule: Shortcut | Sequence[Shortcut]) -> None:
        """Add a `Rule`, `Scenario`, `AnswerCache`, `Apprentice` or `Triage`, or a list of them."""
        if not hasattr(self.decision, "add_rule"):
            raise ConfigurationError(f"{type(self.decision).__name__} has no add_rule, so it takes no rules.")
        self.decision.add_rule(rule)
        for added in as_list(rule):
            if isinstance(added, Shortcut):
                added.attach(self.wiring)

    def add_skill(self, skill: Skill, overwrite: bool = False) -> Skill:
        """Add one skill. A second one of the same name is an error, unless it may `overwrite` the first."""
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
        """Add a `Middleware`, inside those added before. Returns the agent, so that calls can be chained."""
        self.wiring.middleware = self.wiring.middleware.extended(middleware)
        return self

    def on(self, listener: L) -> L:
        """Call `listener(event)` for each event of each run. Works as a decorator."""
        if not callable(listener):
            raise ConfigurationError(f"A listener is a function of one event; got {listener!r}.")
        self.wiring.listeners += (listener,)
        return listener

    def cache_stats(self) -> dict[str, dict[str, int]]:
        """Entries, hits and misses of the `answers`, `tools` and `scenarios` caches of this process."""
        return self.wiring.caches.stats()

    def clear_caches(self, name: str | None = None) -> None:
        """Empty one of this process's caches, or all of them."""
        self.wiring.caches.clear(name)

    def list_tools(self) -> list[Tool]:
        """Every tool, those of inactive skills included."""
        tools = self.wiring.tools
        return list((tools.everything() if self.skills.names else tools.registered()).values())

    def check(self) -> None:
        """Raise `ConfigurationError` now, rather than at the first message, if the set-up cannot work."""
        self.wiring.check()

    def flush(self) -> None:
        """Wait until what is written in the background, such as memories and the journal, is stored."""
        if self.wiring.recall is not None:
            self.wiring.recall.flush()
        for flush in self.wiring.flushers:
            flush()

    def close(self) -> None:
        """Finish writing memories, and close the connections that the agent opened."""
        self.wiring.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def tool_names(tools: Iterable[object] | None) -> set[str]:
    """The names of tools that are given by name, as functions, or as a dict's keys."""
    given = tools if isinstance(tools, Mapping) else as_list(tools or None)
    return {str(getattr(tool, "name", None) or getattr(tool, "__name__", tool)) for tool in given}


def _check_kinds(system_prompt: object, tools: object, **functions: Callable[..., object] | None) -> None:
    """These would otherwise fail only in the middle of a customer's turn, or with no word of the cause."""
    if not isinstance(system_prompt, str | None):
        raise ConfigurationError(f"`system_prompt` must be text, not {type(system_prompt).__name__}.")
    is_one = isinstance(tools, str) or callable(tools) or hasattr(tools, "tool_call_schema")
    if is_one or not isinstance(tools or (), Iterable):
        raise ConfigurationError(f"`tools` must be a list of functions or tools; got {tools!r}.")
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise ConfigurationError(f"`{name}` must be a function; got {function!r}.")


def _default_memory(embedding: "Embeddings | None") -> "Memory | None":
    if embedding is None:
        return None
    from ..memory import VectorMemory

    return VectorMemory(embedding)


def _registry(skills: Skills | None, embedding: "Embeddings | None") -> SkillRegistry:
    if isinstance(skills, SkillRegistry):
        return skills
    registry = SkillRegistry(embedding)
    if isinstance(skills, str | os.PathLike):
        registry.load_directory(skills)
    else:
        for skill in as_list(skills or None):
            registry.register(skill)
    return registry
