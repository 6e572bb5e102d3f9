"""`Triage`: one call to a light model, which picks a scenario, replies, or calls for the main model."""

from ..core.errors import ConfigurationError
from ..core.plain import to_json
from ..core.text import excerpt
from ..messages import Message
from ..state.choices import AgentAction
from ..state.middleware import ModelRequest
from ..state.run import Run
from .briefing import Briefing, Setup
from .markup import has_markup
from .model import ModelCaller
from .reply import UnreadableReplyError, first_object, split_reasoning
from .rules import ModelAnswer, Proposal, Shortcut, pass_over, persona_of
from .scenarios import Scenario

MAX_MESSAGE = 2_000
EARLIER_MESSAGES = 6
_EARLIER_CHARACTERS = 500

_TASK = "Sort the customer's last message. Reply with one JSON object and nothing else:"
_SCENARIO = (
    '{"route": "scenario", "scenario": "<name>", "slots": {"<slot>": "<value>"}} if it asks for exactly one '
    "of the scenarios below. Copy each value from the customer's words; leave out a slot that was not given."
)
_REPLY = (
    '{"route": "reply", "reply": "<your reply, in the customer\'s language>"} only for small talk, such as '
    "a greeting or thanks, that needs no facts and no action."
)
_MODEL = '{"route": "model"} for anything else, for several requests at once, and when in doubt.'


class Triage(Shortcut):
    """Asks `llm`, a quick and cheap model, when no rule, FAQ, cache or trigger has matched.

    `instructions` are added to its prompt. With `direct_replies=False` it never speaks to the customer.
    """

    route = "triage"
    name = "triage"

    def __init__(self, llm: object, *, instructions: str | None = None, direct_replies: bool = True) -> None:
        if not hasattr(llm, "invoke"):
            raise ConfigurationError(f"Triage needs a chat model, such as build_llm(...); got {llm!r}.")
        self.llm = llm
        self.instructions = instructions
        self.direct_replies = direct_replies
        self._caller = ModelCaller()

    def __repr__(self) -> str:
        return "Triage()"

    def check(self, setup: Setup) -> None:
        if sum(isinstance(rule, Triage) for rule in setup.rules) > 1:
            raise ConfigurationError("An agent can have only one Triage.")

    async def propose(self, run: Run, briefing: Briefing) -> Proposal:
        scenarios = {rule.name: rule for rule in briefing.setup.rules if isinstance(rule, Scenario)}
        if len(run.input) > MAX_MESSAGE or not (scenarios or self.direct_replies):
            return pass_over("the message is too long" if scenarios else "there is nothing to choose")
        if any(turn.calls for turn in run.thread.turns):
            return pass_over("an approval is pending, of which only the main model is told")
        request = ModelRequest(self.llm, await self._prompt(briefing, scenarios), _recent(run))
        choice = first_object(split_reasoning(await self._caller.complete(run, request))[1])
        if choice is None:
            raise UnreadableReplyError("The light model's reply held no complete JSON object.")
        name = choice.get("scenario")
        reply = choice.get("reply")
        route = str(choice.get("route") or ("scenario" if name else "reply")).strip().lower()
        name = name if route == "scenario" else choice.get("route")  # Small models put the name there.
        if isinstance(name, str) and name in scenarios and route not in ("model", "reply"):
            slots = choice.get("slots")
            return scenarios[name].chosen(run, briefing, slots if isinstance(slots, dict) else {})
        if route == "reply" and self.direct_replies and _is_speech(reply):
            answer = run.local(ModelAnswer).text = str(reply).strip()
            return Proposal(
                AgentAction("Triage: a direct reply.", final_answer=answer), "the light model replies"
            )
        return pass_over("the light model left it to the main model")

    async def _prompt(self, briefing: Briefing, scenarios: dict[str, Scenario]) -> str:
        options = [_SCENARIO] * bool(scenarios) + [_REPLY] * self.direct_replies + [_MODEL]
        parts = ["\n- ".join((_TASK, *options))]
        if scenarios:
            parts.append("\n".join(("Scenarios:", *(to_json(s.summary()) for s in scenarios.values()))))
        if self.direct_replies and (persona := await persona_of(briefing)):
            parts.append(f"A reply speaks as this assistant:\n{excerpt(persona, MAX_MESSAGE)}")
        return "\n\n".join(filter(None, (*parts, self.instructions)))


def _recent(run: Run) -> list[Message]:
    """The end of the conversation as the customer saw it. Tools' results are not the light model's to see."""
    spoken = [
        m for m in run.thread.messages[-40:] if m["role"] in ("user", "assistant") and "withheld" not in m
    ]
    earlier = spoken[-EARLIER_MESSAGES:]
    while earlier and earlier[0]["role"] != "user":
        del earlier[0]
    shortened: list[Message] = [
        {"role": m["role"], "content": excerpt(m["content"], _EARLIER_CHARACTERS)} for m in earlier
    ]
    return [*shortened, {"role": "user", "content": run.input}]


def _is_speech(reply: object) -> bool:
    """Not empty, and neither markup nor the prompt's own placeholder."""
    return (
        isinstance(reply, str)
        and bool(reply.strip())
        and not has_markup(reply)
        and reply.strip()[0] not in "<{"
    )
