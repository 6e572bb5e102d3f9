"""Which model a name, or no name, stands for. Nothing is loaded or contacted."""

from dataclasses import dataclass

from ..core.errors import ConfigurationError
from .providers import PROVIDERS, clean_url, key_variable, provider_at, provider_url, setting

LOCAL_LLM = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LOCAL_EMBEDDING = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class ModelChoice:
    """A model and where it runs. `str()` gives one line for people, which never holds a key.

    `provider` is `local`, `dashscope`, `deepseek`, `openai`, `ollama`, `compatible` (any other server) or a
    LangChain provider. `key_variable` names the environment variable that must hold the key, if one must.
    """

    provider: str
    model: str
    base_url: str | None = None
    key_variable: str | None = None

    def __str__(self) -> str:
        if self.base_url:
            return f"{self.model} at {self.base_url}"
        if self.provider != "local":
            return f"{self.model} through LangChain's {self.provider} provider"
        note = "; a model for trying things out" if self.model == LOCAL_LLM else ""
        return f"{self.model} (runs in this process{note})"


def choose_llm(
    model: str | None = None,
    *,
    base_url: str | None = None,
    region: str | None = None,
    workspace: str | None = None,
) -> ModelChoice:
    """The model that `build_llm` would build from the same arguments."""
    if model is None and (model := setting("SNOWLAND_MODEL")):
        base_url = base_url or setting("SNOWLAND_BASE_URL")
    return _choose(model, base_url, region, workspace, "qwen-plus", LOCAL_LLM)


def choose_embedding(
    model: str | None = None,
    *,
    base_url: str | None = None,
    region: str | None = None,
    workspace: str | None = None,
) -> ModelChoice:
    """The model that `build_embedding` would build from the same arguments."""
    if model is None:
        model = setting("SNOWLAND_EMBEDDING")
        # A chat server often has no embeddings, so a name that says where it runs is not sent there.
        if model and model.partition(":")[0] not in ("local", *PROVIDERS):
            base_url = base_url or setting("SNOWLAND_BASE_URL")
    return _choose(model, base_url, region, workspace, "text-embedding-v4", LOCAL_EMBEDDING)


def _choose(
    model: str | None,
    base_url: str | None,
    region: str | None,
    workspace: str | None,
    hosted_default: str,
    local_default: str,
) -> ModelChoice:
    url = clean_url(base_url) if base_url else None
    if model is None:
        if setting("DASHSCOPE_API_KEY") or (url and provider_at(url) == "dashscope"):
            model = hosted_default
        elif url:
            raise ConfigurationError(f"Name the model that {url} should run, with model=.")
        else:
            model = "local:"
    if not isinstance(model, str) or not model.strip():
        raise ConfigurationError(f"model must be a name, such as {hosted_default!r}.")
    name = model.strip()
    if url:
        provider = provider_at(url)
        return ModelChoice(provider, name, url, key_variable(provider, url))
    provider, name = name.split(":", 1) if ":" in name else ("dashscope", name)
    provider = provider.strip().lower()
    name = name.strip()
    if provider == "local":
        return ModelChoice(provider, name or local_default)
    if not provider or not name:
        raise ConfigurationError(f"{model!r} is not of the form provider:model, such as ollama:qwen3.")
    if provider not in PROVIDERS:
        return ModelChoice(provider, name)
    url = provider_url(provider, region, workspace)
    return ModelChoice(provider, name, url, key_variable(provider, url))
