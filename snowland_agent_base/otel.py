"""OpenTelemetry spans for agents, model calls and tool calls, named as the GenAI conventions ask.

The attribute names are literals because OpenTelemetry's own constants for them are still private.
"""

import re
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, ToolMessage

from . import __version__
from .core.errors import ConfigurationError, Pause, describe, require
from .core.plain import JsonObject, as_text, plain, to_json
from .core.redacting import masked
from .core.text import excerpt
from .decision.reply import text_of
from .llm.endings import finish_reason
from .state.calls import Call
from .state.records import Observation
from .state.run import Run
from .wiring.parts import AgentParts

if TYPE_CHECKING:
    from opentelemetry.trace import Span, SpanKind, TracerProvider

__all__ = ["instrument"]

T = TypeVar("T")
A = TypeVar("A", bound=AgentParts)
MAX_CONTENT_CHARACTERS = 20_000

_ROLES = {"human": "user"}
_ERROR_CLASS = re.compile(r"[A-Za-z]*(Error|Exception|Timeout)(?=: |$)")


def instrument(agent: A, tracer_provider: "TracerProvider | None" = None, *, content: bool = False) -> A:
    """Trace an agent or a flow, and the agents under it, by default through the global provider.

    With `content`, spans also hold messages, arguments, results and the text of errors.
    """
    if not isinstance(agent, AgentParts):
        raise ConfigurationError(f"Expected an agent or a flow; got {type(agent).__name__}.")
    agent.wiring.tracer = _Tracer(tracer_provider, content)
    return agent


class _Tracer:
    """A span is current during its work, so spans made there are its children."""

    def __init__(self, provider: "TracerProvider | None", content: bool) -> None:
        self._api = require("opentelemetry.trace", "otel")
        self._tracer = self._api.get_tracer("snowland_agent_base", __version__, provider)
        self._content = content

    async def agent(self, run: Run, work: Awaitable[None]) -> None:
        turn = run.turn
        name = run.agent.name
        before = run.usage.copy()
        attributes = {
            "gen_ai.agent.name": name,
            "gen_ai.provider.name": _provider(getattr(run.agent, "llm", None)),
        }
        operation = "invoke_agent"
        if hasattr(run.agent, "to_mermaid"):  # A flow.
            operation = "invoke_workflow"
            attributes = {"gen_ai.workflow.name": name}
        with self._span(run, operation, name, attributes) as span:
            await work
            _set(span, {"snowland.route": turn.route, "snowland.paused": turn.next == "paused" or None})
            if run.parent is None:  # Sub-agents count into the same totals.
                now = run.usage
                spent = {
                    "input_tokens": _more(now["input_tokens"], before["input_tokens"]),
                    "output_tokens": _more(now["output_tokens"], before["output_tokens"]),
                }
                _set(span, _usage(spent))
            if self._content:  # Only now, because input middleware may have masked the message.
                span.set_attribute("gen_ai.input.messages", to_json([_said("user", run.input)]))
                if turn.answer is not None:
                    said = _said("assistant", turn.answer) | {"finish_reason": "stop"}
                    span.set_attribute("gen_ai.output.messages", to_json([said]))
            if not turn.success and run.facts.was_aborted:
                span.set_attribute("snowland.aborted", True)
            elif not turn.success:
                self._fail(span, _why_unsuccessful(run), None)

    async def model(self, run: Run, work: Awaitable[T], name: str, llm: object, sent: Sequence[object]) -> T:
        attributes = {"gen_ai.request.model": name, "gen_ai.provider.name": _provider(llm)}
        with self._span(run, "chat", name, attributes, self._api.SpanKind.CLIENT) as span:
            if self._content:
                span.set_attribute("gen_ai.input.messages", to_json([_message(each) for each in sent]))
            reply = await work
            if isinstance(reply, BaseMessage):
                _set(span, _response(reply))
            if self._content:
                reason = finish_reason(reply) if isinstance(reply, BaseMessage) else None
                said = _message(reply) | {"finish_reason": reason or "stop"}
                span.set_attribute("gen_ai.output.messages", to_json([said]))
            return reply

    async def tool(self, run: Run, work: Awaitable[Observation], call: Call) -> Observation:
        attributes = {
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": _bounded(call.arguments) if self._content else None,
        }
        with self._span(run, "execute_tool", call.tool, attributes) as span:
            observation = await work
            if not observation["success"]:
                error = str(observation["error"])
                named = _ERROR_CLASS.match(error)
                kind = named[0] if named else "tool_error"
                self._fail(span, "outcome_unknown" if observation.get("status") == "unknown" else kind, error)
            elif self._content:
                span.set_attribute("gen_ai.tool.call.result", _bounded(observation["result"]))
            return observation

    @contextmanager
    def _span(
        self,
        run: Run,
        operation: str,
        subject: str | None,
        attributes: JsonObject,
        kind: "SpanKind | None" = None,
    ) -> Iterator["Span"]:
        common = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": run.thread_id,
            "snowland.run.id": run.id,
        }
        with self._tracer.start_as_current_span(
            f"{operation} {subject}" if subject else operation,
            kind=kind or self._api.SpanKind.INTERNAL,
            attributes=_given(common | attributes),
            record_exception=False,  # An error's text can quote the customer.
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except Exception as error:
                self._fail(span, type(error).__name__, describe(error))
                raise
            except BaseException as stop:
                span.set_attribute("snowland.paused" if isinstance(stop, Pause) else "snowland.aborted", True)
                raise

    def _fail(self, span: "Span", kind: str, text: str | None) -> None:
        span.set_attribute("error.type", kind)
        span.set_status(self._api.StatusCode.ERROR, _bounded(text) if self._content and text else None)


def _given(attributes: JsonObject) -> JsonObject:
    return {key: value for key, value in attributes.items() if value is not None}


def _set(span: "Span", attributes: JsonObject) -> None:
    span.set_attributes(_given(attributes))


def _provider(llm: object) -> str:
    """The name that LangChain's own tracing gives to a model's provider. It has no public way to ask."""
    with suppress(Exception):
        return str(cast(BaseChatModel, llm)._get_ls_params()["ls_provider"])  # noqa: SLF001
    return "unknown"


def _why_unsuccessful(run: Run) -> str:
    if any(step["observation"] and step["observation"].get("status") == "unknown" for step in run.steps):
        return "outcome_unknown"
    return "fallback" if run.turn.route == "fallback" else "incomplete"


def _more(now: int | None, before: int | None) -> int | None:
    return now - before if now and before is not None else None


def _usage(counts: JsonObject) -> JsonObject:
    return {
        "gen_ai.usage.input_tokens": counts.get("input_tokens"),
        "gen_ai.usage.output_tokens": counts.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": (counts.get("input_token_details") or {}).get("cache_read"),
        "gen_ai.usage.reasoning.output_tokens": (counts.get("output_token_details") or {}).get("reasoning"),
    }


def _response(reply: BaseMessage) -> JsonObject:
    metadata = reply.response_metadata
    reason = finish_reason(reply)
    return {
        "gen_ai.response.model": metadata.get("model_name"),
        "gen_ai.response.finish_reasons": [reason] if reason else None,
        **_usage(getattr(reply, "usage_metadata", None) or metadata.get("token_usage") or {}),
    }


def _bounded(value: object) -> str:
    return excerpt(as_text(masked(plain(value))), MAX_CONTENT_CHARACTERS)


def _said(role: str, text: str) -> JsonObject:
    return {"role": role, "parts": [{"type": "text", "content": _bounded(text)}] if text else []}


def _message(message: object) -> JsonObject:
    """A LangChain message in the conventions' format."""
    if not isinstance(message, BaseMessage):
        return _said("assistant", as_text(plain(getattr(message, "content", message))))
    text = text_of(message.content)
    if isinstance(message, ToolMessage):
        part = {"type": "tool_call_response", "id": message.tool_call_id, "response": _bounded(text)}
        return {"role": "tool", "parts": [part]}
    said = _said(
        "assistant" if hasattr(message, "tool_calls") else _ROLES.get(message.type, message.type), text
    )
    for call in getattr(message, "tool_calls", ()):
        said["parts"].append(
            {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": plain(call["args"])}
        )
    return said
