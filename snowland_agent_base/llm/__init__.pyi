# This package's names. Type checkers read this file, and so does `__init__.py`.

from .build import build_embedding as build_embedding
from .build import build_llm as build_llm
from .chat import CompatibleChatModel as CompatibleChatModel
from .choice import ModelChoice as ModelChoice
from .choice import choose_embedding as choose_embedding
from .choice import choose_llm as choose_llm
from .embeddings import DashScopeEmbeddings as DashScopeEmbeddings
from .fallbacks import FallbackChatModel as FallbackChatModel
