"""Several chat models as one, of which the first that works answers."""

import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import Field, PrivateAttr

from ..core.errors import ScriptError, describe
from ..core.plain import JsonObject
from . import errors
from .endings import check_ending, finish_reason, names_its_endings

if TYPE_CHECKING:
    from .request import ToolSpec

ChatRunnable = Runnable[LanguageModelInput, AIMessage]

log = logging.getLogger("snowland")

# The call is reported to callbacks once, as this model's.
_UNOBSERVED: RunnableConfig = {"callbacks": []}


class FallbackChatModel(BaseChatModel):
    """Tries `models` in order. `build_llm(..., fallbacks=[...])` makes one.

    A model that is down is tried last for the next `rest_seconds`, so that only one call waits for it.
    What one provider's moderation refused is not offered to the next.
    """

    models: list[ChatRunnable] = Field(min_length=1)
    rest_seconds: float = Field(default=30.0, ge=0)
    #: When each failed model may be tried first again, by its position. Copies with tools share it.
    _resting_until: dict[int, float] = PrivateAttr(default_factory=dict)

    @property
    def _llm_type(self) -> str:
        return "snowland-fallbacks"

    @property
    def _identifying_params(self) -> JsonObject:
        return {"models": [repr(model) for model in self.models]}

    def with_models(self, change: Callable[[ChatRunnable], ChatRunnable]) -> Self:
        """A copy with each model changed, which still knows which of them are down."""
        return self.model_copy(update={"models": [change(model) for model in self.models]})

    def bind_tools(self, tools: Sequence["ToolSpec"], **kwargs: object) -> ChatRunnable:
        return self.with_models(lambda model: model.bind_tools(tools, **kwargs))  # type: ignore[attr-defined]

    def order(self) -> list[int]:
        """The models' positions, in the order in which a call would try them now."""
        now = time.monotonic()
        return sorted(range(len(self.models)), key=lambda at: max(self._resting_until.get(at, 0), now))

    def rest(self, position: int) -> None:
        """Put a model at the end of the order for a while."""
        self._resting_until[position] = time.monotonic() + self.rest_seconds

    def close(self) -> None:
        """Close the models' idle connections. They stay usable."""
        for model in self.models:
            if close := getattr(model, "close", None):
                close()

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> ChatResult:
        failures: list[Exception] = []
        for position in self.order():
            try:
                return _result(self.models[position].invoke(messages, _UNOBSERVED, stop=stop, **kwargs))
            except Exception as error:
                failures.append(self._passed_over(position, error))
        raise failures[0]

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> ChatResult:
        failures: list[Exception] = []
        for position in self.order():
            try:
                return _result(
                    await self.models[position].ainvoke(messages, _UNOBSERVED, stop=stop, **kwargs)
                )
            except Exception as error:
                failures.append(self._passed_over(position, error))
        raise failures[0]

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> Iterator[ChatGenerationChunk]:
        failures: list[Exception] = []
        for position in self.order():
            relay = _Relay()
            try:
                for piece in self.models[position].stream(messages, _UNOBSERVED, stop=stop, **kwargs):
                    yield relay.chunk(piece)
                relay.end()
                return
            except Exception as error:
                failures.append(self._passed_over(position, error, relay.has_begun))
        raise failures[0]

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: object,
    ) -> AsyncIterator[ChatGenerationChunk]:
        failures: list[Exception] = []
        for position in self.order():
            relay = _Relay()
            try:
                async for piece in self.models[position].astream(messages, _UNOBSERVED, stop=stop, **kwargs):
                    yield relay.chunk(piece)
                relay.end()
                return
            except Exception as error:
                failures.append(self._passed_over(position, error, relay.has_begun))
        raise failures[0]

    def _passed_over(self, position: int, error: Exception, has_begun: bool = False) -> Exception:
        """Note a model's failure, and return it. It is raised instead if no other model may take over."""
        if isinstance(error, ScriptError) or errors.is_moderated(error):
            raise error
        log.warning("Model %d of %d failed: %s", position + 1, len(self.models), describe(error))
        # One customer's bad request says nothing about the model's health.
        if not (isinstance(error, ModelInvalidRequestError) or errors.is_overflow(error)):
            self.rest(position)
        if has_begun:  # Two models' halves make no reply. An agent asks again, and then gets the next model.
            raise errors.incomplete() from error
        return error


def _result(reply: AIMessage) -> ChatResult:
    check_ending(reply)
    return ChatResult(generations=[ChatGeneration(message=reply)])


class _Relay:
    """Passes one model's stream on, and sees to it that the stream ends well."""

    def __init__(self) -> None:
        self.has_begun = False
        self._owes_an_ending = False
        self._has_ended = False

    def chunk(self, piece: AIMessage) -> ChatGenerationChunk:
        check_ending(piece)
        self.has_begun = True
        self._owes_an_ending = self._owes_an_ending or names_its_endings(piece)
        self._has_ended = self._has_ended or finish_reason(piece) is not None
        if not isinstance(piece, AIMessageChunk):  # A model that cannot stream yields one whole message.
            piece = AIMessageChunk(**piece.model_dump(exclude={"type"}))
        return ChatGenerationChunk(message=piece)

    def end(self) -> None:
        if self._owes_an_ending and not self._has_ended:
            raise errors.incomplete()
