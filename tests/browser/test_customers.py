"""A customer's work in the console."""

import pytest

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
