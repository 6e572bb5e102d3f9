"""What the desk decides ahead of any rule or model."""

from ..state.choices import AgentAction, Choice
from ..state.records import Route
from ..state.run import Run
from ..state.thread import Human
from . import notices, phrases, takeover, withdrawal


async def decide(run: Run, *, offers_handoff: bool) -> Choice | None:
    """None leaves the decision to the agent's own layer."""
    if isinstance(run.root.thread.handler, Human):
        return _answer(_last_words(run))
    if run.parent is not None:
        return None
    await withdrawal.close_withdrawn(run)
    if run.turn.route is not None:
        return None
    if offers_handoff and phrases.asks_for_a_person(run.input):
        await takeover.hand_off_in(run, run.input, "customer")
        return _answer(notices.HANDED_OFF[run.language], route="rule")
    if len(run.thread.turns) > 1 and (answer := await withdrawal.withdraw_in_words(run)):
        return _answer(answer, route="rule")
    return None


def _answer(text: str, route: Route | None = None) -> Choice:
    return Choice([AgentAction(final_answer=text)], route)


def _last_words(run: Run) -> str:
    """No model speaks once a person has the thread, so a turn that was under way ends with the facts."""
    receipts = run.root.thread.receipts_of(run.id)
    said = [notices.outcome_notice(run, each.status, each.id, each.tool) for each in receipts]
    actions = [step["action"] for step in run.steps]
    own_words = [each["final_answer"] for each in actions if each["tool"] == takeover.hand_off_tool.name]
    if own_words or not said or run.mode == "answer":
        said.append(next(filter(None, own_words), notices.HANDED_OFF[run.language]))
    return "\n".join(said)
