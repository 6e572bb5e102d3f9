"""Models from names."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.errors import ConfigurationError, MissingExtraError, SnowlandError
from .choice import LOCAL_EMBEDDING, LOCAL_LLM, ModelChoice, choose_embedding, choose_llm
from .providers import find_key

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

T = TypeVar("T")

# A program written for a hosted model must still start when the keyless default stands in.
_HOSTED_ONLY = ("timeout", "max_retries", "headers", "extra_body")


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
    **options: Any,
) -> "BaseChatModel":
    """A chat model. `options` go to its constructor; whatever is None keeps the model's default.

    With `base_url`, `model` goes as it is to that OpenAI-compatible server. Otherwise a bare name is
    DashScope's, `local:` runs in this process, `deepseek:`, `openai:` and `ollama:` use our client, and any
    other prefix goes to LangChain. With no `model`: `SNOWLAND_MODEL`, else `qwen-plus` if there is a
    DashScope key, else the local default.
    """
    choice = choose_llm(model, base_url=base_url, region=region, workspace=workspace)
    if api_key and model is None and choice == ModelChoice("local", LOCAL_LLM):
        choice = choose_llm("qwen-plus", region=region, workspace=workspace)
    options |= _given(
        temperature=temperature,
        max_tokens=max_tokens,
        timeout=timeout,
        max_retries=max_retries,
        enable_thinking=enable_thinking,
    )
    if choice.provider == "local":
        from .local.chat import LocalChatModel

        return _construct(LocalChatModel, choice, **_without(options, *_HOSTED_ONLY))
    if choice.base_url:
        from .chat import CompatibleChatModel

        options |= {"api_key": find_key(api_key, choice.key_variable), "base_url": choice.base_url}
        return _construct(CompatibleChatModel, choice, provider=choice.provider, **options)
    from langchain.chat_models import init_chat_model

    options = _without(options, "enable_thinking") | _given(api_key=api_key)
    llm: BaseChatModel = _construct(init_chat_model, choice, model_provider=choice.provider, **options)
    return llm


def build_embedding(
    model: str | None = None,
    *,
    api_key: str | None = None,
    base_url: str | None = None,
    region: str | None = None,
    workspace: str | None = None,
    **options: Any,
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


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _without(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _construct(make: Callable[..., T], choice: ModelChoice, /, **options: Any) -> T:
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
