"""Ranking shared by skills, the knowledge base and memory: words, vectors, and the two fused."""

from .ranking import WordIndex, best, fuse, standardized, unit_vectors
from .words import question_key, terms

__all__ = ["WordIndex", "best", "fuse", "question_key", "standardized", "terms", "unit_vectors"]
