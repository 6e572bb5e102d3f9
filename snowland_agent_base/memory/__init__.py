"""The memory layer: what is remembered about each user, and the knowledge base that all users share."""

from ..retrieval.embedder import EmbeddingChangedError
from .entries import MemoryStoreError
from .knowledge import KnowledgeBase
from .protocols import KnowledgeStore, Memory
from .tools import memory_tools
from .vector import VectorMemory

__all__ = [
    "EmbeddingChangedError",
    "KnowledgeBase",
    "KnowledgeStore",
    "Memory",
    "MemoryStoreError",
    "VectorMemory",
    "memory_tools",
]
