"""Noticing a model that goes round in circles."""

from ..core.plain import canonical_json
from ..core.state import Turn
from .action import AgentAction

MAX_INVALID_ROUNDS = 3


def asked(action: AgentAction) -> str:
    return canonical_json([action.tool, action.tool_input])


def is_repeat(turn: Turn, action: AgentAction) -> bool:
    """Whether this call was made before, nothing new has been tried since, and it can tell nothing new."""
    tried, call = turn["tried"], asked(action)
    same = [index for index, entry in enumerate(tried) if entry[0] == call]
    if not same:
        return False
    _, last_round, may_recur = tried[same[-1]]
    known = {entry[0] for entry in tried if entry[1] <= last_round}
    if any(entry[0] not in known for entry in tried):
        return False
    outcomes = [turn["steps"][index]["observation"] for index in same[-2:]]
    return not may_recur or (len(outcomes) == 2 and outcomes[0] == outcomes[1])


def keeps_failing(turn: Turn) -> bool:
    """Whether the model's latest rounds held nothing but unknown tools and invalid arguments."""
    if turn["rounds"] <= MAX_INVALID_ROUNDS:
        return False
    recent = [
        step["observation"].get("status")
        for step, entry in zip(turn["steps"], turn["tried"], strict=False)
        if entry[1] >= turn["rounds"] - MAX_INVALID_ROUNDS
    ]
    return bool(recent) and all(status == "invalid" for status in recent)
