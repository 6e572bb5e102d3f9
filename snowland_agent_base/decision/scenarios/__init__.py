"""Scenarios: a trigger, slots, a chain of tools and an answer."""

from .scenario import Scenario

__all__ = ["Scenario"]
