"""Models from names."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from ..core.errors import ConfigurationError, MissingExtraError, SnowlandError, require
from ..core.plain import as_list
from .choice import LOCAL_EMBEDDING, LOCAL_LLM, ModelChoice, choose_embedding, choose_llm
from .providers import find_key

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

T = TypeVar("T")

# A program written for a hosted model must still start when the keyless default stands in.
_HOSTED_ONLY = ("timeout", "max_retries", "headers", "extra_body")
# OpenAI's models that take tools, or take them while reasoning, only through the Responses API.
_NEEDS_RESPONSES = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9]|[12]\d)|(gpt-5|o\d).*-pro|.*codex")


def build_llm(
    model: str | None = None,
    *,
    api_key: str | None = None,
    base_url: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    timeout: float | None = None,
    max_retries: int | None = None,
    enable_thinking: bool | None = None,
    region: str | None = None,
    workspace: str | None = None,
    fallbacks: "Sequence[str | BaseChatModel]" = (),
    **options: object,
) -> "BaseChatModel":
    """A chat model. `options` go to its constructor; whatever is None keeps the model's default.

    With `base_url`, `model` goes as it is to that OpenAI-compatible server. Otherwise a bare name is
    DashScope's, `local:` runs in this process, `deepseek:`, `openai:` and `ollama:` use our client, and any
    other prefix goes to LangChain. With no `model`: `SNOWLAND_MODEL`, else `qwen-plus` if there is a
    DashScope key, else the local default.

    `fallbacks` are models, or names, that take over in order when this one fails. A name gets this call's
    `temperature`, `max_tokens` and `timeout`, and never its key or URL.
    """
    choice = choose_llm(model, base_url=base_url, region=region, workspace=workspace)
    if api_key and model is None and choice == ModelChoice("local", LOCAL_LLM):
        choice = choose_llm("qwen-plus", region=region, workspace=workspace)
    shared = _given(temperature=temperature, max_tokens=max_tokens, timeout=timeout)
    options |= shared | _given(max_retries=max_retries, enable_thinking=enable_thinking)
    if not fallbacks:
        return _chat_model(choice, api_key, options)
    from .fallbacks import FallbackChatModel

    # To ask the next model is a better retry than to wait for this one.
    models = [_chat_model(choice, api_key, {"max_retries": 0} | options)]
    for other in as_list(fallbacks):
        if isinstance(other, str):
            other = _chat_model(choose_llm(other, region=region, workspace=workspace), None, shared)
        if not hasattr(other, "invoke"):
            raise ConfigurationError(
                f"`fallbacks` takes chat models or their names, not {type(other).__name__}."
            )
        models.append(other)
    return FallbackChatModel(models=list(models), profile=models[0].profile)


def _chat_model(choice: ModelChoice, api_key: str | None, options: dict[str, object]) -> "BaseChatModel":
    if choice.provider == "local":
        from .local.chat import LocalChatModel

        return _construct(LocalChatModel, choice, **_without(options, *_HOSTED_ONLY))
    if not choice.base_url:
        return _langchain_model(choice, _without(options, "enable_thinking") | _given(api_key=api_key))
    key = find_key(api_key, choice.key_variable)
    needs_responses = choice.provider == "openai" and _NEEDS_RESPONSES.match(choice.model)
    if options.get("use_responses_api", needs_responses):
        return _responses_model(choice, key, options)
    from .chat import CompatibleChatModel

    options = {"provider": choice.provider} | _without(options, "use_responses_api")
    return _construct(CompatibleChatModel, choice, api_key=key, base_url=choice.base_url, **options)


def _responses_model(choice: ModelChoice, key: str | None, options: dict[str, object]) -> "BaseChatModel":
    require("langchain_openai", "openai")
    base_url, _, query = str(choice.base_url).partition("?")
    settings: dict[str, object] = {
        "use_responses_api": True,
        "base_url": base_url,
        # Given no key, the package would look for OpenAI's and send it to whatever host this is.
        "api_key": key or "none",
        "timeout": 120.0,
        "default_headers": options.get("headers"),
        "default_query": {"api-version": query.partition("=")[2]} if query else None,
        # The reasoning travels with the turn, so a pause may outlast whatever OpenAI would keep.
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    settings |= _without(options, "headers", "enable_thinking")
    return _langchain_model(ModelChoice("openai", choice.model), settings)


def _langchain_model(choice: ModelChoice, options: dict[str, object]) -> "BaseChatModel":
    from langchain.chat_models import init_chat_model

    if choice.provider == "anthropic":
        require("langchain_anthropic", "anthropic")
    llm: BaseChatModel = _construct(init_chat_model, choice, model_provider=choice.provider, **options)
    return llm


def build_embedding(
    model: str | None = None,
    *,
    api_key: str | None = None,
    base_url: str | None = None,
    region: str | None = None,
    workspace: str | None = None,
    **options: object,
) -> "Embeddings":
    """An embedding model, named as in `build_llm`.

    With no `model`: `SNOWLAND_EMBEDDING`, else `text-embedding-v4` if there is a DashScope key, else the
    local default.
    """
    choice = choose_embedding(model, base_url=base_url, region=region, workspace=workspace)
    if api_key and model is None and choice == ModelChoice("local", LOCAL_EMBEDDING):
        choice = choose_embedding("text-embedding-v4", region=region, workspace=workspace)
    if choice.provider == "local":
        from .local.embeddings import LocalEmbeddings

        return _construct(LocalEmbeddings, choice, **_without(options, *_HOSTED_ONLY))
    if choice.provider == "deepseek":
        raise ConfigurationError("DeepSeek has no embedding models; try 'local:' or 'text-embedding-v4'.")
    if choice.base_url:
        from .embeddings import CompatibleEmbeddings, DashScopeEmbeddings

        options |= {"api_key": find_key(api_key, choice.key_variable), "base_url": choice.base_url}
        if choice.provider == "dashscope":
            return _construct(DashScopeEmbeddings, choice, **options)
        return _construct(CompatibleEmbeddings, choice, **options)
    from langchain.embeddings import init_embeddings

    return _construct(init_embeddings, choice, provider=choice.provider, **options, **_given(api_key=api_key))


def _given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _without(options: dict[str, object], *names: str) -> dict[str, object]:
    return {name: value for name, value in options.items() if name not in names}


def _construct(make: Callable[..., T], choice: ModelChoice, /, **options: object) -> T:
    """Call a constructor, and turn its complaints into one line."""
    from pydantic import ValidationError

    try:
        return make(model=choice.model, **options)
    except SnowlandError:
        raise
    except ImportError as error:
        raise MissingExtraError(" ".join(str(error).split())) from error
    except ValidationError as error:  # Its own text quotes the input, and so the key.
        cause = "; ".join(": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
    except (TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
    raise ConfigurationError(f"Cannot set up {choice.provider}:{choice.model}: {cause.rstrip('.')}.")
