"""The console, in real Chromium, against the demo shop with a scripted model."""

import re
import shutil
from contextlib import ExitStack
from importlib.resources import files

import pytest

from snowland_agent_base import GraphAgent, OutcomeUnknownError, tool
from snowland_agent_base.demo import ShopAgent
from snowland_agent_base.testing import FakeChatModel, tool_call

from .support import Client, authenticate, on_fastapi

STATIC = files("snowland_agent_base.server") / "static"
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def test_the_files_are_open_and_carry_a_strict_policy(serve):
    client = serve()
    for file in ["", *(each.name for each in STATIC.iterdir())]:
        answer = client.get(f"/console/{file}", user=None)
        policy = answer.headers["content-security-policy"]
        assert answer.status_code == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert client.get("/console/..%2Fservice.py").status_code == 404
    assert serve(console=False).get("/console/").status_code == 404


def test_every_word_that_is_asked_for_is_there():
    known = set(re.findall(r'^  "?([\w.]+)"?: \[', (STATIC / "words.js").read_text("utf-8"), re.M))
    scripts = "".join(file.read_text("utf-8") for file in STATIC.iterdir() if file.name.endswith(".js"))
    asked = set(re.findall(r'\bt\("([\w.]+)"', scripts))
    assert len(asked) > 50 and asked <= known


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def console(browser):
    """console(agent) -> (a client, tab(user, **options)). Any script error fails the test."""
    faults = []
    with ExitStack() as stack:

        def start(agent):
            url = stack.enter_context(on_fastapi(agent, authenticate))

            def tab(user, **options):
                page = stack.enter_context(browser.new_context(**options)).new_page()
                page.set_default_timeout(60_000)
                page.on("pageerror", lambda error: faults.append(error))
                page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
                page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
                page.goto(f"{url}/console/" + (f"#token={user}" if user else ""))
                return page

            return stack.enter_context(Client(url)), tab

        yield start
    assert not faults


def say(page, text):
    page.locator(".composer textarea").fill(text)
    page.keyboard.press("Enter")


def refunding(messages):
    if messages[-1].type == "tool":
        return re.search(r"Refunded .*?A1001\.", messages[-1].content)[0]
    return tool_call("refund_order", order_id="A1001", amount=39)


@pytest.mark.real
def test_a_refund_is_asked_for_edited_approved_and_answered(console, expect):
    with ShopAgent(FakeChatModel(refunding)) as agent:
        agent.run("Hello")  # Loads spaCy, which on a busy machine takes longer than a page waits.
        _, tab = console(agent)
        customer, approver = tab("ann"), tab("mia")
        say(customer, "Please refund order A1001.")
        expect(customer.locator(".pause")).to_contain_text("Waiting for approval")
        assert "token" not in customer.url and "amount" not in customer.content()
        expect(customer.get_by_role("link")).to_have_text(["Chat", "Panels"])
        customer.reload()  # The wait outlasts the page.
        expect(customer.locator(".pause")).to_contain_text("Waiting for approval")

        expect(approver.locator(".transcript")).to_contain_text("Please refund order A1001.")
        approver.get_by_role("button", name="Edit").click()
        approver.get_by_label("amount").fill('"much"')
        approver.get_by_role("button", name="Approve as edited").click()
        expect(approver.get_by_role("alert")).to_contain_text("amount")
        approver.get_by_label("amount").fill("20")
        approver.get_by_role("button", name="Approve as edited").click()

        expect(customer.locator(".bubble.assistant:visible")).to_have_text("Refunded $20.00 for order A1001.")
        customer.locator(".trace summary").last.click()
        expect(customer.locator(".layer.execution").last).to_contain_text("Succeeded")
        expect(customer.locator(".layer.perception").last).to_contain_text("A1001")
        approver.get_by_role("button", name="Past decisions").click()
        expect(approver.locator(".case .pause")).to_contain_text("Edited and approved by mia")
        assert [refund["cents"] for refund in agent.shop.refunds()] == [2000]
        customer.get_by_role("link", name="Panels").click()
        expect(customer.get_by_role("table")).to_contain_text("refunded")


@pytest.mark.real
def test_in_chinese_on_a_phone_by_keyboard_and_text_stays_text(console, expect, build):
    call = tool_call("pay", note=f"{MARKUP}\u202e")
    agent = build(GraphAgent, [call, MARKUP], tools={"pay": lambda note: 1}, approval_tools=["pay"])
    _, tab = console(agent)
    page = tab(None, locale="zh-CN", **PHONE)
    for token in ("wrong", "boss"):
        page.get_by_label("访问令牌").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("令牌无效" if token == "wrong" else "有什么可以帮您")).to_be_visible()
    say(page, MARKUP)
    page.get_by_role("link", name="审批").press("Enter")
    page.locator(".row").press("Enter")
    expect(page.locator(".arguments dd")).to_have_text(MARKUP + "\\u{202e}")
    expect(page.locator(".case h2")).to_be_focused()
    page.get_by_role("button", name="拒绝").press("Enter")
    expect(page.get_by_label("理由")).to_be_focused()  # No rejection without a reason.
    page.keyboard.type("<b>不符合政策</b>")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".case .pause")).to_contain_text("<b>不符合政策</b>")
    for view, landmark in [("概览", ".chart"), ("对话", ".bubble.assistant")]:
        page.get_by_role("link", name=view).click()
        expect(page.locator(landmark)).to_be_visible()
        assert page.locator("main").evaluate("main => main.scrollWidth") <= 360
    expect(page.locator(".bubble")).to_have_text([MARKUP, MARKUP])
    page.get_by_role("button", name="English").click()
    expect(page).to_have_title("Chat · Snowland")


@pytest.mark.real
def test_a_long_number_survives_an_edit_and_an_outcome_is_settled(console, expect, build):
    paid = []

    @tool(effect="write")
    def pay(order: int, amount: int):
        paid.append((order, amount))
        raise OutcomeUnknownError("The bank hung up.")

    call = tool_call("pay", order=9007199254740993123, amount=5)
    agent = build(GraphAgent, [call], tools=[pay], approval_tools=["pay"])
    client, tab = console(agent)
    client.chat("pay")
    page = tab("boss")
    page.get_by_role("link", name="Approvals").click()
    expect(page.locator(".arguments")).to_contain_text("9007199254740993123")
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("amount").fill("4")
    page.get_by_role("button", name="Approve as edited").click()
    expect(page.locator(".case .pause")).to_be_visible()
    assert paid == [(9007199254740993123, 4)]
    page.get_by_role("link", name="Outcomes").click()
    page.get_by_label("Yes, it happened").check()
    page.get_by_role("button", name="Settle").click()
    expect(page.get_by_text("Every outcome is known")).to_be_visible()
    assert agent.unknown_effects() == []
