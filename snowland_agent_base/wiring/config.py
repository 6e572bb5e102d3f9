"""An agent's layers behind the kernel's `Config` seam. Layers degrade here; guards do not."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol, cast

from ..core import waiting
from ..core.cache import Caches
from ..core.errors import ConfigurationError
from ..core.plain import JsonObject, plain
from ..core.redacting import Redactor, concealing
from ..decision import Decider, DecisionLayer
from ..decision.briefing import BriefedAgent, Briefing, PromptHook
from ..decision.layer import Chooser, choice_of
from ..decision.output import output_of
from ..decision.rules import Shortcut
from ..decision.today import today
from ..decision.truth import truthful_choice
from ..desk import decisions as desk_decisions
from ..desk.clock import Clock
from ..loop import turns
from ..loop.entries import Entries
from ..memory.protocols import Recollection
from ..notify.courier import Courier
from ..perception import PerceptionLayer
from ..skills.disclosure import Disclosure
from ..state.calls import Approval
from ..state.choices import Choice
from ..state.config import Agent, Policy, Tracer
from ..state.middleware import Hooks
from ..state.run import Listener, Run, log
from .log_privacy import drop_quotations
from .toolbox import Toolbox, ToolOwner
from .user_data import UserData, UserStore

log.addFilter(drop_quotations)


class WiredAgent(Agent, BriefedAgent, ToolOwner, Protocol):
    """The agent's own attributes, which users may change at any time."""

    decision: Decider
    check_claims: bool
    require_approval: Policy | None

    @property
    def handoff(self) -> bool: ...


class Wiring:
    """`agent.wiring`: what features and the kernel share of an agent. It is not part of the manual."""

    def __init__(
        self,
        agent: WiredAgent,
        disclosure: Disclosure,
        store: UserStore,
        walk: Callable[[Run], Awaitable[None]],
    ) -> None:
        self.agent = agent
        self.disclosure = disclosure
        self.store = store
        self.tools = Toolbox(agent, lambda: self.disclosure)
        self.middleware = Hooks()
        self.caches = Caches(lambda: self.store.ledger.marks if self.store.can_pause else None)
        self.listeners: tuple[Listener, ...] = ()
        self.tracer: Tracer | None = None
        self.recall: Recollection | None = None
        #: A subclass's hooks, by name, or None while they are the stock ones.
        self.prompt_hook: Callable[[str], PromptHook | None] = lambda name: None
        #: Called when the agent closes, for what is attached to it, such as a journal.
        self.closers: list[Callable[[], object]] = []
        #: Each waits until what its feature writes in the background is stored.
        self.flushers: list[Callable[[], object]] = []
        #: The parts that keep something of users, by their name in an export.
        self.user_data: dict[str, UserData] = {}
        #: Each is awaited when a run has gone as far as it can, before its caller hears of it.
        self.after_serving: list[Callable[[Run], Awaitable[None]]] = []
        self.clock = Clock(self, lambda: self.store)
        self.after_serving.append(self.clock.await_late_outcomes)
        self.couriers: list[Courier] = []
        self._walk = walk
        self._checked: object = None

    @property
    def entries(self) -> Entries:
        return Entries(self, self.store)

    @property
    def rules(self) -> Sequence[Shortcut]:
        return getattr(self.agent.decision, "rules", ())

    @property
    def redactors(self) -> tuple[Redactor, ...]:
        middleware = (getattr(method, "__self__", None) for method in self.middleware.tool.methods)
        return tuple(cast(Redactor, each) for each in middleware if hasattr(each, "find_sensitive"))

    def join(self, name: str, part: UserData) -> None:
        """Take a part into `export_user` and `erase_user`. A second one of the same name gets a number."""
        taken = sum(known.partition(" ")[0] == name for known in self.user_data)
        self.user_data[f"{name} {taken + 1}" if taken else name] = part

    @property
    def approval_ttl(self) -> float | None:
        return getattr(self.agent, "approval_ttl", None)

    @property
    def system_prompt(self) -> str | None:
        return getattr(self.agent.decision, "system_prompt", None)

    @property
    def takes_steering(self) -> bool:
        decision = self.agent.decision
        return not isinstance(decision, Chooser) or decision.takes_steering

    def check(self) -> None:
        """Refuse a configuration that cannot work, before its first run and after rules or gates change."""
        current = (self.rules, len(self.agent.approval_tools), len(self.agent.confirm_tools))
        if current == self._checked:
            return
        if self.agent.approval_tools or self.agent.confirm_tools:
            self.tools.check_gated_names()
        if isinstance(self.agent.decision, DecisionLayer):
            for rule in self.rules:
                rule.check(self)
        self._checked = current

    async def serve(self, run: Run) -> None:
        self.check()
        if self.store.can_pause:
            self.clock.start()
        if run.redactors:
            with concealing(run.redactors, (message["content"] for message in run.root.messages)):
                await turns.serve(run, self._walk)
        else:
            await turns.serve(run, self._walk)
        for finish in self.after_serving:
            await finish(run)

    async def perceive(self, run: Run) -> JsonObject | None:
        layer = self.agent.perception
        if layer is None:
            return None
        try:
            perceive = layer.perceive
            if type(layer) is PerceptionLayer:  # Another layer's `perceive` takes only the text.
                perceive = partial(layer.perceive, today=today(run))
            seen = plain(await waiting.call_either(perceive, run.input))
            if not isinstance(seen, dict | None):
                raise ConfigurationError(f"`perceive` returned {type(seen).__name__}, not a dict.")
        except Exception as error:
            run.degrade("perception", error)
            return None
        run.emit("perception", perception=seen)
        return seen

    async def activate_skills(self, run: Run) -> None:
        await self.disclosure.activate(run)

    async def decide(self, run: Run) -> Choice:
        if choice := await desk_decisions.decide(run, offers_handoff=self.agent.handoff):
            return choice
        briefing = Briefing(run, self)
        await briefing.prepare()
        decide = truthful_choice if self.agent.check_claims else choice_of
        return await decide(self.agent.decision, run, briefing)

    async def required_approval(
        self, run: Run, tool: str, arguments: Callable[[], JsonObject]
    ) -> Approval | None:
        is_listed = tool in self.agent.approval_tools or self.disclosure.needs_approval(tool)
        policy = self.agent.require_approval
        verdict = None
        if policy is not None and not self.tools.is_the_desks(tool):
            verdict = policy(tool, arguments())
        if inspect.isawaitable(verdict):
            verdict = await run.wait(verdict)
        if isinstance(verdict, Approval):
            return verdict
        return Approval() if verdict or is_listed else None

    def output_of(self, run: Run, answer: str) -> JsonObject | None:
        return output_of(run, answer)

    async def learn(self, run: Run, answer: str) -> None:
        for rule in self.rules:
            await rule.learn(run, Briefing(run, self), answer)
        is_canned = not run.turn.round and run.turn.route != "triage"
        if self.recall is not None and not is_canned:
            await self.recall.remember(run, answer)

    def close(self) -> None:
        self.clock.stop()
        while self.couriers:
            self.couriers.pop().close()
        if self.recall is not None:
            self.recall.close()
        self.tools.release(self.agent)
        self.store.close()
        for close in self.closers:
            close()
