"""The work of staff and admins in the console."""

import re
from urllib.parse import quote

import pytest

from snowland_agent_base import Apprentice, BaseAgent, tool
from snowland_agent_base.panels.fixed import FixedPanels
from tests.learning import shop as taught
from tests.server.support import authenticate, on_fastapi
from tests.support.conditions import until

from .support import expect, go, look, press, say
from .worker import UNKNOWN

pytestmark = pytest.mark.real


def test_staff_take_a_conversation_write_in_it_and_hand_it_back(tab, site):
    thread_id = "wechat/ivy #1?"
    site.ask("Refund J1 by $8", "ivy", thread_id)
    customer = tab("ivy")
    staff = tab("sam")
    press(customer, "Talk to a person")
    expect(customer.locator(".callout")).to_have_text("A person will answer you here.")
    press(staff, "Take it")
    expect(staff.get_by_role("button", name="Hand back")).to_be_visible()
    say(staff, "Hello, *I* am Sam.")
    expect(customer.locator(".assistant").last).to_have_text("sam · SupportHello, *I* am Sam.")
    say(customer, "It came broken.")
    expect(staff.locator(".transcript .user").last).to_contain_text("It came broken.")
    expect(customer.locator(".unsent, .typing")).to_have_count(0)
    staff.locator(".composer textarea").fill("One moment")
    staff.reload()
    expect(staff.locator(".composer textarea")).to_have_value("One moment")
    staff.locator(".row").click()
    look(staff, "inbox-en")

    colleague = tab("sue", locale="zh-CN")
    expect(colleague.get_by_role("searchbox")).to_be_visible()
    colleague.evaluate("hash => location.hash = hash", f"#/inbox/{quote(thread_id, safe='')}")
    press(colleague, "从 sam 处接手")
    expect(staff.locator(".composer")).to_be_hidden()
    colleague.get_by_label("给助手的备注").fill("SECRET note")
    look(colleague, "inbox-zh")
    press(colleague, "交还助手")
    expect(customer.locator(".callout")).to_have_count(0)
    say(customer, "say Back again")
    expect(customer.locator(".assistant").last).to_contain_text("Back again")
    assert "SECRET" not in customer.content()


def test_an_admin_settles_an_outcome_resends_its_notification_and_reads_the_overview(tab, site):
    (site.folder / "pager is down").touch()
    site.ask(f"Refund K1 by ${UNKNOWN}", "kai")
    customer = tab("kai")
    expect(customer.locator(".write")).to_be_visible()
    site.approve("kai")
    expect(customer.locator(".write .outcome")).to_contain_text("can't confirm")
    page = tab("root")
    go(page, "effects")
    page.get_by_label("Yes, it happened").check()
    look(page, "effects-en")
    press(page, "Settle")
    expect(page.get_by_text("Every outcome is known")).to_be_visible()
    expect(customer.locator(".write .outcome")).to_have_text("Done")
    expect(customer.locator(".assistant").last).to_contain_text("has gone through")
    press(page, "Settled")
    expect(page.locator(".entry")).to_contain_text("Settled byroot")
    look(page, "settlements-en")

    [failure] = until(lambda: site.client.get("/admin/notifications", user="root").json())
    go(page, "notifications")
    expect(page.locator(".entry")).to_contain_text("The pager is down.")
    look(page, "notifications-en")
    with page.expect_response("**/resend") as resent:
        press(page, "Send again")
    (site.folder / "pager is down").unlink()
    assert resent.value.ok
    until((site.folder / failure["id"]).exists)

    counted = site.client.get("/admin/stats", user="root").json()["turns"]
    site.restart()
    go(page, "overview")
    stats = site.client.get("/admin/stats", user="root").json()
    assert stats["turns"] >= counted > 0
    expect(page.locator(".tile strong").first).to_have_text(str(stats["turns"]))
    expect(page.locator(".days tbody tr").first).to_be_visible()
    look(page, "overview-en")
    press(page, "中文")
    expect(page).to_have_title(re.compile("概览 · Snowland"))
    expect(page.locator(".days")).to_contain_text("节省调用")
    look(page, "overview-zh")


def test_an_admin_accepts_a_template_and_switches_its_routine_off(device, build):
    teacher = taught.Teacher()
    agent = build(BaseAgent, teacher.model, tools=[taught.get_order])
    agent.add_rule(Apprentice(audit=0, background=False))
    taught.serve(agent, teacher, taught.traffic(30, taught.TRACKING))
    with on_fastapi(agent, authenticate) as url:
        page = device(f"{url}/console/#token=root")
        go(page, "routines")
        expect(page.locator(".routine .badge")).to_have_text("Active")
        expect(page.locator(".examples li")).to_have_count(3)
        look(page, "routines-en")
        press(page, "Accept the template")
        expect(page.get_by_text("Accepted answer")).to_be_visible()
        go(page, "chat")
        say(page, "Where is my order A1234?")
        expect(page.locator(".trace summary")).to_contain_text("Routine · no model call")
        go(page, "routines")
        press(page, "Switch off")
        expect(page.locator(".routine .badge")).to_have_text("Off")
        page.close()
    assert agent.run("Where is my order A1234?")["route"] == "model"


def test_a_panel_has_its_usual_words_in_chinese(device, build, tmp_path):
    @tool(effect="read")
    def list_orders():
        """List the orders."""
        return [{"order_id": "A1", "status": "shipped", "gift_wrap": "<b>"}]

    agent = build(BaseAgent, [], tools=[list_orders])
    FixedPanels(tmp_path / "panels.db", {"orders": {"title": "Orders", "tool": "list_orders"}}).attach(agent)
    with on_fastapi(agent, authenticate) as url:
        page = device(f"{url}/console/#token=ann", locale="zh-CN")
        go(page, "panels")
        expect(page.locator("th, td")).to_have_text(["订单号", "状态", "Gift wrap", "A1", "已发货", "<b>"])
        look(page, "panels-zh")
        page.close()
