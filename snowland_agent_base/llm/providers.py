"""Where each provider lives, and which host may be given which key."""

import os
import re
from urllib.parse import urlsplit

from ..core.errors import ConfigurationError

PROVIDERS = ("dashscope", "deepseek", "openai", "ollama")
KEY_VARIABLES = {"dashscope": "DASHSCOPE_API_KEY", "deepseek": "DEEPSEEK_API_KEY", "openai": "OPENAI_API_KEY"}

# Not all of aliyuncs.com: anyone can rent a name under that.
_HOSTS = {
    "dashscope": re.compile(r"(([\w-]+\.)?dashscope(-intl|-us)?|[\w-]+\.[\w-]+\.maas)\.aliyuncs\.com"),
    "deepseek": re.compile(r"api\.deepseek\.com"),
    "openai": re.compile(r"([\w-]+\.)?api\.openai\.com"),
}
_REGIONS = {
    "cn-beijing": "dashscope.aliyuncs.com",
    "ap-southeast-1": "dashscope-intl.aliyuncs.com",
    "cn-hongkong": "cn-hongkong.dashscope.aliyuncs.com",
    "us-east-1": "dashscope-us.aliyuncs.com",
    # These have no shared host, and their keys work in no other region.
    "eu-central-1": None,
    "ap-northeast-1": None,
}
_NATIVE_PATH = "/api/v1"
_COMPATIBLE_PATH = "/compatible-mode/v1"
_AZURE_QUERY = re.compile(r"api-version=[\w.-]+", re.ASCII)


def setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def clean_url(url: str) -> str:
    """A server's base URL, without the endpoint or slash that people paste along with it."""
    try:
        url, _, query = url.strip().partition("?")
        url = re.sub(r"/(chat/completions|embeddings|responses)$", "", url.rstrip("/"))
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (ValueError, AttributeError):
        valid = False
    if not valid or re.search(r"[\x00-\x20\\]", url):
        raise ConfigurationError("base_url must be an http or https URL, such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.fragment or (query and not _AZURE_QUERY.fullmatch(query)):
        raise ConfigurationError(
            "base_url cannot hold a password, or a query other than api-version: use api_key= or headers=."
        )
    return f"{url}?{query}" if query else url


def endpoint_url(base_url: str, path: str) -> str:
    """The URL of one of a server's endpoints. Azure's `api-version` stays at its end."""
    base, mark, query = base_url.partition("?")
    return f"{base}/{path}{mark}{query}"


def provider_at(url: str) -> str:
    """The provider that owns this URL, or `compatible` for any other server."""
    parts = urlsplit(url)
    if parts.scheme == "https":
        for provider, hosts in _HOSTS.items():
            if hosts.fullmatch(parts.hostname or ""):
                return provider
    return "compatible"


def provider_url(provider: str, region: str | None = None, workspace: str | None = None) -> str:
    """A provider's OpenAI-compatible URL. Its own environment variable can move it, as in its own SDK."""
    if provider == "dashscope":
        return _dashscope_url(region, workspace)
    if provider == "ollama":
        host = setting("OLLAMA_HOST") or "localhost"
        if "://" not in host:
            host = f"http://{host}" if re.search(r":\d+/?$", host) else f"http://{host}:11434"
        return clean_url(host).removesuffix("/v1") + "/v1"
    if provider == "openai":
        return clean_url(setting("OPENAI_BASE_URL") or "https://api.openai.com/v1")
    return "https://api.deepseek.com/v1"


def _dashscope_url(region: str | None, workspace: str | None) -> str:
    moved = setting("DASHSCOPE_BASE_URL") or setting("DASHSCOPE_HTTP_BASE_URL")
    if moved and not (region or workspace):
        return _swap_path(clean_url(moved), _NATIVE_PATH, _COMPATIBLE_PATH)
    region = region or setting("DASHSCOPE_REGION") or "cn-beijing"
    workspace = workspace or setting("DASHSCOPE_WORKSPACE")
    if region not in _REGIONS:
        raise ConfigurationError(f"DashScope has no region {region!r}; choose from {', '.join(_REGIONS)}.")
    if workspace and not re.fullmatch(r"[\w-]{1,63}", workspace, re.ASCII):
        raise ConfigurationError("A DashScope workspace id holds only letters, digits and hyphens.")
    host = f"{workspace}.{region}.maas.aliyuncs.com" if workspace else _REGIONS[region]
    if host is None:
        raise ConfigurationError(f"DashScope's {region} needs workspace=, or DASHSCOPE_WORKSPACE.")
    return f"https://{host}{_COMPATIBLE_PATH}"


def native_url(url: str) -> str:
    """The URL of DashScope's own protocol on the same host."""
    return _swap_path(url, _COMPATIBLE_PATH, _NATIVE_PATH)


def _swap_path(url: str, old: str, new: str) -> str:
    if not urlsplit(url).path:
        return url + new
    return url.removesuffix(old) + new if url.endswith(old) else url


def key_variable(provider: str, url: str) -> str | None:
    """The environment variable whose key may go to this URL."""
    ours = (setting("SNOWLAND_BASE_URL") or "").rstrip("/")
    if (ours.partition("?")[0] + "/").startswith(url.partition("?")[0] + "/") and setting("SNOWLAND_API_KEY"):
        return "SNOWLAND_API_KEY"
    return KEY_VARIABLES.get(provider)


def find_key(api_key: str | None, variable: str | None) -> str | None:
    """The key that was passed, else the one in `variable`; None for a server that may need none."""
    if api_key is not None and not isinstance(api_key, str):
        raise ConfigurationError("api_key must be text.")
    key = (api_key or "").strip() or (setting(variable) if variable else None)
    if variable and not key:
        raise ConfigurationError(f"This model needs a key: set {variable}, or pass api_key=.")
    if key and not re.fullmatch(r"[!-~]+", key):
        raise ConfigurationError("The API key holds a space or a character outside ASCII; copy it again.")
    return key
