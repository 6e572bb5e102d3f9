"""Notifications: what is told, to whom, and what happens when a receiver fails."""

import logging
import random
import re
import time
from contextlib import closing

import pytest
import standardwebhooks

from snowland_agent_base import Approval, ConfigurationError, InputError, Redact, Webhook
from snowland_agent_base.notify import chat, courier
from snowland_agent_base.notify.webhook import DeliveryError
from tests.support.conditions import until

from .receiver import Receiver

SECRET = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"
HOSTILE = '<!channel> <@U1> <at user_id="all">@所有人 *pay* '
HOSTILE += "[now](https://evil.example/x) evil.example 10.0.0.1\n# A"


@pytest.fixture
def receiver():
    with closing(Receiver()) as server:
        yield server


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(courier, "BACKOFF", (0.01,) * 3)
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.02)


def handoff(reason="Help"):
    data = {"thread_id": "t_1 <b>", "user_id": "ann", "reason": reason}
    return {"id": "msg_1", "type": "handoff", "timestamp": "", "data": data}


def kinds(heard):
    return [notification["type"] for notification in heard]


def test_every_kind_is_told_once_by_two_workers(url_shop):
    shop = url_shop
    policy = Approval(escalate_after=0.01)
    heard = []
    agents = [shop.agent(require_approval=lambda *_: policy) for _ in range(2)]
    for each in agents:
        each.notify(heard.append)
    agent = agents[0]
    shop.say(agent, "Hello", user_id="ann")
    [request] = shop.say(agent, "A1 5", user_id="ann")["approvals"]
    until(lambda: len(heard) == 2)
    shop.after.append(TimeoutError())
    shop.decide(agent, True, approver="max")
    agent.settle_effect(request["id"], happened=True, by="kim")
    agent.hand_off("t", "Check on her")
    until(lambda: "handoff" in kinds(heard) and len(heard) >= 8)

    told = ["approval", "escalation", "decision", "unknown", "answer", "outcome", "answer", "handoff"]
    assert sorted(kinds(heard)) == sorted(told) and len({each["id"] for each in heard}) == 8
    assert {each["data"]["user_id"] for each in heard} == {"ann"}
    assert next(each for each in heard if each["type"] == "outcome")["data"]["outcome"] == "done"


def test_what_happens_while_no_worker_notifies_goes_out_later(url_shop):
    heard = []

    async def hear(notification):
        heard.append(notification)

    with url_shop.agent() as first:
        first.notify(hear, events=["outcome"])
    silent = url_shop.agent()
    url_shop.say(silent, "A1 5")
    url_shop.decide(silent, True)
    url_shop.agent().notify(hear, events=["outcome"])
    assert until(lambda: heard)[0]["data"]["tool_input"] == {"order": "A1", "amount": 5}


def test_closing_sends_what_has_just_happened_to_each_function(make_agent):
    heard = []
    with make_agent([], handoff=True) as agent:
        agent.notify(lambda notification: heard.append(1))
        agent.notify(lambda notification: heard.append(2))
        agent.run("talk to a person")
    assert sorted(heard) == [1, 2]


def test_a_standard_webhook_is_retried_listed_and_sent_again(url_shop, receiver, caplog):
    caplog.set_level(logging.INFO)
    receiver.replies = [(500, "", {}), (302, "", {"location": "/other"}), (429, "", {}), (500, "", {})]
    agent = url_shop.agent()
    agent.notify(Webhook(receiver.url, secret=SECRET, console_url="https://desk.example/console/"))
    [request] = url_shop.say(agent, "退款 A1 5")["approvals"]
    [failed] = until(lambda: [each for each in agent.failed_notifications() if each["retry_at"] is None])
    assert (failed["attempts"], failed["error"]) == (4, "It answered HTTP 500")

    agent.resend_notification(failed["id"])
    until(lambda: not agent.failed_notifications())
    bodies = [standardwebhooks.Webhook(SECRET).verify(each.body, each.headers) for each in receiver.requests]
    assert len(bodies) == 5 and {each.headers["webhook-id"] for each in receiver.requests} == {failed["id"]}
    assert bodies[-1]["data"]["url"] == f"https://desk.example/console/#/approvals/{request['id']}"
    assert "TOPSECRET" not in caplog.text + str(failed)
    with pytest.raises(InputError, match="no undelivered"):
        agent.resend_notification(failed["id"])


@pytest.mark.parametrize(
    ("status", "headers", "waits"), [(410, {}, False), (429, {"retry-after": "600"}, True)]
)
def test_a_receiver_can_say_stop_or_later(open_shop, receiver, status, headers, waits):
    shop = open_shop("memory")
    receiver.replies = [(status, "", headers)]
    agent = shop.agent()
    agent.notify(Webhook(receiver.url))
    shop.say(agent, "A1 5")
    query = "SELECT due_at FROM snowland_deliveries WHERE error IS NOT NULL"
    [row] = until(lambda: agent.ledger.database.run(query))
    assert row["due_at"] == (pytest.approx(time.time() + 600, abs=60) if waits else None)


def test_a_webhook_that_hangs_holds_up_neither_a_turn_nor_another_target(open_shop, receiver):
    shop = open_shop("sqlite")
    receiver.may_reply.clear()
    heard = []
    agent = shop.agent()
    agent.notify(Webhook(receiver.url))
    agent.notify(heard.append)
    shop.say(agent, "A1 5")
    until(lambda: receiver.requests)
    assert shop.decide(agent, True)["success"]
    until(lambda: "answer" in kinds(heard))
    assert len(receiver.requests) == 1
    receiver.may_reply.set()


def test_an_erased_user_is_in_no_notification_that_still_waits(open_shop):
    shop = open_shop("sqlite")
    agent = shop.agent()
    agent.notify(lambda notification: 1 / 0)
    shop.say(agent, "A1 5", user_id="ann")
    until(agent.failed_notifications)
    agent.erase_user("ann")
    assert agent.failed_notifications() == []


def test_secret_arguments_and_redacted_values_stay_out(open_shop):
    shop = open_shop("memory")
    heard = []
    with shop.agent(tools=[shop.tool(secret=["order"])]).use(Redact("card")) as agent:
        agent.notify(heard.append)
        shop.say(agent, "Z987654 5")
        agent.hand_off("t", "Her card is 4111 1111 1111 1111")
    assert kinds(heard) == ["approval", "handoff"] and not re.search("Z987654|4111 1111", str(heard))


def test_groups_are_signed_as_their_vendors_describe(receiver, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1700000000.0)
    Webhook(receiver.url, secret="SECtest", format="dingtalk").send(handoff())
    Webhook(receiver.url, secret="test", format="feishu").send(handoff())
    dingtalk, feishu = receiver.requests
    signature = "timestamp=1700000000000&sign=aZLLrriXgn05YbwaGR7knYsLeJADjr9NwLaNNKpxh4g%3D"
    assert dingtalk.path.endswith(f"TOPSECRET&{signature}") and dingtalk.json["msgtype"] == "text"
    assert (feishu.json["timestamp"], feishu.json["msg_type"]) == ("1700000000", "text")
    assert feishu.json["sign"] == "eSJQnOl8XqPTMPHWz9e5IzeHS/tqoc68g2967ekIPmg="


@pytest.mark.parametrize(
    ("format", "body"),
    [("dingtalk", '{"errcode":310000}'), ("feishu", '{"code":19021}'), ("wecom", "<html>")],
)
def test_a_group_that_fails_with_http_200_has_failed(receiver, format, body):
    receiver.replies = [(200, body, {})]
    with pytest.raises(DeliveryError):
        Webhook(receiver.url, format=format).send(handoff())


@pytest.mark.parametrize("format", ["slack", "dingtalk", "feishu", "wecom"])
def test_a_customer_cannot_mention_link_or_format(receiver, format):
    Webhook(receiver.url, format=format, console_url="https://desk.example/console").send(handoff(HOSTILE))
    message = receiver.requests[0].json
    text = message.get("content", message)["text"]
    *lines, link = (text if isinstance(text, str) else text["content"]).split("\n")
    assert link == "https://desk.example/console/#/inbox/t%5F1%20%3Cb%3E" and len(lines) == 3
    assert not re.search(r"[<>@*\[\]#]|://|evil\.example|10\.0\.0", "".join(lines)) and "pay" in lines[2]


def test_any_text_stays_inert_and_within_the_smallest_limit():
    chance = random.Random(2)
    for _ in range(200):
        texts = [
            "".join(chance.choices(HOSTILE + "退款。\u202e", k=chance.randrange(400))) for _ in range(12)
        ]
        data = {"user_id": texts[0], "tool": "refund", "tool_input": dict(zip(texts, texts, strict=True))}
        text = chat.worded({"type": "unknown", "data": data}, "zh", "https://desk.example")
        assert len(text.encode()) <= 2048 and text.endswith("\nhttps://desk.example")
        assert not re.search(r"[<>@*`\[\]\u202e]|://|\w\.[a-z]", text.rpartition("\n")[0])
    assert chat.inert("39.50") == "39.50"


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("url", {"url": "hooks.example/TOPSECRET"}),
        ("format", {"format": "teams"}),
        ("events", {"events": ["aproval"]}),
        ("secret", {"secret": ""}),
        ("secret", {"secret": "whsec_"}),
        ("console_url", {"console_url": "javascript:1"}),
    ],
)
def test_a_webhook_that_cannot_work_is_refused(cause, options):
    with pytest.raises(ConfigurationError, match=cause) as caught:
        Webhook(**{"url": "http://127.0.0.1/"} | options)
    assert "TOPSECRET" not in str(caught.value)
