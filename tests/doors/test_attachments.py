"""`attachments=`: images reach the model, files reach tools, and both stay their owner's."""

import base64
import io
import json
import random

import openpyxl
import pytest
from langchain_core.messages import HumanMessage

from snowland_agent_base import (
    AnswerCache,
    AttachmentLimits,
    BaseAgent,
    GraphAgent,
    InputError,
    Middleware,
    ThreadAccessError,
    ToolContext,
    build_llm,
    tool,
)
from snowland_agent_base.testing import FakeChatModel, tool_call

from .support import PDF, data_url, image, images_in, recording_server

PHOTO = image()


@tool(effect="read", cache_ttl=60)
def read_file(name: str, ctx: ToolContext) -> str:
    return ctx.attachment(name).read().decode()


def always_ok(messages):
    return "OK."


def test_images_reach_the_model_and_other_files_reach_tools(make_agent, ask, tmp_path):
    (tmp_path / "发票.pdf").write_bytes(PDF)
    agent = make_agent([tool_call("read_file", name="发票.pdf"), "Seen.", "Still."], tools=[read_file])
    result = ask(agent, "Look", attachments=[PHOTO, tmp_path / "发票.pdf"], thread_id="t", user_id="ann")
    assert result["steps"][0]["observation"]["result"] == PDF.decode()
    photo, invoice = result["messages"][0]["attachments"]
    assert (photo["media_type"], invoice["name"], invoice["size"]) == ("image/png", "发票.pdf", len(PDF))
    assert base64.b64encode(PHOTO).decode() not in json.dumps(result)
    assert agent.read_attachment(photo["id"], "t").data == PHOTO
    ask(agent, "And now?", thread_id="t", user_id="ann")
    assert [images_in(request) for request in agent.llm.requests] == [[PHOTO]] * 3


def test_on_the_wire_and_a_model_that_refuses_images_does_not_break_the_thread(build):
    def reply(request):
        if b"image_url" in request.body:
            return 400, b'{"error": {"message": "unknown variant, expected text"}}'
        choice = {"index": 0, "message": {"role": "assistant", "content": "Hm."}, "finish_reason": "stop"}
        return 200, json.dumps({"choices": [choice]}).encode()

    with recording_server(reply) as (url, requests):
        agent = build(BaseAgent, build_llm("some-model", base_url=url, api_key="key"))
        first = agent.run("", attachments=[PHOTO], thread_id="t")
        second = agent.run("Well?", thread_id="t")
    assert (first["success"], first["degraded"][0]["layer"], second["degraded"]) == (True, "attachments", [])
    assert [data_url(PHOTO).encode() in request.body for request in requests] == [True, False, False]
    assert b"you cannot see" in requests[1].body


def test_only_the_latest_images_are_shown(build):
    agent = build(BaseAgent, always_ok)
    photos = [image((shade, 0, 0)) for shade in range(12)]
    large = [photo + bytes(11_000_000) for photo in photos[:2]]
    for attachments in (photos[:6], photos[6:], large):
        agent.run("Look", attachments=attachments, thread_id="t")
    assert images_in(agent.llm.requests[1]) == photos[2:]
    assert images_in(agent.llm.requests[2]) == large[1:]


def test_a_model_that_cannot_see_is_only_told(make_agent):
    agent = make_agent(FakeChatModel(["OK."], profile={"image_inputs": False}))
    agent.run("Look", attachments=[("box.png", PHOTO)])
    assert '"box.png", image/png' in agent.llm.requests[0][-1].content


def test_a_file_is_stored_once_and_goes_with_its_last_thread(build, database_url):
    agent = build(GraphAgent, always_ok, checkpointer=database_url)
    results = [agent.run("Look", attachments=[PHOTO], thread_id=t, user_id="ann") for t in ("a", "a", "b")]
    photo = results[0]["messages"][0]["attachments"][0]["id"]

    def stored():
        return len(agent.ledger.database.run("SELECT id FROM snowland_files"))

    assert stored() == 1
    agent.delete_thread("a")
    restarted = build(GraphAgent, always_ok, checkpointer=database_url)
    restarted.run("Again", thread_id="b", user_id="ann")
    assert images_in(restarted.llm.requests[0]) == [PHOTO]
    assert agent.read_attachment(photo, "a") is None
    agent.delete_thread("b")
    assert stored() == 0


def test_pruning_takes_the_files_of_a_run_that_failed_before_it_was_stored(build):
    class Broken(Middleware):
        async def input(self, run, text, proceed):
            if text == "Break":
                raise RuntimeError(text)
            return await proceed(text)

    agent = build(GraphAgent, always_ok).use(Broken())
    agent.run("Look", attachments=[PDF], thread_id="kept")
    with pytest.raises(RuntimeError):
        agent.run("Break", attachments=[PHOTO], thread_id="lost")
    agent.prune(3600)
    assert agent.ledger.database.run("SELECT size FROM snowland_files") == [{"size": len(PDF)}]


def test_a_users_files_are_exported_and_erased(make_agent):
    agent = make_agent(always_ok)
    [photo] = agent.run("Look", attachments=[PHOTO], thread_id="t", user_id="ann")["messages"][0][
        "attachments"
    ]
    assert base64.b64encode(PHOTO).decode() in json.dumps(agent.export_user("ann"))
    agent.erase_user("ann")
    assert agent.read_attachment(photo["id"], "t") is None
    assert agent.export_user("ann")["attachments"] == []


def test_a_history_carries_files_for_their_owner_only(make_agent):
    agent = make_agent(always_ok)
    anns = agent.run("Look", attachments=[PHOTO], thread_id="t", user_id="ann")["messages"]
    guests = agent.run("Look", attachments=[PHOTO], thread_id="guest")["messages"]
    scripts = agent.run("Look", attachments=[PHOTO])["messages"]
    for history, who, seen in [
        (anns, {"user_id": "ann"}, [PHOTO]),
        (anns, {"user_id": "bob"}, []),
        (anns, {}, []),
        (guests, {"thread_id": "another guest"}, []),
        (scripts, {}, [PHOTO]),
    ]:
        agent.run("Again", history=history, **who)
        assert images_in(agent.llm.requests[-1]) == seen
    with pytest.raises(ThreadAccessError):
        agent.run("Look", attachments=[image("blue")], thread_id="t", user_id="bob")


def test_no_cache_mistakes_one_file_for_another(make_agent):
    def model(messages):
        return messages[-1].content if messages[-1].type == "tool" else tool_call("read_file", name="a.txt")

    agent = make_agent(model, tools=[read_file])
    agent.add_rule(AnswerCache())
    for text in (b"one", b"two"):
        result = agent.run("What does the file say?", attachments=[("a.txt", text)], user_id="ann")
        assert text.decode() in result["answer"]


def test_a_sub_agent_sees_the_messages_images(make_agent, build):
    inner = build(BaseAgent, ["A red box."])
    agent = make_agent([tool_call("inspector"), "It is red."])
    agent.add_subgraph("inspector", inner)
    agent.run("Look", attachments=[PHOTO])
    assert images_in(inner.llm.requests[0]) == [PHOTO]


def test_the_applications_url_is_fetched_and_a_blocks_never(make_agent):
    agent = make_agent(always_ok)
    with recording_server(lambda request: (404, b"") if "gone" in request.target else (200, PHOTO)) as server:
        url, requests = server
        result = agent.run("Look", attachments=[f"{url}/my%20box.png?sig=SECRET"])
        agent.run("Look", attachments=[{"type": "image_url", "image_url": {"url": f"{url}/block.png"}}])
        with pytest.raises(InputError, match=r"'gone\.png': HTTP 404\.$"):
            agent.run("Look", attachments=[f"{url}/gone.png?sig=SECRET"])
    assert result["messages"][0]["attachments"][0]["name"] == "my box.png"
    assert [images_in(request) for request in agent.llm.requests] == [[PHOTO], [f"{url}/block.png"]]
    assert len(requests) == 2


def test_langchains_blocks_are_kept_in_a_history_and_in_a_step(make_agent):
    agent = make_agent(always_ok)
    block = {"type": "image", "base64": base64.b64encode(PHOTO).decode(), "mime_type": "image/png"}
    message = HumanMessage([{"type": "text", "text": "Look"}, block])
    for result in (agent.run("Well?", history=[message]), agent.step([message])):
        assert result["messages"][0].keys() - {"id"} == {"role", "content", "attachments"}
    assert [images_in(request) for request in agent.llm.requests] == [[PHOTO], [PHOTO]]


def workbook():
    buffer = io.BytesIO()
    openpyxl.Workbook().save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "stored_name", "media_type"),
    [
        ("photo.png", image(kind="JPEG"), "photo.png", "image/jpeg"),
        ("", image(kind="GIF"), "attachment.gif", "image/gif"),
        ("..\\..\\cars\n.csv", "BMW,价格\n1,三十九元整".encode("gbk"), "cars.csv", "text/csv"),
        ("../notes", "你好, world".encode("utf-16"), "notes", "text/plain"),
        ("a.xlsx", workbook(), "a.xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ],
    ids=["misnamed", "unnamed", "gbk", "utf-16", "workbook"],
)
def test_the_type_is_read_from_the_content(build, name, data, stored_name, media_type):
    result = build(BaseAgent, always_ok).run("Look", attachments=[(name, data)])
    [stored] = result["messages"][0]["attachments"]
    assert (stored["name"], stored["media_type"]) == (stored_name, media_type)


@pytest.mark.parametrize(
    ("attachments", "cause"),
    [
        ([b""], "is empty"),
        ([b"x" * 1001], "too large"),
        ([PHOTO] * 11, "may have 10"),
        ([("a.png", b"MZ\x90\x00\x03" + bytes(100))], "not accepted"),
        ([("a.svg", b"<svg onload='x()'/>")], "not accepted"),
        ([("a.png", b"<html>Not found</html>")], "holds text"),
        (["no/such/file.png"], "no file"),
        (["data:image/png;base64,@@@"], "base64"),
        ([{"type": "file", "url": "http://127.0.0.1/a.pdf"}], "not fetched"),
        ([7], "not int"),
        (PHOTO, "must be a list"),
        ([b"a" * 900, b"b" * 900], "no room"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_attachments_are_refused_with_the_cause(build, attachments, cause):
    agent = build(BaseAgent)
    agent.attachment_limits = AttachmentLimits(max_bytes=1000, max_stored_bytes=1500)
    with pytest.raises(InputError, match=cause):
        agent.run("Look", attachments=attachments)


def test_any_bytes_are_stored_whole_or_refused(build):
    agent = build(BaseAgent, always_ok)
    chance = random.Random(1)
    for _ in range(100):
        data = chance.choice([PHOTO, PDF, b"hello", b""])[: chance.randrange(40)]
        data += chance.randbytes(chance.randrange(20))
        try:
            result = agent.run("Look", attachments=[data_url(data)])
        except InputError:
            continue
        [stored] = result["messages"][0]["attachments"]
        assert agent.read_attachment(stored["id"], result["thread_id"]).data == data
