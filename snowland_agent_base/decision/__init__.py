"""The decision layer: rules first, then the model."""

from .action import AgentAction
from .layer import Decider, DecisionLayer
from .rules import Rule

__all__ = ["AgentAction", "Decider", "DecisionLayer", "Rule"]
