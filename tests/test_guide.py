"""The guide, followed as a reader would: each block goes into the file that the words before it name."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from snowland_agent_base.perception.ner import DEFAULT_MODELS
from tests.support.serving import served

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"`([\w/.]+)`[:：]\n\n```(?:python|markdown)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(params=["guide.md", "guide.zh-CN.md"])
def guide(request, tmp_path, monkeypatch):
    """The page's text. The working folder is the reader's, who has no model and none of spaCy's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for language in DEFAULT_MODELS:
        monkeypatch.setitem(DEFAULT_MODELS, language, f"absent_{language}")
    yield (ROOT / "docs" / request.param).read_text(encoding="utf-8")
    sys.modules.pop("shop", None)


def write_files(text):
    """Yields the name of each file as it grows."""
    blocks = BLOCK.findall(text)
    assert len(blocks) == len(re.findall("^```(?:python|markdown)", text, re.MULTILINE))
    for name, block in blocks:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with open(name, "a", encoding="utf-8") as file:
            file.write(f"{block}\n\n")
        yield name


def test_each_test_passes_at_its_own_step(guide, tmp_path_factory):
    passed = set()
    for name in write_files(guide):
        if name != "test_shop.py":
            continue
        sys.modules.pop("shop", None)
        for title, test in runpy.run_path(name).items():
            if title.startswith("test_") and title not in passed:
                test(*(tmp_path_factory.mktemp("step") for _ in signature(test).parameters))
                passed.add(title)
    assert len(passed) == 5


def test_the_service_knows_its_customer(guide, monkeypatch):
    list(write_files(guide))
    monkeypatch.setenv("ANN_TOKEN", "1f3a")
    with TestClient(runpy.run_path("service.py")["app"]) as client:
        assert client.get("/v1/me", headers={"Authorization": "Bearer 1f3a"}).json()["user_id"] == "ann"
        assert client.get("/v1/me").status_code == 401


@pytest.mark.real
def test_the_commands_work_and_the_requests_make_a_refund(guide):
    list(write_files(guide))
    options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}}
    snowland = [sys.executable, "-m", "snowland_agent_base"]
    for line in re.findall(r"^\$ snowland (skills .*)", guide, re.MULTILINE):
        assert subprocess.run([*snowland, *shlex.split(line)], capture_output=True, **options).returncode == 0

    requests = re.findall(
        r'^\$ curl localhost:8000(\S+) .*\$(\w+)"(?: --json \'(.*)\')?', guide, re.MULTILINE
    )
    reply = None
    with served(*snowland, "serve", "shop:build_agent", **options) as clients:
        for path, user, body in requests:
            url = path.replace("$ID", reply[0]["id"]) if "$ID" in path else path
            client = clients[user.lower()]
            response = client.post(url, json=json.loads(body)) if body else client.get(url)
            reply = response.raise_for_status().json()
    assert [write["status"] for write in reply["writes"]] == ["done"]
    assert "480" in reply["messages"][-1]["content"]
