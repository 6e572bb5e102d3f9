"""Shortcuts that are learned from an agent's own traffic, or from old logs."""

from .apprentice import Apprentice, UnknownRoutineError, apprentice_of
from .records import RoutineRecord

__all__ = ["Apprentice", "RoutineRecord", "UnknownRoutineError", "apprentice_of"]
