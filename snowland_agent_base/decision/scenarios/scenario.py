"""`Scenario`: from a trigger, through its slots and its chain, to an answer."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from ...core.plain import plain
from ...core.run import Run, log
from ..action import AgentAction
from ..rules import Context, Shortcut, is_seconds, open_question, pass_over, remember_question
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

    _route = "scenario"
    _place: Place | None = None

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
        place = self._at = self._place or Place(name)
        self.name = (place / "name").text(name)
        self.description = None if description is None else (place / "description").text(description)
        self._trigger = Trigger(intent, keywords, regex, exclude, place)
        if not (self._trigger or description):
            raise place.error("it needs an `intent`, `keywords` or a `regex`, or a `description` for Triage.")
        groups = [group for each in self._trigger.regexes for group in each.groupindex]
        self._slots = read_slots(slots, groups, place / "slots")
        self._form = Form(self._slots, self._trigger)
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

    def _check(self, agent: Any) -> None:
        rules, tools = agent.decision.rules, agent._toolbox.everything()
        if any(r is not self and isinstance(r, Scenario) and r.name == self.name for r in rules):
            raise self._at.error("another scenario has this name.")
        if not self._trigger and all(rule._route != "triage" for rule in rules):
            raise self._at.error("nothing can start it; give it a trigger, or add a Triage to the agent.")
        for step in self._steps:
            step.check(tools)
            tool = tools[step.tool]
            writes = tool.effect != "read" and (tool.effect or step.tool in agent.approval_tools)
            if self.cache_ttl and (writes or hasattr(tool, "agent")):
                raise (self._at / "cache_ttl").error(f"{step.tool} may write, so it cannot be cached.")
        self._check_perception(agent.perception)

    def _check_perception(self, perception: Any) -> None:
        """A custom layer that does not list its intents and labels is taken on trust."""
        intents = getattr(perception, "intent_names", None) if perception else ()
        for intent in self._trigger.intents:
            if intents is not None and intent not in (*intents, "unknown"):
                raise (self._at / "intent").unknown("intent in the agent's perception named", intent, intents)
        for slot in (slot for slot in self._slots.values() if slot.labels):
            labels = getattr(perception, "entity_labels", None) if perception else ()
            for label in slot.labels if labels is not None else ():
                if label.casefold() not in map(str.casefold, labels or ()):
                    kind = "entity in the agent's perception named"
                    raise (slot.place / "entity").unknown(kind, label, labels or ())

    async def _plan(self, run: Run, context: Context) -> AgentAction | None:
        if (heard := run._scratch.get("heard")) is None:
            heard = run._scratch["heard"] = hear(run.input, context, run.agent.perception)
        if self._slots and run._thread.messages and (filling := await self._reply(run, heard)):
            return self._begin(run, filling, "the customer answers its question")
        fired, why = self._trigger.match(heard)
        if not fired:
            return pass_over(run, why)
        if (filling := self._form.opened_by(heard)) is None:
            return pass_over(run, f"{why}, but it is unclear which value belongs in which slot")
        return self._begin(run, filling, why)

    async def _reply(self, run: Run, heard: Heard) -> Filling | None:
        question, last = open_question(run), run._thread.messages[-1]["content"]
        if question is None:
            if not any(slot.ask.may_give(last) for slot in self._slots.values()):
                return None
        elif question["scenario"] != self.name or question["slot"] not in self._slots:
            return None
        rivals = [r._trigger for r in run.agent.decision.rules if isinstance(r, Scenario) and r is not self]
        state = (question["slot"], question["slots"]) if question else await self._form.replayed(run, rivals)
        return self._form.replied(state[0], state[1], heard, rivals) if state else None

    def _summary(self) -> Values:
        """What `Triage` is told of it."""
        slots = {name: slot.summary() for name, slot in self._slots.items() if not slot.is_private}
        about = self.description or ", ".join((*self._trigger.intents, *self._trigger.keywords)[:10])
        return {"name": self.name, "description": about, "slots": slots}

    def _chosen(self, run: Run, context: Context, values: Values) -> AgentAction | None:
        """Start on a light model's word."""
        heard, why = hear(run.input, context, run.agent.perception), f"the light model chose {self.name}"
        if word := self._trigger.excluded(heard.folded):
            return pass_over(run, f"{why}, but {word!r} is excluded")
        said = [message["content"] for message in run._thread.messages[-20:] if message["role"] == "user"]
        if (filling := self._form.proposed(values, heard, said)) is None:
            return pass_over(run, f"{why}, but left out a value that the message has")
        if (question := open_question(run)) and question["scenario"] == self.name:
            filling = filling._replace(given=question["slots"] | filling.given)
        return self._begin(run, filling, why)

    def _begin(self, run: Run, filling: Filling, why: str) -> AgentAction | None:
        """Ask for the first slot that is missing, or else make the first call."""
        given, slots, missing = filling.given, {}, []
        for name, slot in self._slots.items():
            known = None if name in given else slot.known(run)
            if name in given:
                slots[name] = given[name]
            elif known is None and not slot.has_default:
                if slot.is_private:
                    return pass_over(run, f"{why}, but the context has no value for {name}")
                missing.append(slot)
            elif filling.stray and not (slot.is_private or (slot.is_free and known is None)):
                # "Refund order 99" must not fall back on the order of the page, or on last turn's.
                return pass_over(run, f"{why}, but the message has a number that fits no slot")
            else:
                slots[name] = slot.default if known is None else known
        self._activate_skills(run)
        plan = run._turn["plan"] = {"rule": self.name, "slots": slots, "tools": [s.tool for s in self._steps]}
        thought, run._scratch["why"] = f"Scenario {self.name}: {why}.", why
        if missing:
            question = missing[0].ask.text(self._values(run, plan), run.language)
            remember_question(run, {"scenario": self.name, "slot": missing[0].name, "slots": given})
            return AgentAction(thought, final_answer=question)
        for name, slot in self._slots.items():
            if slot.variable and name in given:
                run.variables[slot.variable] = given[name]
        if self.cache_ttl:
            plan["cache_ttl"] = self.cache_ttl
        return self._next(run, plan, thought)

    def _activate_skills(self, run: Run) -> None:
        """The model may have to take over, now or at the next message; it then needs the same tools."""
        agent = run.agent
        if not agent.skills._shelf.skills:
            return
        offered = agent._toolbox.offered(run)
        owners = [agent._disclosure.owner(step.tool) for step in self._steps if step.tool not in offered]
        skills = [agent.skills.get(owner) for owner in dict.fromkeys(owners) if owner]
        if wanted := [(skill, "scenario") for skill in skills if not skill.disable_model_invocation]:
            agent._disclosure._switch_on(run, wanted)

    async def _follow(self, run: Run, context: Context) -> AgentAction | None:
        plan: Any = run._turn["plan"]
        # The scenario may have been changed while the turn waited for an approval.
        same = (
            plan.get("tools") == [s.tool for s in self._steps] and plan["slots"].keys() == self._slots.keys()
        )
        if not same or not run.steps[-1]["observation"]["success"] or not self._take_edits(run, plan):
            return None
        return self._next(run, plan, "")

    def _take_edits(self, run: Run, plan: Values) -> bool:
        """An approver or middleware may change a write's arguments, and the answer must tell what ran.
        False if the change cannot be carried into the slots."""
        *earlier, step = self._steps[: len(run.steps)]
        last = run.steps[-1]
        tool, ran = _tool(run, step.tool), last["action"]["tool_input"]
        if tool.effect == "read" and "approval" not in last:
            return True
        planned = tool.validate(plan["arguments"]).json
        for key in planned.keys() | (ran.keys() if last.get("approval", {}).get("edited_input") else set()):
            if ran.get(key) != planned.get(key):
                name = step.source_of(key)
                if name not in self._slots or any(s.may_use(name, _tool(run, s.tool)) for s in earlier):
                    return False
                value = ran.get(key)
                plan["slots"][name] = int(value) if type(value) is float and value.is_integer() else value
        return bool(last["action"]["tool"] == step.tool)

    def _next(self, run: Run, plan: Values, thought: str) -> AgentAction | None:
        values, done = self._values(run, plan), len(run.steps)
        try:
            if done < len(self._steps):
                step = self._steps[done]
                arguments = plan["arguments"] = plain(step.arguments(_tool(run, step.tool), values))
                return AgentAction(thought, step.tool, arguments)
            if isinstance(self._answer, Wording):
                return AgentAction(thought, final_answer=self._answer.text(values, run.language))
        except MissingValueError as missing:
            log.warning("Scenario %r has no value for {%s}, so the model takes over.", self.name, missing)
            return pass_over(run, f"there is no value for {{{missing}}}")
        answer = self._answer and self._answer(plain(values))
        if not isinstance(answer, str | None):
            raise TypeError(f"The answer function returned {type(answer).__name__}, not text or None.")
        return AgentAction(thought, final_answer=answer) if answer else None

    def _values(self, run: Run, plan: Values) -> Values:
        values: Values = {name: getattr(run, name) for name in BUILT_IN_NAMES} | plan["slots"]
        for step, taken in zip(self._steps, run.steps, strict=False):
            values[step.name] = taken["observation"]["result"]
        return values


def _tool(run: Run, name: str) -> Any:
    return run.agent._toolbox.find(run, name, any_skill=True)
