import os

import pytest

from snowland_agent_base.llm import build_llm
from tests.support.model_server import ModelServer

from .ways import WAYS


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("SNOWLAND_", "DASHSCOPE_", "OPENAI_", "DEEPSEEK_", "OLLAMA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DASHSCOPE_CONFIG", str(tmp_path / "none.toml"))
    monkeypatch.setenv("DASHSCOPE_API_KEY_FILE_PATH", str(tmp_path / "none"))


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def llm(server):
    model = build_llm("qwen-plus", base_url=server.url)
    yield model
    model.close()


@pytest.fixture(params=WAYS)
def ask(request):
    """Gets a whole reply in each of the four ways."""
    return WAYS[request.param]
