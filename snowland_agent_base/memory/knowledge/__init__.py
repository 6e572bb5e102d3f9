"""The knowledge base: FAQ pairs and documents that every user of an agent shares."""

from .base import KnowledgeBase

__all__ = ["KnowledgeBase"]
