"""Noticing a model that goes round in circles."""

from ..state.choices import AgentAction
from ..state.turn import Turn

MAX_INVALID_ROUNDS = 3


def is_repeat(turn: Turn, action: AgentAction) -> bool:
    """Whether this call was made before, nothing new has been tried since, and it can tell nothing new."""
    attempts = turn.attempts
    if not attempts or action.is_final:
        return False
    signature = action.signature
    same = [index for index, attempt in enumerate(attempts) if attempt.signature == signature]
    if not same:
        return False
    latest = attempts[same[-1]]
    known = {attempt.signature for attempt in attempts if attempt.round <= latest.round}
    if any(attempt.signature not in known for attempt in attempts):
        return False
    outcomes = [turn.steps[index]["observation"] for index in same[-2:]]
    return not latest.repeatable or (len(outcomes) == 2 and outcomes[0] == outcomes[1])


def keeps_failing(turn: Turn) -> bool:
    """Whether the model's latest rounds held nothing but unknown tools and invalid arguments."""
    if turn.round < MAX_INVALID_ROUNDS:
        return False
    recent = [
        step["observation"]
        for step, attempt in zip(turn.steps, turn.attempts, strict=False)
        if attempt.round > turn.round - MAX_INVALID_ROUNDS
    ]
    return bool(recent) and all(each and each.get("status") == "invalid" for each in recent)
