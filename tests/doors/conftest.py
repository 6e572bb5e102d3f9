from contextlib import ExitStack

import httpx2
import pytest

from snowland_agent_base import GraphAgent, ToolContext, tool
from snowland_agent_base.server import Principal
from snowland_agent_base.testing import tool_call
from tests.server.support import on_fastapi

from .support import images_in

ROLES = {"ann": [], "bob": [], "mia": ["approver"], "sam": ["staff"], "wechat": ["bridge"]}


def authenticate(headers):
    user = headers.get("Authorization", "").removeprefix("Bearer ")
    return Principal(user, ROLES[user]) if user in ROLES else None


def clerk(messages):
    """A model that acts on a keyword, and otherwise echoes. Whatever holds SECRET is not for customers."""
    last = messages[-1]
    if last.type == "tool":
        return "Sorry, no." if "rejected" in last.content else f"The {last.name} step is behind us."
    text = last.text
    if "break" in text:
        return ValueError("SECRET failure")
    for name in ("refund", "cancel", "tip", "look_up"):
        if name in text.lower():
            return {**tool_call(name, order="A1"), "thought": "SECRET thought"}
    if images := images_in([last]):
        return f"I see {len(images)} image."
    return f"You said: {text}"


class Shop:
    """A served agent. A cancellation needs the customer's yes, a refund an approver, and a tip neither."""

    def __init__(self, build, stack, tmp_path):
        self.made = []
        self._build = build
        self._stack = stack
        self._tmp_path = tmp_path

    def _write(self, name, **options):
        def write(order: str, context: ToolContext):
            self.made.append((name, context.user_id))
            return "SECRET receipt"

        return tool(write, name=name, effect="write", **options)

    def serve(self, framework=on_fastapi, database=None, **options):
        """Start one more worker, and make it the current one."""
        tools = [
            self._write("cancel", confirm="Cancel {order}?"),
            self._write("refund"),
            self._write("tip", repeat="run"),
            tool(lambda order: "SECRET address", name="look_up", effect="read"),
        ]
        database = database or f"sqlite:///{self._tmp_path}/shop.db"
        self.agent = self._build(
            GraphAgent, clerk, tools=tools, approval_tools=["refund"], checkpointer=database
        )
        self.url = self._stack.enter_context(framework(self.agent, authenticate, **options))
        self._http = self._stack.enter_context(
            httpx2.Client(base_url=self.url, trust_env=False, verify=False, timeout=30)
        )
        return self

    def request(self, method, path, body=None, user="ann", **options):
        return self._http.request(
            method, path, json=body, headers={"Authorization": f"Bearer {user}"}, **options
        )

    def decide(self, approved=True):
        [approval] = self.agent.pending_approvals()
        decided = self.request("POST", f"/v1/approvals/{approval['id']}", {"approved": approved}, "mia")
        assert decided.status_code == 200, decided.text


@pytest.fixture
def closed_shop(build, tmp_path):
    with ExitStack() as stack:
        yield Shop(build, stack, tmp_path)


@pytest.fixture
def shop(closed_shop):
    return closed_shop.serve()
