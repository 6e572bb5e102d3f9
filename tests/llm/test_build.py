import subprocess
import sys

import pytest

from snowland_agent_base.core.errors import ConfigurationError, MissingExtraError
from snowland_agent_base.llm import build_embedding, build_llm, choose_embedding, choose_llm


@pytest.mark.parametrize(
    ("name", "options", "provider", "model", "url"),
    [
        ("qwen-max", {}, "dashscope", "qwen-max", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
        (
            "q",
            {"region": "ap-southeast-1"},
            "dashscope",
            "q",
            "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        ),
        (
            "q",
            {"workspace": "w1"},
            "dashscope",
            "q",
            "https://w1.cn-beijing.maas.aliyuncs.com/compatible-mode/v1",
        ),
        ("ollama:qwen3:8b", {}, "ollama", "qwen3:8b", "http://localhost:11434/v1"),
        ("deepseek:chat", {}, "deepseek", "chat", "https://api.deepseek.com/v1"),
        ("openai:x", {"base_url": "http://h/v1/chat/completions/"}, "compatible", "openai:x", "http://h/v1"),
        ("local:C:\\models\\m", {}, "local", "C:\\models\\m", None),
        ("groq:x", {}, "groq", "x", None),
    ],
)
def test_names(name, options, provider, model, url):
    choice = choose_llm(name, **options)
    assert (choice.provider, choice.model, choice.base_url) == (provider, model, url)


def test_the_default_follows_the_environment(monkeypatch):
    assert "SmolLM2-1.7B" in str(choose_llm()) and "trying things out" in str(choose_llm())
    assert "multilingual" in choose_embedding().model
    monkeypatch.setenv("DASHSCOPE_API_KEY", "sk-secret")
    assert (build_llm().model, build_embedding().model) == ("qwen-plus", "text-embedding-v4")
    assert "sk-secret" not in repr(build_llm()) + str(choose_llm())
    monkeypatch.setenv("SNOWLAND_MODEL", "mine")
    monkeypatch.setenv("SNOWLAND_BASE_URL", "http://h/v1")
    monkeypatch.setenv("SNOWLAND_EMBEDDING", "local:folder")
    assert (str(choose_llm()), choose_embedding().provider) == ("mine at http://h/v1", "local")


def test_keys_go_only_where_they_belong(server, monkeypatch):
    server.default = "OK."
    for name in ("DASHSCOPE_API_KEY", "OPENAI_API_KEY", "SNOWLAND_API_KEY"):
        monkeypatch.setenv(name, name.lower())
    build_llm("qwen-plus", base_url=server.url).invoke("Hi")
    build_llm("qwen-plus", base_url=server.url, api_key=" given\n").invoke("Hi")
    monkeypatch.setenv("SNOWLAND_MODEL", "m")
    monkeypatch.setenv("SNOWLAND_BASE_URL", server.url + "/")
    build_llm().invoke("Hi")
    sent = [headers.get("authorization") for headers in server.headers]
    assert sent == [None, "Bearer given", "Bearer snowland_api_key"]


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
        ("http://dashscope.aliyuncs.com/v1", None),
        ("https://dashscope.aliyuncs.com.example.org/v1", None),
        ("https://bucket.oss-cn-beijing.aliyuncs.com/v1", None),
    ],
)
def test_which_hosts_are_a_providers_own(url, variable):
    assert choose_llm("m", base_url=url).key_variable == variable


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("qwen-plus", {}, "set DASHSCOPE_API_KEY"),
        ("openai:x", {}, "set OPENAI_API_KEY"),
        ("", {}, "must be a name"),
        ("ollama:", {}, "provider:model"),
        ("nobody:x", {}, "nobody"),
        ("q", {"region": "moon"}, "cn-beijing"),
        ("q", {"workspace": "a/b"}, "workspace id"),
        ("q", {"base_url": "localhost:8000"}, "http or https"),
        ("q", {"api_key": "sk-secret 密"}, "copy it again"),
        ("q", {"api_key": "sk-secret", "temperature": 2}, "below 2"),
        ("q", {"api_key": "sk-secret", "temprature": 1}, "temprature"),
        ("q", {"api_key": "k", "headers": {"X-Key": "sk-secret\r\nOther: 1"}}, "one line"),
        (None, {"base_url": "http://h/v1"}, "Name the model"),
    ],
)
def test_a_wrong_setting_gets_one_sentence(name, options, words):
    with pytest.raises(ConfigurationError, match=words) as caught:
        build_llm(name, **options)
    assert "\n" not in str(caught.value) and "sk-secret" not in str(caught.value)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    for build in (build_llm, build_embedding):
        with pytest.raises(MissingExtraError, match="'local' extra"):
            build()
    with pytest.raises(MissingExtraError, match="langchain-groq"):
        build_llm("groq:x")


def test_choosing_loads_nothing_heavy():
    code = (
        "import sys; from snowland_agent_base.llm import build_llm, choose_llm, names; choose_llm();"
        "print({'httpx', 'httpx2', 'langchain_core', 'dashscope', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
