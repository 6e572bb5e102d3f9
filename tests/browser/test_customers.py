"""A customer's work in the console."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.conditions import until

from .support import MARKUP, PHONE, PNG, expect, go, look, press, say

pytestmark = pytest.mark.real


def test_a_refund_is_followed_through_a_reload_another_device_and_a_notice(tab, site):
    page = tab("ann")
    say(page, "Refund A1 by $39")
    expect(page.locator(".write")).to_have_text("RefundOrder: A1 · Amount: 39Waiting for approvalWithdraw")
    say(page, "Refund A2 by $5")
    expect(page.locator(".write")).to_have_count(2)
    page.locator(".composer textarea").fill("A draft")
    page.reload()
    expect(page.locator(".composer textarea")).to_have_value("A draft")
    page.locator(".write", has_text="A2").get_by_role("button", name="Withdraw").click()
    expect(page.locator(".write .outcome")).to_have_text(["Waiting for approval", "Withdrawn"])
    assert "token" not in page.url

    phone = tab("ann", **PHONE)  # It opens where something waits.
    expect(phone.locator(".write .outcome")).to_have_text(["Waiting for approval", "Withdrawn"])
    phone.close()
    press(page, "New chat")
    say(page, "Where is A3?")
    expect(page.locator(".threads .row")).to_have_count(2)
    go(page, "panels")
    site.approve("ann")
    page.get_by_role("button", name="New in your conversation").last.click()
    expect(page.locator(".write .outcome")).to_have_text(["Done", "Withdrawn"])
    page.reload()
    order = page.locator(".turns > :is(.user, .write, .assistant)")
    expect(order).to_contain_text(["A1 by $39", "Done", "A2 by $5", "Withdrawn", "withdrawn", "outcome"])
    page.locator(".trace summary").last.click()
    expect(page.locator(".layer.execution")).to_contain_text("RefundSucceeded")
    look(page, "chat-en")
    assert (site.paid("A1"), site.paid("A2")) == (["39"], [])

    page.locator(".composer textarea").fill("A secret draft")
    press(page, "Sign out")
    page.get_by_label("Access token").fill("bob")
    page.keyboard.press("Enter")
    expect(page.get_by_text("How can I help?")).to_be_visible()
    assert "outcome" not in page.content()
    assert "secret" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_in_chinese_on_a_phone_with_buttons_files_and_inert_markdown(device, site):
    page = device(f"{site.url}/console/", locale="zh-CN", **PHONE)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.get_by_label("访问令牌").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("令牌无效")).to_be_visible()
    look(page, "signin-zh")
    page.get_by_label("访问令牌").fill("chen")
    page.keyboard.press("Enter")
    links = f"![x]({site.url}/leak.png) [y](javascript:document.title=1)"
    say(page, f"say **好的**{MARKUP}\n\n1. one\n   - `two`\n\n|a|b|\n|-|-|\n|1|2|\n\n{links}")
    answer = page.locator(".assistant:not(.live) .prose")
    expect(answer.locator("strong, ol ul code, td")).to_have_text(["好的", "two", "1", "2"])
    expect(answer).to_contain_text(MARKUP)
    expect(answer.locator("a")).to_have_text([f"{site.url}/leak.png"])
    assert not [url for url in requested if url.endswith(("leak.png", "/x"))]

    page.locator("[type=file]").set_input_files({"name": "照片.png", "mimeType": "image/png", "buffer": PNG})
    expect(page.get_by_label("移除 照片.png")).to_be_visible()
    say(page, "请取消 B1")
    expect(page.locator(".attachment img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".write")).to_have_text("取消订单订单号: B1等待您确认")
    page.reload()
    expect(page.get_by_role("button", name="确认")).to_be_visible()
    look(page, "chat-zh")
    assert site.paid("B1") == []
    page.get_by_role("button", name="确认").dblclick()
    expect(page.locator(".write .outcome")).to_have_text("已办理")
    say(page, "请取消 B2")
    press(page, "不用了")
    expect(page.locator(".write .outcome")).to_have_text(["已办理", "未经确认，没有办理"])
    assert (site.paid("B1"), site.paid("B2")) == (["cancelled"], [])
    press(page, "全部对话")
    expect(page.locator(".threads .row")).to_be_visible()


def test_seven_waiting_requests_share_one_stream_that_may_fall_silent(tab, site):
    for number in range(7):
        site.ask(f"Refund C{number} by $5", "cy", "cy's")
    page = tab("cy")
    expect(page.locator(".write")).to_have_count(7)
    with page.expect_response("**/v1/events"):
        page.reload()
    say(page, "say Still here")
    expect(page.locator(".assistant")).to_contain_text("Still here")
    site.balancer.silence_streams()
    site.approve("cy")
    expect(page.locator(".write .outcome").first).to_have_text("Done")
    expect(page.locator(".offline:visible")).to_have_count(0)


def test_messages_outlast_a_cut_a_reload_and_a_restart_and_can_be_stopped(tab, site):
    page = tab("dee")
    say(page, "Refund D1 by $7")
    expect(page.locator(".write")).to_be_visible()
    (site.folder / "D2").touch()
    say(page, "Where is D2?")
    expect(page.locator(".turns > .user")).to_have_count(2)
    page.reload()
    expect(page.locator(".turns > .user")).to_have_count(2)
    press(page, "Stop")
    expect(page.locator(".typing")).to_have_count(0)
    (site.folder / "D2").unlink()

    site.balancer.cut()
    expect(page.locator(".offline:visible")).to_have_text("Reconnecting…")
    say(page, "say Never")
    press(page, "Stop")
    press(page, "Edit")
    expect(page.locator(".composer textarea")).to_have_value("say Never")
    say(page, "say Once")
    expect(page.locator(".unsent")).to_contain_text("Waiting to get through")
    look(page, "offline-en")
    page.route("**/v1/{chat,threads/*}", lambda route: route.abort())
    site.balancer.is_down = False
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("The service cannot be reached.")
    expect(page.locator(".unsent .bubble")).to_have_text("say Once")
    expect(page.get_by_text("How can I help?")).to_have_count(0)

    site.restart()
    page.unroute("**/v1/{chat,threads/*}")
    expect(page.locator(".assistant").last).to_contain_text("Once")
    site.approve("dee")
    expect(page.locator(".write .outcome")).to_have_text("Done")
    expect(page.locator(".user .said")).to_have_text(["Refund D1 by $7", "Where is D2?", "say Once"])
    expect(page.locator(".offline:visible, .problem, .typing")).to_have_count(0)


def test_an_outcome_reaches_a_closed_tab_and_a_hidden_one(tab, site):
    page = tab("flo")
    say(page, "Refund L1 by $7")
    expect(page.locator(".row .badge")).to_have_text("Waiting")
    browser = page.context
    page.close()
    site.approve("flo")
    page = browser.new_page()
    page.clock.install()
    page.goto(f"{site.url}/console/#token=flo")
    expect(page.locator(".write .outcome")).to_have_text("Done")

    say(page, "Refund L2 by $7")
    expect(page.locator(".row .badge")).to_have_text("Waiting")
    hide = """() => {
        Object.defineProperty(document, "hidden", {value: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/v1/events")):
        page.evaluate(hide)  # It gives its connection up, since all tabs share six.
    site.approve("flo")

    def has_looked_in():
        page.clock.fast_forward(1000)
        page.wait_for_timeout(100)
        return page.title() == "(1) Chat · Snowland"

    until(has_looked_in)


def test_stop_reaches_a_run_whose_answer_never_came_back(tab, site):
    page = tab("gus")
    (site.folder / "M1").touch()
    held = []
    page.route("**/v1/chat", lambda route: held.append(route.request))
    say(page, "Where is M1?")
    until(lambda: page.wait_for_timeout(20) or held)
    press(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("Stopped before")
    late = site.client.chat("Where is M1?", held[0].post_data_json["thread_id"], user="gus")
    (site.folder / "M1").unlink()
    assert late["answer"] == "Stopped."
    expect(page.locator(".bubble .said, .prose")).to_have_text(["Where is M1?", "Stopped."])


def test_stop_after_an_approval_still_shows_that_the_refund_was_paid(tab, site):
    page = tab("pam")
    say(page, "Refund Q1 by $7, then find Q2")
    expect(page.locator(".write .outcome")).to_have_text("Waiting for approval")
    (site.folder / "Q2").touch()
    with ThreadPoolExecutor(1) as approver:
        approved = approver.submit(site.approve, "pam")
        try:
            expect(page.locator(".write .outcome")).to_have_text("Done")
            press(page, "Stop")
            expect(page.locator(".assistant .prose")).to_have_text("Stopped. Refund: done.")
        finally:
            (site.folder / "Q2").unlink()
        approved.result()
    expect(page.locator(".typing")).to_have_count(0)
    look(page, "stopped-en")
    assert site.paid("Q1") == ["7"]


def test_any_text_as_markdown_keeps_its_words_and_stays_inert(tab):
    chance = random.Random(0)
    marks = ["*", "**", "_", "`", "```", "~~", "[", "](", ")", "!", "|", "|-|", "- ", "1. ", "> ", "# ", "\\"]
    pieces = [
        *marks,
        "\n",
        "\n",
        "\r\n",
        " ",
        "  ",
        "词",
        "词",
        MARKUP,
        "javascript:x",
        "https://a.example/b ",
    ]
    texts = ["".join(chance.choices(pieces, k=chance.randint(1, 40))) for _ in range(2000)]
    texts += [mark * 20_000 + "词" for mark in [*marks, "- a\n", "**a ", "[a]("]]
    render = """async texts => {
        const {markdown} = await import("./markdown.js");
        return texts.map(markdown).map(shown => [
            shown.textContent,
            [...new Set([...shown.querySelectorAll("*")].map(each => each.protocol ?? each.localName))],
        ]);
    }"""
    inert = {"p", "strong", "em", "s", "code", "pre", "hr", "blockquote", "ol", "ul", "li", "div", "https:"}
    inert |= {"table", "thead", "tbody", "tr", "th", "td"}
    for text, (shown, kinds) in zip(texts, tab("hugh").evaluate(render, texts), strict=True):
        assert set(kinds) <= inert, text[:200]
        # A fence's own line names a language, and an address is shown encoded.
        if "```" not in text and "~~~" not in text and "https" not in text:
            assert shown.count("词") == text.count("词"), text[:200]
