"""An agent framework for real customers and real money, in English and Chinese.

Each name is imported from its module on first use, so a program pays only for the parts that it touches.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "agent": "BaseAgent",
    "graph": "GraphAgent",
    "flow": "Flow",
    "runtime.stream": "Stream",
    "messages": "Message assistant_message system_message tool_message user_message",
    "core.run": "Run current_run",
    "middleware": "IdentifierGuard Middleware ModelRequest RunLimits SlidingWindow TokenBudget ToolCall",
    "core.errors": "ApprovalError ConfigurationError FormatVersionError InputError LedgerError "
    "MissingExtraError OutcomeUnknownError SnowlandError ThreadAccessError ThreadBusyError ToolError",
    "perception": "PerceptionLayer",
    "decision": "AgentAction AnswerCache DecisionLayer Rule Scenario Triage",
    "execution": "ExpressionError Tool ToolContext ToolExecutor calculator evaluate_expression tool",
    "execution.http": "http_tool",
    "execution.mcp": "mcp_tools",
    "otel": "instrument",
    "memory": "KnowledgeBase VectorMemory memory_tools",
    "skills": "Skill SkillError SkillRegistry parse_skill_file skill",
    "llm": "DashScopeEmbeddings build_embedding build_llm",
    "ledger": "Ledger",
    "journal": "Journal",
    "panels": "PanelError PanelNotFoundError Panels",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
