"""Generated requests, valid and not, never get a 500 or an answer that the document does not describe."""

import json
import subprocess
import sys

import pytest

from snowland_agent_base import KnowledgeBase
from snowland_agent_base.server import create_app
from snowland_agent_base.testing import FakeChatModel

from .support import Client, authenticate, on_fastapi

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_the_document_needs_a_principal_and_describes_bodies(shop_agent):
    with on_fastapi(shop_agent(), authenticate) as url, Client(url) as client:
        assert [client.get(path, user=None).status_code for path in ("/openapi.json", "/docs")] == [401, 404]
        assert client.get("/v1/chat").json()["error"]["code"] == "wrong_method"
        document = client.get("/openapi.json").json()
    chat = document["paths"]["/v1/chat"]["post"]
    assert document["components"]["schemas"]["Chat"]["required"] == ["message"]
    assert "422" not in chat["responses"]  # FastAPI would describe errors of its own shape.
    assert chat["security"] and "text/event-stream" in chat["responses"]["200"]["content"]


@pytest.mark.real  # For its cost alone.
@pytest.mark.timeout(900)
def test_schemathesis_finds_no_fault(serve, shop_agent, tmp_path):
    agent = shop_agent()
    client = serve(agent)
    agent.set_knowledge_base(KnowledgeBase())
    client.chat("refund")
    agent.llm = FakeChatModel(lambda messages: "OK.")
    (tmp_path / "openapi.json").write_text(json.dumps(create_app(agent, authenticate).openapi()))
    command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", str(client.base_url)]
    command += ["-H", "Authorization: Bearer boss", "--checks", CHECKS, "--phases", "coverage,fuzzing"]
    command += ["--exclude-path-regex", "^/v1/(events|(threads|inbox)/.*/events)$"]  # These never end.
    command += ["--max-examples", "10", "--seed", "7", "--suppress-health-check", "all", "--no-color"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
