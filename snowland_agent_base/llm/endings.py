"""How a reply ended. Providers keep inventing ways to stop, so only the known good ones count as complete."""

from langchain_core.messages import BaseMessage

from . import errors

#: Endings which say that the model has written its calls out.
AFTER_CALLS = frozenset({"tool_calls", "tool_call", "tool_use", "function_call", "completed"})
_GOOD = AFTER_CALLS | {"stop", "end_turn", "stop_sequence", "complete", "eos", "eos_token", "end", "normal"}
_TOO_LONG = frozenset({"length", "max_tokens", "max_output_tokens"})
_OVERFLOWED = frozenset({"model_context_window_exceeded", "model_length"})
_MODERATED = frozenset(
    {"content_filter", "content_filtered", "refusal", "safety", "sensitive", "guardrail_intervened"}
    | {"prohibited_content", "blocklist", "spii"}
)
_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_ALWAYS_SAY = ("openai", "anthropic", "deepseek", "groq", "google_genai", "mistralai", "ollama", "xai")


def finish_reason(message: BaseMessage) -> str | None:
    """The provider's word for the ending, in lower case. None if it gave none."""
    found = message.response_metadata
    details = found.get("incomplete_details")  # OpenAI's Responses API gives the cause here.
    if isinstance(details, dict) and details.get("reason"):
        return str(details["reason"])
    for key in _KEYS:
        if (reason := found.get(key)) and reason != "null":
            return str(reason).lower()
    return found.get("status") if found.get("object") == "response" else None


def is_good(reason: str | None) -> bool:
    """Many models name no ending at all."""
    return reason is None or reason in _GOOD


def names_its_endings(message: BaseMessage) -> bool:
    """Whether the reply is from a provider whose silence about the ending means that it broke off."""
    return message.response_metadata.get("model_provider") in _ALWAYS_SAY


def check_ending(message: BaseMessage) -> None:
    """Raise the error that a bad ending stands for. A reply that only ran out of tokens passes."""
    reason = finish_reason(message)
    if is_good(reason) or reason in _TOO_LONG:
        return
    if reason in _MODERATED:
        raise errors.InvalidRequestError(f"The provider stopped the reply ({reason}).", errors.MODERATED)
    if reason in _OVERFLOWED:
        raise errors.ContextOverflowError("The reply did not fit into the model's window.", reason)
    raise errors.IncompleteStreamError(
        f"The model stopped before its reply was finished ({reason}).", str(reason)
    )
