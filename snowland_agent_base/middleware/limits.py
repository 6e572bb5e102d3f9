"""Limits on what one run may spend."""

from dataclasses import dataclass

from ..core.errors import ConfigurationError
from ..core.text import estimate_tokens
from ..decision.prompt import message_tokens
from ..decision.reply import text_of
from ..state.middleware import Middleware, ModelRequest, Proceed, ToolCall
from ..state.records import failed
from ..state.replies import LimitReached
from ..state.run import Run


@dataclass(slots=True)
class _Spent:
    estimated_tokens: int = 0
    calls: set[str] | None = None
    is_over: bool = False


class RunLimits(Middleware):
    """End a run, with `success` False, once it has used this many model calls, tool calls or tokens.

    Sub-agents' model calls and tokens count too. Where the provider reports no usage, tokens are estimated.
    A call that a person has approved is never refused.
    """

    needs_event_loop = False
    may_add_personal_data = False

    def __init__(
        self, *, model_calls: int | None = None, tool_calls: int | None = None, tokens: int | None = None
    ) -> None:
        if any(limit is not None and limit < 0 for limit in (model_calls, tool_calls, tokens)):
            raise ConfigurationError("A limit cannot be negative.")
        self.model_calls = model_calls
        self.tool_calls = tool_calls
        self.tokens = tokens

    async def model(self, run: Run, request: ModelRequest, proceed: Proceed) -> object:
        usage = run.usage
        spent = run.root.local(_Spent)
        tokens = spent.estimated_tokens
        if usage["input_tokens"] is not None and usage["output_tokens"] is not None:
            tokens = usage["input_tokens"] + usage["output_tokens"]
        if _reached(usage["model_calls"], self.model_calls) or _reached(tokens, self.tokens) or spent.is_over:
            raise LimitReached
        reply = await proceed(request)
        if self.tokens is not None:
            sent = estimate_tokens(text_of(request.system)) + sum(map(message_tokens, request.messages))
            spent.estimated_tokens = tokens + sent + estimate_tokens(str(getattr(reply, "content", reply)))
        return reply

    async def tool(self, run: Run, call: ToolCall, proceed: Proceed) -> object:
        spent = run.root.local(_Spent)
        if spent.calls is None:  # A resumed turn has made calls before this run.
            spent.calls = {f"step {number}" for number in range(len(run.root.turn.attempts))}
        if not call.approved and call.id not in spent.calls and _reached(len(spent.calls), self.tool_calls):
            spent.is_over = True
            return failed(call.name, f"The limit of {self.tool_calls} tool calls in one run is reached.")
        spent.calls.add(call.id)
        return await proceed(call)


def _reached(used: int, limit: int | None) -> bool:
    return limit is not None and used >= limit
