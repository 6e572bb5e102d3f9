"""A hold for the customer: the gate that makes it, and the question that puts it to them."""

import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime

from ..core.plain import new_id
from ..state.calls import Call, Held, Hold
from ..state.choices import RulePlan
from ..state.records import Confirmation, Observation, failed
from ..state.run import Run
from ..state.store import Effect
from ..state.turn import Turn
from ..tools import Invocation, Tool

_AGAIN = {
    "en": "{call} was already done on {moment:%Y-%m-%d at %H:%M %Z}. "
    "Do you want it done again? Reply yes or no.",
    "zh": "{call}已于 {moment:%Y-%m-%d %H:%M %Z} 办理过。需要再办理一次吗？请回复“是”或“否”。",
}
# A tool's `key` can make one write of calls with different amounts, and only the earlier one was paid.
_ALSO = {
    "en": "{earlier} was already done on {moment:%Y-%m-%d at %H:%M %Z}. "
    "Do you also want this: {call}? Reply yes or no.",
    "zh": "{earlier}已于 {moment:%Y-%m-%d %H:%M %Z} 办理过。还需要办理{call}吗？请回复“是”或“否”。",
}
_NOBODY = "It needs the customer's yes, and there is no conversation in which to ask; it did not run."
_NOBODY_AGAIN = f"The same call was made earlier. {_NOBODY}"


def is_required(run: Run, call: Call, tool: Tool) -> bool:
    if tool.confirm or any(call.tool in each.agent.confirm_tools for each in run.lineage()):
        return True
    # A rule goes by keywords or a classifier, which can mistake a question for a request.
    is_unseen = isinstance(run.turn.plan, RulePlan) and call.required_approval is None
    return is_unseen and call.planned_by_rule and tool.writes and tool.confirm is not False


async def customers_yes(run: Run, call: Call, invocation: Invocation) -> Hold | Observation | None:
    if call.passed or call.has_started or not is_required(run, call, invocation.tool):
        return None
    if not _can_be_asked(run):
        return failed(call.tool, _NOBODY, "blocked")
    return _new_hold(run, invocation.tool.question(call.arguments, run.root.language))


def repeat_hold(run: Run, call: Call, tool: Tool, done: Effect) -> Hold | Observation:
    if not _can_be_asked(run):
        return failed(call.tool, _NOBODY_AGAIN, "repeated")
    language = run.root.language
    moment = datetime.fromtimestamp(done.created_at).astimezone()
    wanted = tool.described(call.arguments, language)
    earlier = tool.described({} if done.is_erased else done.arguments, language)
    question = _AGAIN if earlier == wanted else _ALSO
    hold = _new_hold(run, question[language].format(call=wanted, earlier=earlier, moment=moment))
    hold.repeats = done.id
    return hold


def _can_be_asked(run: Run) -> bool:
    """A flow that is run with no thread is a script's, and no further message will come."""
    is_a_script = run.root.turn.report is not None and not run.session.is_named
    return run.mode != "close" and not is_a_script


def _new_hold(run: Run, question: str) -> Hold:
    thread = urlsafe_b64encode(run.thread_id.encode()).decode().rstrip("=")
    return Hold(f"{new_id()}.{thread}", "customer", question=question)


def thread_of(confirmation_id: str) -> str | None:
    """A confirmation's id names its thread, so that any worker can find it with no table of its own."""
    try:
        return urlsafe_b64decode(confirmation_id.partition(".")[2] + "==").decode() or None
    except ValueError:
        return None


def holds_of(turn: Turn) -> list[tuple[Call, Hold]]:
    """The calls that wait for the customer, sub-agents' included."""
    held = [(call, call.state.hold) for call in turn.all_calls() if isinstance(call.state, Held)]
    return [(call, hold) for call, hold in held if hold.audience == "customer"]


def confirmation_of(turn: Turn) -> Confirmation | None:
    """One question covers all of a turn's calls, so one yes runs them all."""
    holds = [hold for _, hold in holds_of(turn)]
    if not holds:
        return None
    return {"id": holds[0].id, "question": "\n".join(str(hold.question) for hold in holds)}


def ask(run: Run) -> Confirmation | None:
    """The question to give as the turn's answer, if any of its holds is new."""
    waiting = holds_of(run.turn)
    if all(hold.status != "new" for _, hold in waiting):
        return None
    for call, hold in waiting:
        call.update_hold("pending")
        hold.asked_at = time.time()
    return confirmation_of(run.turn)
