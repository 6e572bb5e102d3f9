"""One decision: call a tool, or answer."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class AgentAction:
    """With both `tool` and `final_answer`, the answer is given if the call succeeds."""

    thought: str = ""
    tool: str | None = None
    tool_input: dict[str, Any] = field(default_factory=dict)
    final_answer: str | None = None
    # What the model's provider wants to see again beside this call.
    _wire: dict[str, Any] | None = field(default=None, repr=False, compare=False, kw_only=True)

    @property
    def is_final(self) -> bool:
        return self.final_answer is not None and not self.tool

    def to_dict(self) -> dict[str, Any]:
        return {
            "thought": self.thought,
            "tool": self.tool,
            "tool_input": self.tool_input,
            "final_answer": self.final_answer,
        }
