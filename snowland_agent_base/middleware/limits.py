"""Limits on what one run may spend."""

from typing import Any

from ..core.errors import ConfigurationError
from ..core.middleware import Middleware, ModelRequest, Proceed, ToolCall
from ..core.replies import give_up
from ..core.run import Run
from ..core.state import failed
from ..core.text import estimate_tokens
from ..decision.prompt import message_tokens


class RunLimits(Middleware):
    """End a run, with `success` False, once it has used this many model calls, tool calls or tokens.

    Sub-agents' model calls and tokens count too. Where the provider reports no usage, tokens are estimated.
    A call that a person has approved is never refused.
    """

    _loopless = True

    def __init__(
        self, *, model_calls: int | None = None, tool_calls: int | None = None, tokens: int | None = None
    ) -> None:
        if any(limit is not None and limit < 0 for limit in (model_calls, tool_calls, tokens)):
            raise ConfigurationError("A limit cannot be negative.")
        self.model_calls, self.tool_calls, self.tokens = model_calls, tool_calls, tokens

    async def model(self, run: Run, request: ModelRequest, proceed: Proceed) -> Any:
        usage, scratch = run.usage, run._root._scratch
        known = usage["input_tokens"] is not None and usage["output_tokens"] is not None
        tokens = usage["input_tokens"] + usage["output_tokens"] if known else scratch.get("estimated", 0)
        if (
            _reached(usage["model_calls"], self.model_calls)
            or _reached(tokens, self.tokens)
            or "over_limit" in scratch
        ):
            return give_up(run, "step_limit")
        reply = await proceed(request)
        if self.tokens is not None:
            sent = estimate_tokens(request.system) + sum(map(message_tokens, request.messages))
            scratch["estimated"] = tokens + sent + estimate_tokens(str(getattr(reply, "content", reply)))
        return reply

    async def tool(self, run: Run, call: ToolCall, proceed: Proceed) -> Any:
        scratch = run._root._scratch
        made = scratch.setdefault("tool_calls", {f"step {i}" for i in range(len(run._root._turn["tried"]))})
        if not call.approved and call.id not in made and _reached(len(made), self.tool_calls):
            scratch["over_limit"] = True
            return failed(call.name, f"The limit of {self.tool_calls} tool calls in one run is reached.")
        made.add(call.id)
        return await proceed(call)


def _reached(used: int, limit: int | None) -> bool:
    return limit is not None and used >= limit
