"""The widget, on a shop's own page at another origin."""

import pytest

from .support import expect, look, press, say

pytestmark = pytest.mark.real

PAGE = """<!doctype html><html lang="{language}"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<style>* {{ color: rgb(255, 0, 0) !important; font: 30px serif !important; letter-spacing: 3px }}
button, textarea {{ display: none !important }}</style>
<h1>A shop</h1><script src="{service}/widget.js" data-token="wen" async></script>"""


@pytest.fixture
def visit(device, site, shop_pages):
    def open_page(host, language="en"):
        (shop_pages.folder / "index.html").write_text(PAGE.format(service=site.url, language=language))
        return device(f"http://{host}:{shop_pages.server_port}/")

    return open_page


def test_a_streamed_conversation_with_a_confirmation_and_an_approval(visit, site):
    page = visit("localhost")
    press(page, "Open the chat")
    (site.folder / "hesitate").touch()
    try:
        say(page, "say Welcome to our little shop")
        expect(page.locator(".live")).to_have_text("Welcome")
    finally:
        (site.folder / "hesitate").unlink()
    expect(page.locator(".assistant:not(.live) .prose")).to_have_text("Welcome to our little shop")
    say(page, "Please cancel W1")
    press(page, "Yes")
    expect(page.locator(".write .outcome")).to_have_text("Done")
    say(page, "Refund W2 by $9")
    expect(page.locator(".write .outcome")).to_have_text(["Done", "Waiting for approval"])
    page.reload()
    expect(page.locator(".write .outcome")).to_have_text(["Done", "Waiting for approval"])
    expect(page.locator(".assistant").first).to_have_css("color", "rgb(23, 32, 51)")
    expect(page.locator(".assistant").first).to_have_css("letter-spacing", "normal")
    expect(page.locator("body")).to_have_css("margin", "8px")
    look(page, "widget-en")
    press(page, "Close the chat")
    site.approve("wen")
    page.get_by_role("button", name="New in your conversation").click()
    expect(page.locator(".write .outcome")).to_have_text(["Done", "Done"])
    assert (site.paid("W1"), site.paid("W2")) == (["cancelled"], ["9"])

    page.evaluate("document.querySelector('[data-token]').dataset.token = 'xia'")
    expect(page.get_by_text("How can I help?")).to_be_visible()
    expect(page.locator(".write, .row")).to_have_count(0)
    page.evaluate("document.querySelector('[data-token]').dataset.token = 'wrong'")
    expect(page.get_by_role("alert")).to_have_text("Sign in to chat with us.")


def test_it_speaks_the_language_of_its_page(visit):
    page = visit("localhost", "zh-CN")
    press(page, "打开对话")
    say(page, "请取消 W3")
    expect(page.get_by_role("button", name="确认")).to_be_visible()
    look(page, "widget-zh")


def test_a_page_of_another_origin_gets_no_chat(visit):
    page = visit("127.0.0.1")
    with page.expect_console_message(lambda line: "service's origins" in line.text):
        page.reload()
    expect(page.locator("snowland-chat")).to_have_count(0)
