"""The files of the console and the widget, and what the routes add for them. See also tests/browser."""

import re
from importlib.resources import files

from tests.support.conditions import until

STATIC = files("snowland_agent_base.server") / "static"


def test_the_files_are_open_and_carry_a_strict_policy(serve):
    client = serve()
    for file in ["", *(each.name for each in STATIC.iterdir())]:
        answer = client.get(f"/console/{file}", user=None)
        policy = answer.headers["content-security-policy"]
        assert answer.status_code == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert client.get("/console/..%2Fservice.py").status_code == 404
    closed = serve(console=False)
    assert [closed.get(path).status_code for path in ("/console/", "/widget.js")] == [404, 404]


def test_the_widget_needs_no_console_and_its_modules_go_only_to_the_origins(serve):
    client = serve(console=False, origins=["https://shop.example"])

    def allowed(origin):
        answer = client.get("/widget/launcher.js", user=None, headers={"Origin": origin})
        return answer.headers.get("access-control-allow-origin")

    assert client.get("/widget.js", user=None).headers["content-type"].startswith("text/javascript")
    assert allowed("https://shop.example") == "https://shop.example"
    assert allowed("https://other.example") is None
    assert client.get("/widget/index.html").status_code == 404


def test_every_word_that_is_asked_for_is_there():
    scripts = "".join(file.read_text("utf-8") for file in STATIC.iterdir() if file.name.endswith(".js"))
    known = set(re.findall(r'^  "?([\w.]+)"?: \[', scripts, re.M))
    asked = set(re.findall(r'\bt\("([\w.]+)"', scripts))
    assert len(asked) > 50 and asked <= known


def test_a_thread_says_where_each_run_ended_among_the_messages_shown(serve):
    client = serve()
    results = [client.chat(message, "t") for message in ("look", "refund", "hello")]
    client.decide(results[1]["approvals"][0])
    thread = until(lambda: (shown := client.get("/v1/threads/t").json())["endings"][3:] and shown)
    before = [thread["messages"][ending["position"] - 1]["content"] for ending in thread["endings"]]
    assert before == ["Finished look_up.", "refund", "You said: hello", "Finished refund."]
    assert [ending["run_id"] for ending in thread["endings"]] == [
        results[at]["run_id"] for at in (0, 1, 2, 1)
    ]
