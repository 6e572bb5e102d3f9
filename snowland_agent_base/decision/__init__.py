"""The decision layer: rules first, then the model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .action import AgentAction
from .layer import Decider, DecisionLayer
from .rules import Rule

if TYPE_CHECKING:
    from .answers import AnswerCache
    from .scenarios import Scenario
    from .triage import Triage

__all__ = ["AgentAction", "AnswerCache", "Decider", "DecisionLayer", "Rule", "Scenario", "Triage"]
_ON_FIRST_USE = {"AnswerCache": "answers", "Scenario": "scenarios", "Triage": "triage"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_ON_FIRST_USE[name]}", __name__), name)
