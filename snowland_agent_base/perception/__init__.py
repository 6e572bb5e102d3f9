"""Perception: the language, intent and entities of a message."""

from .layer import Perception, PerceptionLayer

__all__ = ["Perception", "PerceptionLayer"]
