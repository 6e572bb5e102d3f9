"""`Apprentice`: a rule that learns from the model which lookups a message calls for."""

import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..core.errors import ConfigurationError, InputError
from ..core.plain import JsonObject, canonical_json, plain
from ..core.redacting import vault_in_force
from ..core.text import contains_phrase
from ..decision.briefing import Briefed, Briefing, Setup
from ..decision.coverage import LONGEST_MESSAGE, why_not_covered
from ..decision.rules import ModelAnswer, Proposal, Shortcut, pass_over, persona_of
from ..perception.classifier import embed
from ..state.choices import AgentAction, RulePlan
from ..state.run import Run
from ..store.erasing import scrub
from ..store.ledger import Ledger
from ..store.lessons import UNTOUCHED, LessonTable, RoutineState
from ..tools import Tool
from ..wiring.config import Wiring
from . import templates
from .arguments import Unexplained, constants
from .lessons import patterns_of, short_digest
from .notebook import Notebook, name_of
from .records import RoutineRecord, record_of
from .scorer import sample_of
from .sightings import (
    FAQ_TEMPLATE,
    MAX_CALLS_AT_ONCE,
    MAX_DECISIONS,
    MAX_EARLIER_MESSAGES,
    Sighting,
    all_succeeded,
    find_faq,
    results_of,
)
from .syllabus import Routine, Syllabus

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings


class UnknownRoutineError(InputError, LookupError):
    """The apprentice has no routine with that id."""


@dataclass(slots=True)
class Watch:
    """The apprentice's state in one run. In a rehearsal it audits nothing and keeps nothing."""

    is_rehearsal: bool = False
    sighting: Sighting | None = None
    routine: Routine | None = None
    state: RoutineState = UNTOUCHED
    #: The calls that are left of the decision that it is carrying out.
    calls: list[AgentAction] = field(default_factory=list)


class Apprentice(Shortcut):
    """Watches which lookups the model makes first, and takes over those that it can predict.

        apprentice = Apprentice()
        agent.add_rule(apprentice)

    It takes a decision only where it agrees with the model in `precision` of the messages that it did not
    train on, and still sends the share `audit` of those to the model. It never plans a write. An `embedding`
    lets it learn from fewer messages.

    Its lessons go into the agent's ledger. A `BaseAgent`'s is in memory; to keep them, give a `ledger` such
    as `"sqlite:///lessons.db"`. Without `background`, it stores and learns only when `study` is called.
    """

    route = "learned"
    name = "apprentice"

    def __init__(
        self,
        precision: float = 0.95,
        embedding: "Embeddings | None" = None,
        audit: float = 0.05,
        *,
        ledger: Ledger | str | os.PathLike[str] | None = None,
        background: bool = True,
    ) -> None:
        if not _is_number(precision) or not 0.5 <= precision <= 0.999:
            raise ConfigurationError(f"`precision` must be a number from 0.5 to 0.999; got {precision!r}.")
        if not _is_number(audit) or not 0 <= audit <= 1:
            raise ConfigurationError(f"`audit` must be a share from 0 to 1; got {audit!r}.")
        if embedding is not None and not hasattr(embedding, "embed_documents"):
            raise ConfigurationError(
                f"`embedding` must be a model, as build_embedding() gives, not {type(embedding).__name__}."
            )
        self.precision = precision
        self.embedding = embedding
        self.audit = audit
        self._own_ledger = ledger if isinstance(ledger, Ledger | None) else Ledger(ledger)
        self._attached: Wiring | None = None
        self._known_setting: tuple[object, str] = (None, "")
        self._notebook = Notebook(self._table, self._setting, embedding, precision, in_background=background)

    def __repr__(self) -> str:
        return f"Apprentice(precision={self.precision!r}, audit={self.audit!r})"

    # For its owner.

    def study(self) -> None:
        """Learn now from all that any worker has seen. Otherwise that happens in the background."""
        self._notebook.study()

    def routines(self) -> list[RoutineRecord]:
        """What it has learned, the routine that takes most first."""
        syllabus = self._notebook.study(only_if_outdated=True)
        states = self._table().states()
        records = [self._record(routine, states.get(routine.id, UNTOUCHED)) for routine in syllabus.routines]
        return sorted(records, key=lambda record: -record["coverage"])

    def switch(self, routine_id: str, enabled: bool) -> RoutineRecord:
        """Turn a routine off, or on again. Every worker obeys from its next message."""
        if not isinstance(enabled, bool):
            raise InputError(f"`enabled` must be True or False; got {enabled!r}.")
        routine = self._routine(routine_id)
        self._table().switch(routine.id, enabled)
        return self._record(routine, self._table().state(routine.id))

    def accept_template(self, routine_id: str, template: Mapping[str, str] | None = None) -> RoutineRecord:
        """Let a routine word its own answer, so that its turns need no model at all.

        By default the proposed templates are taken as they stand. `template` gives the texts for `en`, `zh`
        or both, as read or reworded; `{}` withdraws them.
        """
        routine = self._routine(routine_id)
        if template is None:
            template = {language: wording["text"] for language, wording in routine.proposed.items()}
            if not template:
                raise InputError("No template has been proposed for this routine yet.")
        wordings = templates.accepted(template, routine.proposed, routine.patterns)
        self._table().set_wordings(routine.id, dict(wordings))
        return self._record(routine, self._table().state(routine.id))

    @property
    def is_durable(self) -> bool:
        """Whether what it learns outlives this process."""
        return self._ledger.database.shared

    def _routine(self, routine_id: str) -> Routine:
        routine = self._notebook.study(only_if_outdated=True).by_id.get(routine_id)
        # Another worker may have shown the admin a routine that is new to this one.
        routine = routine or self._notebook.study().by_id.get(routine_id)
        if routine is None:
            raise UnknownRoutineError(f"There is no routine {routine_id!r:.100}.")
        return routine

    def _record(self, routine: Routine, state: RoutineState) -> RoutineRecord:
        return record_of(routine, state, self._notebook.version, is_doubted=self._is_doubted(routine))

    def _is_doubted(self, routine: Routine) -> bool:
        return routine.is_doubted or routine.decisions[0] in self._notebook.doubted

    # For the agent.

    def attach(self, setup: Setup) -> None:
        assert isinstance(setup, Wiring)
        if self._attached is None:
            self._attached = setup
            setup.closers.append(self._close)
        elif self._attached is not setup:
            raise ConfigurationError("An Apprentice learns from one agent. Give each agent its own.")

    def check(self, setup: Setup) -> None:
        if sum(isinstance(rule, Apprentice) for rule in setup.rules) > 1:
            raise ConfigurationError("An agent can have only one Apprentice.")
        self.attach(setup)
        self._notebook.wake(after=0)

    def export_user(self, user_id: str, thread_ids: Sequence[str]) -> list[JsonObject]:
        """The lessons that came from this user, for `agent.export_user`."""
        self._notebook.store()
        shown = ("text", "asked", "decisions", "phrasing")
        return [
            {"thread_id": lesson.thread_id, **{key: lesson.body[key] for key in shown}}
            for lesson in self._table().of_user(user_id)
        ]

    def erase_user(self, user_id: str, thread_ids: Sequence[str]) -> None:
        """Unlearn all that came from this user, for `agent.erase_user`."""
        self._notebook.erase(user_id, thread_ids)
        if self._own_ledger is not None:
            scrub(self._own_ledger.database)

    def forget_threads(self, thread_ids: Sequence[str]) -> None:
        """Unlearn these conversations, such as those of a test."""
        self._notebook.erase(None, thread_ids)

    def note(self, sighting: Sighting) -> None:
        """Take a turn from old logs as if it had been watched."""
        self._notebook.note(sighting)

    def _close(self) -> None:
        try:
            self._notebook.close()
        finally:
            self._ledger.close()  # The agent has closed its ledger already, and storing opens it again.

    @property
    def _wiring(self) -> Wiring:
        if self._attached is None:
            raise ConfigurationError("This Apprentice has no agent yet: call agent.add_rule(apprentice).")
        return self._attached

    @property
    def _ledger(self) -> Ledger:
        return self._own_ledger or self._wiring.store.ledger

    def _table(self) -> LessonTable:
        return self._ledger.lessons(self._wiring.agent.name or "")

    def _setting(self) -> str:
        """A digest of all that the model's decisions depend on, whatever the message."""
        wiring = self._wiring
        tools = wiring.tools.everything()
        llm = wiring.agent.llm
        parts = (id(llm), wiring.system_prompt, *tools.values())
        known_parts, digest = self._known_setting
        if parts != known_parts:
            described = [[tool.schema, tool.effect] for _, tool in sorted(tools.items())]
            digest = short_digest(canonical_json(plain([name_of(llm), wiring.system_prompt, described])))
            self._known_setting = (parts, digest)
        return digest

    # In a turn.

    async def sight(self, run: Run, briefing: Briefing) -> Sighting:
        """The turn as it stands before any decision."""
        return Sighting(
            id=run.turn.id,
            user_id=run.user_id,
            thread_id=run.thread_id,
            text=run.input,
            language=run.language,
            context=run.context,
            perception=run.perception,
            earlier=run.thread.messages[-MAX_EARLIER_MESSAGES:],
            briefed=run.local(Briefed),
            persona=await persona_of(briefing) or "",
            setting=self._setting(),
            knowledge_base=briefing.setup.agent.knowledge_base,
            vault=vault_in_force.get(),
        )

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        watch = run.local(Watch)
        sighting = watch.sighting = await self.sight(run, briefing)
        syllabus = self._notebook.syllabus
        if syllabus is None or not syllabus.takes_any:
            return pass_over("no routine has met the precision yet")
        if syllabus.setting != sighting.setting:
            return pass_over("the model, the persona or the tools have changed")
        if len(run.input) > LONGEST_MESSAGE:
            return pass_over("the message is too long to be one plain request")
        return await self._take_over(run, briefing, syllabus, sighting)

    async def _take_over(self, run: Run, briefing: Briefing, syllabus: Syllabus, seen: Sighting) -> Proposal:
        if self.embedding is not None:
            seen.vector = (await run.call(embed, self.embedding, [seen.safe_text]))[0]
        guess = syllabus.guess(sample_of(seen.safe_text, seen.asked, seen.marks), seen.vector)
        if guess is None or not guess.chance:
            return pass_over("the message is like no routine")
        routine = guess.routine
        about = f"routine {routine.id}, {guess.chance:.1%} likely"
        if reason := routine.why_not(seen.safe_text, seen.marks):
            return pass_over(f"{about}, but {reason}")
        try:
            calls = self._calls(run, briefing, seen, routine, routine.decisions[0])
        except Unexplained as error:
            return pass_over(f"{about}, but {error}")
        seen.guess = routine.decisions[0]
        seen.chance = guess.chance
        if guess.chance < routine.bar:
            needs = f"needs {routine.bar:.1%}" if routine.bar <= 1 else "has not met the precision yet"
            return pass_over(f"{about}, {needs}")
        if self._is_doubted(routine):
            return pass_over(f"{about}, is being checked against the model")
        watch = run.local(Watch)
        if not watch.is_rehearsal and random.random() < self.audit:
            return pass_over("this message is an audit")
        watch.state = await run.call(self._table().state, routine.id)
        if not watch.state.is_enabled:
            return pass_over(f"{about}, is switched off")
        watch.routine = routine
        watch.calls = calls
        seen.taken.append(routine.decisions[0])
        plan = RulePlan(self.name, tools=[pattern["tool"] for pattern in routine.patterns])
        return Proposal(_next_call(watch, seen), about, plan)

    def _calls(
        self, run: Run, briefing: Briefing, seen: Sighting, routine: Routine, decision: str
    ) -> list[AgentAction]:
        """Every call that it plans comes from here. Raises `Unexplained` if one may not be made."""
        patterns = patterns_of(decision)
        if not routine.is_impersonal and not all(contains_phrase(seen.text, c) for c in constants(patterns)):
            raise Unexplained("its arguments are other customers' words")
        offers = seen.offers(run.steps)
        tools = briefing.tools
        for pattern in patterns:
            if not self.may_plan(tools.get(pattern["tool"])):
                raise Unexplained(f"{pattern['tool']} is not on offer as a plain lookup")
        return [AgentAction(tool=pattern["tool"], tool_input=offers.fill(pattern)) for pattern in patterns]

    def may_plan(self, tool: Tool | None) -> bool:
        """Whether the tool only reads, and nobody has to be asked first."""
        if tool is None or tool.name in self._wiring.agent.approval_tools:
            return False
        return tool.effect == "read"

    async def follow(self, run: Run, briefing: Briefing, plan: RulePlan) -> Proposal:
        watch = run.local(Watch)
        routine = watch.routine
        seen = watch.sighting
        if routine is None or seen is None or not all_succeeded(run.steps):
            return pass_over("the model goes on")
        if not watch.calls and len(seen.taken) < len(routine.decisions):
            decision = routine.decisions[len(seen.taken)]
            try:
                watch.calls = self._calls(run, briefing, seen, routine, decision)
            except Unexplained as error:
                return pass_over(str(error))
            seen.taken.append(decision)
        if watch.calls:
            return Proposal(_next_call(watch, seen), "this lookup always follows")
        answer = await run.call(_templated, run, seen, routine, watch.state) if watch.state.wordings else None
        if answer is None:
            return pass_over("the model words the answer")
        seen.is_templated = True
        self._finish(run, watch, None)
        return Proposal(AgentAction(final_answer=answer), "staff have accepted its template")

    def overhear(self, run: Run, briefing: Briefing, actions: Sequence[AgentAction]) -> None:
        watch = run.local(Watch)
        seen = watch.sighting
        if seen is None:
            return
        if run.facts.was_steered or run.turn.route not in (None, "model", "learned"):
            watch.sighting = None
        elif actions[0].is_final:
            is_in_words = run.turn.output_type is None
            self._finish(run, watch, run.local(ModelAnswer).text if is_in_words else None)
        else:
            offered = briefing.tools
            reads = [(offered[a.tool], a) for a in actions if a.tool and self.may_plan(offered.get(a.tool))]
            has_room = len(seen.taken) + len(seen.rounds) < MAX_DECISIONS and len(reads) <= MAX_CALLS_AT_ONCE
            if has_room and len(reads) == len(actions):
                seen.rounds.append(reads)
            else:  # A write may pause the turn for days, so its lesson is drawn now.
                self._finish(run, watch, None)

    def _finish(self, run: Run, watch: Watch, answer: str | None) -> None:
        seen = watch.sighting
        watch.sighting = None
        if seen is not None and not watch.is_rehearsal:
            seen.steps = list(run.steps)
            seen.answer = answer
            self._notebook.note(seen)


def _next_call(watch: Watch, seen: Sighting) -> AgentAction:
    seen.own_calls += 1
    return watch.calls.pop(0)


def _templated(run: Run, seen: Sighting, routine: Routine, state: RoutineState) -> str | None:
    """The accepted answer, unless the turn has something in it that only the model would notice."""
    wording = state.wordings.get(seen.language)
    if wording is None or (seen.asked and "asked" not in routine.requires):
        return None
    arguments = [step["action"]["tool_input"] for step in run.steps]
    if why_not_covered(seen.text, routine.about) or not seen.offers().are_all_used(arguments):
        return None
    if not templates.suits(wording["proposal"], seen.safe_text, routine.continued):
        return None
    values = templates.placeholders(arguments, results_of(run.steps))
    if FAQ_TEMPLATE in wording["text"]:
        faq = find_faq(seen.knowledge_base, str(values.get("query")))
        values["faq"] = faq and faq["answer"]
    return templates.worded(wording, seen.language, values)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def apprentice_of(rules: Sequence[Shortcut]) -> Apprentice | None:
    return next((rule for rule in rules if isinstance(rule, Apprentice)), None)
