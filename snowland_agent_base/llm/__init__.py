"""Chat and embedding models. Importing this package loads neither LangChain nor httpx."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .build import build_embedding, build_llm
    from .chat import CompatibleChatModel
    from .choice import ModelChoice, choose_embedding, choose_llm
    from .embeddings import DashScopeEmbeddings

__all__ = [
    "CompatibleChatModel",
    "DashScopeEmbeddings",
    "ModelChoice",
    "build_embedding",
    "build_llm",
    "choose_embedding",
    "choose_llm",
]

_MODULES = {
    "CompatibleChatModel": "chat",
    "DashScopeEmbeddings": "embeddings",
    "ModelChoice": "choice",
    "build_embedding": "build",
    "build_llm": "build",
    "choose_embedding": "choice",
    "choose_llm": "choice",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
