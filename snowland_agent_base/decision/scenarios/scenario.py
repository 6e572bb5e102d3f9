"""`Scenario`: from a trigger, through its slots and its chain, to an answer."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ...core.plain import plain
from ...perception.currencies import currencies_of_placeholders
from ...state.choices import AgentAction, RulePlan
from ...state.run import Run, log
from ...tools import Tool
from .. import coverage
from ..briefing import Briefing, Setup
from ..rules import Proposal, Shortcut, is_seconds, open_question, pass_over, remember_question
from .chain import read_steps
from .definition import Place
from .form import Filling, Form, Values
from .slots import BUILT_IN_NAMES, read_slots
from .templates import MissingValueError, Wording
from .triggers import Heard, Trigger, hear

Regex = str | re.Pattern[str]


class Scenario(Shortcut):
    """A common request, served by a fixed chain of tools in place of the model's reasoning.

    Args:
        description: What it is for. `Triage` chooses by this.
        intent, keywords, regex: The trigger; any one match starts it. A regex's named groups are slots.
        exclude: Phrases that keep it from starting.
        slots: By name, where each value comes from (`entity`, `pattern`, `context`, `variable`, `default`),
            and the question to `ask` when it is missing.
        steps: The calls in order, each with a `tool`, its `tool_input`, and a `name` for its result.
        answer: A template such as "Order {order_id} is {order.status}.", one for each of `en` and `zh`,
            or a function of the values. With none, the model words the answer.
        cache_ttl: For how many seconds a user's results are kept. No step may write.
    """

    route = "scenario"
    defined_at: Place | None = None

    def __init__(
        self,
        name: str,
        *,
        description: str | None = None,
        intent: str | Iterable[str] | None = None,
        keywords: str | Iterable[str] | None = None,
        regex: Regex | Iterable[Regex] | None = None,
        exclude: str | Iterable[str] | None = None,
        slots: Mapping[str, Any] | Iterable[Any] | None = None,
        steps: Sequence[Any] | None = None,
        answer: str | Mapping[str, str] | Callable[[Values], str | None] | None = None,
        cache_ttl: float | None = None,
    ) -> None:
        place = self.place = self.defined_at or Place(name)
        self.name = (place / "name").text(name)
        self.description = None if description is None else (place / "description").text(description)
        self.trigger = Trigger(intent, keywords, regex, exclude, place)
        if not (self.trigger or description):
            raise place.error("it needs an `intent`, `keywords` or a `regex`, or a `description` for Triage.")
        groups = [group for each in self.trigger.regexes for group in each.groupindex]
        self._slots = read_slots(slots, groups, place / "slots")
        self._form = Form(self._slots, self.trigger)
        names = [*BUILT_IN_NAMES, *self._slots]
        self._steps = read_steps(steps, names, place / "steps")
        if answer is None and not self._steps:
            raise place.error("it needs `steps`, an `answer`, or both.")
        names += [step.name for step in self._steps]
        self._answer = (
            answer if answer is None or callable(answer) else Wording(answer, names, place / "answer")
        )
        if cache_ttl is not None and cache_ttl != 0 and not is_seconds(cache_ttl):
            raise (place / "cache_ttl").error(f"expected a number of seconds; got {cache_ttl!r:.100}.")
        self.cache_ttl = cache_ttl

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> list[Self]:
        """The scenarios of a YAML file, or of the YAML files in a folder. `add_rule` takes the list."""
        from .loading import read_scenarios

        return read_scenarios(cls, path)

    def __repr__(self) -> str:
        return f"Scenario({self.name!r})"

    def check(self, setup: Setup) -> None:
        agent = setup.agent
        rules = [rule for rule in setup.rules if isinstance(rule, Shortcut)]
        tools = setup.tools.everything()
        if any(r is not self and isinstance(r, Scenario) and r.name == self.name for r in rules):
            raise self.place.error("another scenario has this name.")
        if not self.trigger and all(rule.route != "triage" for rule in rules):
            raise self.place.error("nothing can start it; give it a trigger, or add a Triage to the agent.")
        for step in self._steps:
            step.check(tools)
            tool = tools[step.tool]
            writes = tool.effect != "read" and (tool.effect or step.tool in agent.approval_tools)
            if self.cache_ttl and (writes or hasattr(tool, "config")):
                raise (self.place / "cache_ttl").error(f"{step.tool} may write, so it cannot be cached.")
        self._check_perception(agent.perception)

    def _check_perception(self, perception: object) -> None:
        """A custom layer that does not list its intents and labels is taken on trust."""
        intents = getattr(perception, "intent_names", None) if perception else ()
        for intent in self.trigger.intents:
            if intents is not None and intent not in (*intents, "unknown"):
                raise (self.place / "intent").unknown(
                    "intent in the agent's perception named", intent, intents
                )
        for slot in (slot for slot in self._slots.values() if slot.labels):
            labels = getattr(perception, "entity_labels", None) if perception else ()
            for label in slot.labels if labels is not None else ():
                if label.casefold() not in map(str.casefold, labels or ()):
                    kind = "entity in the agent's perception named"
                    raise (slot.place / "entity").unknown(kind, label, labels or ())

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        setup = briefing.setup
        heard = _heard(run, briefing)
        if self._slots and run.thread.messages and (filling := await self._reply(run, setup, heard)):
            if filling.is_request and (objection := self._objection(run, setup, heard)):
                return pass_over(objection)
            return self._begin(run, setup, heard, filling, "the customer answers its question")
        fired, why = self.trigger.match(heard)
        if not fired:
            return pass_over(why)
        if objection := self._objection(run, setup, heard):
            return pass_over(f"{why}, but {objection}")
        if (filling := self._form.opened_by(heard)) is None:
            return pass_over(f"{why}, but it is unclear which value belongs in which slot")
        return self._begin(run, setup, heard, filling, why)

    def _objection(self, run: Run, setup: Setup, heard: Heard) -> str | None:
        """Why the scenario does not cover the whole message; None if it does."""
        tools = [_tool(run, step.tool) for step in self._steps]
        by_words = [*self.trigger.keywords, *self.trigger.phrases_by_regex(heard)]
        if heard.intent in self.trigger.intents:
            by_words += heard.intent_keywords
        about = [self.name, *self.trigger.intents, *by_words, *(tool.name for tool in tools)]
        writes = any(coverage.may_write(tool, setup.agent.approval_tools) for tool in tools)
        if objection := coverage.why_not_covered(heard.original, about, writes=writes):
            return objection
        if heard.intent in self.trigger.intents and not heard.intent_keywords:
            return None
        return coverage.why_not_by_keyword(heard.original, [*about, self.description or ""])

    async def _reply(self, run: Run, setup: Setup, heard: Heard) -> Filling | None:
        question = open_question(run)
        last = run.thread.messages[-1]["content"]
        if question is None:
            if not any(slot.ask.may_give(last) for slot in self._slots.values()):
                return None
        elif question["scenario"] != self.name or question["slot"] not in self._slots:
            return None
        rivals = [r.trigger for r in setup.rules if isinstance(r, Scenario) and r is not self]
        state = (
            (question["slot"], question["slots"])
            if question
            else await self._form.replayed(run, setup.agent.perception, rivals)
        )
        return self._form.replied(state[0], state[1], heard, rivals) if state else None

    def summary(self) -> Values:
        """What `Triage` is told of it."""
        slots = {name: slot.summary() for name, slot in self._slots.items() if not slot.is_private}
        about = self.description or ", ".join((*self.trigger.intents, *self.trigger.keywords)[:10])
        return {"name": self.name, "description": about, "slots": slots}

    def chosen(self, run: Run, briefing: Briefing, values: Values) -> Proposal:
        """Start on a light model's word."""
        setup = briefing.setup
        heard = _heard(run, briefing)
        why = f"the light model chose {self.name}"
        if word := self.trigger.excluded(heard.folded):
            return pass_over(f"{why}, but {word!r} is excluded")
        said = [message["content"] for message in run.thread.messages[-20:] if message["role"] == "user"]
        if (filling := self._form.proposed(values, heard, said)) is None:
            return pass_over(f"{why}, but left out a value that the message has")
        if (question := open_question(run)) and question["scenario"] == self.name:
            filling = filling._replace(given=question["slots"] | filling.given)
        return self._begin(run, setup, heard, filling, why)

    def _begin(self, run: Run, setup: Setup, heard: Heard, filling: Filling, why: str) -> Proposal:
        """Ask for the first slot that is missing, or else make the first call."""
        if foreign := self._foreign_currencies(run, heard):
            return pass_over(f"{why}, but its wording has no place for {', '.join(sorted(foreign))}")
        given = filling.given
        slots = {}
        missing = []
        for name, slot in self._slots.items():
            known = None if name in given else slot.known(run)
            if name in given:
                slots[name] = given[name]
            elif known is None and not slot.has_default:
                if slot.is_private:
                    return pass_over(f"{why}, but the context has no value for {name}")
                missing.append(slot)
            elif filling.stray and not (slot.is_private or (slot.is_free and known is None)):
                # "Refund order 99" must not fall back on the order of the page, or on last turn's.
                return pass_over(f"{why}, but the message has a number that fits no slot")
            else:
                slots[name] = slot.default if known is None else known
        self._activate_skills(run, setup)
        plan = RulePlan(self.name, slots, [step.tool for step in self._steps], cache_ttl=self.cache_ttl)
        thought = f"Scenario {self.name}: {why}."
        if missing:
            question = missing[0].ask.text(self._values(run, plan), run.language)
            remember_question(run, {"scenario": self.name, "slot": missing[0].name, "slots": given})
            return Proposal(AgentAction(thought, final_answer=question), why, plan)
        for name, slot in self._slots.items():
            if slot.variable and name in given:
                run.variables[slot.variable] = given[name]
        return self._next(run, plan, thought, why)

    def _foreign_currencies(self, run: Run, heard: Heard) -> set[str]:
        """A slot holds only the number, so "20 euros" must not fill a scenario that speaks of dollars."""
        named = {quantity.currency for quantity in heard.quantities if quantity.currency}
        if not named or not any(slot.purpose == "money" for slot in self._slots.values()):
            return set()
        templates = []
        if isinstance(self._answer, Wording):
            templates += [template.source for template in self._answer.templates.values()]
        for step in self._steps:
            confirm = _tool(run, step.tool).confirm
            if not isinstance(confirm, bool | None):
                templates += [confirm] if isinstance(confirm, str) else confirm.values()
        own = currencies_of_placeholders("\n".join(templates))
        return named - own if own else set()

    def _activate_skills(self, run: Run, setup: Setup) -> None:
        """The model may have to take over, now or at the next message; it then needs the same tools."""
        disclosure = setup.disclosure
        if not disclosure.registry.shelf.skills:
            return
        offered = setup.tools.offered(run)
        owners = [disclosure.owner(step.tool) for step in self._steps if step.tool not in offered]
        skills = [disclosure.registry.get(owner) for owner in dict.fromkeys(owners) if owner]
        if wanted := [
            (skill, "scenario") for skill in skills if skill and not skill.disable_model_invocation
        ]:
            disclosure.switch_on(run, wanted)

    async def follow(self, run: Run, briefing: Briefing, plan: RulePlan) -> Proposal:
        if list(plan.tools) != [step.tool for step in self._steps] or plan.slots.keys() != self._slots.keys():
            return pass_over("the scenario was changed while the turn waited")
        observation = run.steps[-1]["observation"]
        if observation is None or not observation["success"]:
            return pass_over("its call failed")
        slots = self._slots_as_run(run, plan)
        if slots is None:
            return pass_over("the call was changed in a way that its slots cannot tell")
        return self._next(run, replace(plan, slots=slots), "", "its call succeeded")

    def _slots_as_run(self, run: Run, plan: RulePlan) -> Values | None:
        """An approver or middleware may change a write's arguments, and the answer must tell what ran."""
        *earlier, step = self._steps[: len(run.steps)]
        last = run.steps[-1]
        tool = _tool(run, step.tool)
        if tool.effect == "read" and "approval" not in last:
            return plan.slots
        ran = last["action"]["tool_input"]
        planned = tool.validate(plan.arguments).json
        was_edited = "approval" in last and last["approval"]["edited_input"]
        slots = dict(plan.slots)
        for key in planned.keys() | (ran.keys() if was_edited else set()):
            value = ran.get(key)
            if value == planned.get(key):
                continue
            name = step.source_of(key)
            if name not in self._slots or any(s.may_use(name, _tool(run, s.tool)) for s in earlier):
                return None
            slots[name] = int(value) if type(value) is float and value.is_integer() else value
        return slots if last["action"]["tool"] == step.tool else None

    def _next(self, run: Run, plan: RulePlan, thought: str, why: str) -> Proposal:
        values = self._values(run, plan)
        done = len(run.steps)
        try:
            if done < len(self._steps):
                step = self._steps[done]
                arguments = plain(step.arguments(_tool(run, step.tool), values))
                return Proposal(
                    AgentAction(thought, step.tool, arguments), why, replace(plan, arguments=arguments)
                )
            if isinstance(self._answer, Wording):
                return Proposal(
                    AgentAction(thought, final_answer=self._answer.text(values, run.language)), why, plan
                )
        except MissingValueError as missing:
            log.warning("Scenario %r has no value for {%s}, so the model takes over.", self.name, missing)
            return pass_over(f"there is no value for {{{missing}}}")
        answer = self._answer and self._answer(plain(values))
        if not isinstance(answer, str | None):
            raise TypeError(f"The answer function returned {type(answer).__name__}, not text or None.")
        return Proposal(AgentAction(thought, final_answer=answer) if answer else None, why, plan)

    def _values(self, run: Run, plan: RulePlan) -> Values:
        values: Values = {name: getattr(run, name) for name in BUILT_IN_NAMES} | plan.slots
        for step, taken in zip(self._steps, run.steps, strict=False):
            values[step.name] = taken["observation"] and taken["observation"]["result"]
        return values


@dataclass(slots=True)
class _Message:
    """The run's message as triggers see it, worked out once for all scenarios."""

    heard: Heard | None = None


def _heard(run: Run, briefing: Briefing) -> Heard:
    message = run.local(_Message)
    if message.heard is None:
        message.heard = hear(run.input, briefing.context, briefing.setup.agent.perception)
    return message.heard


def _tool(run: Run, name: str) -> Tool:
    tools = run.config.tools
    return tools.offered(run).get(name) or tools.everything()[name]
