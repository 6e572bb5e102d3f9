"""An approver's work in the console."""

import base64

import pytest

from .support import MARKUP, PHONE, PNG, expect, look, press, say
from .worker import ESCALATING, EXPIRING, FAILING, PATIENT, REFUSED

pytestmark = pytest.mark.real


def follow_link(page, approval):
    """The address that a notification gives."""
    page.evaluate("id => location.hash = `#/approvals/${id}`", approval["id"])


def test_a_long_queue_is_paged_searched_and_worked_through(tab, site):
    for number in range(53):
        site.ask(f"Refund E{number} by ${FAILING if number == 52 else 5}", "eve")
    page = tab("mia")
    with page.expect_request(lambda request: "=eve" in request.url):  # The search waits for typing to stop.
        page.get_by_role("searchbox").fill("eve")
    expect(page.locator(".row").first).to_contain_text("E0")
    expect(page.locator(".row").last).to_contain_text("E49")
    press(page, "Show more")
    expect(page.locator(".row")).to_have_count(53)
    page.locator(".row", has_text="E51").click()
    expect(page.locator(".arguments")).to_contain_text("E51")
    press(page, "Approve")
    expect(page.locator(".verdict .callout.good")).to_contain_text("It went throughApproved by mia")
    expect(page.locator(".row")).to_have_count(52)
    expect(page.locator(".row", has_text="E52")).to_be_in_viewport()
    press(page, "Next")
    expect(page.locator(".arguments")).to_contain_text("E52")
    press(page, "Approve")
    expect(page.locator(".verdict .callout.bad")).to_contain_text("It failed")
    press(page, "Past decisions")
    page.get_by_label("Only my decisions").check()
    expect(page.locator(".row .badge")).to_have_text(["Failed", "Done"])
    expect(page.locator(".row").first).to_contain_text("eve → mia")
    expect(page.locator(".verdict")).to_be_visible()
    look(page, "decisions-en")
    page.get_by_label("Decision", exact=True).select_option("rejected")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    assert (site.paid("E51"), site.paid("E52")) == (["5"], [])


def test_a_refused_edit_is_corrected_and_the_next_request_shows_it(device, site):
    photo = {"name": "dent.png", "data": base64.b64encode(PNG).decode()}
    asked = site.client.post("/v1/chat", {"message": "Refund F1 by $39", "attachments": [photo]}, user="fay")
    page = device(f"{site.url}/console/#/approvals/{asked.json()['approvals'][0]['id']}")
    page.get_by_label("Access token").fill("mia")
    page.keyboard.press("Enter")
    expect(page.locator(".transcript img")).to_have_js_property("naturalWidth", 1)
    press(page, "Edit")
    page.get_by_label("Amount").fill('"much"')
    press(page, "Approve as edited")
    expect(page.get_by_role("alert")).to_contain_text("amount")
    page.get_by_label("Amount").fill(str(REFUSED))
    press(page, "Approve as edited")
    expect(page.locator(".callout.bad")).to_contain_text("more than the order cost")
    page.reload()
    expect(page.get_by_label("Amount")).to_have_value(str(REFUSED))
    look(page, "refused-en")
    page.get_by_label("Amount").fill("20")
    press(page, "Approve as edited")
    expect(page.locator(".verdict .good")).to_contain_text("Edited and approved by mia")
    assert site.paid("F1") == ["20"]

    again = site.client.chat("Refund F1 by $19", user="fay")
    if again["confirmation"]:
        again = site.client.chat("Yes", again["thread_id"], user="fay")
    follow_link(page, again["approvals"][0])
    expect(page.locator(".earlier .title", has_text="Amount: 20")).to_contain_text("Done")
    look(page, "earlier-en")


def test_an_edit_that_needs_two_supervisors_in_chinese_on_a_phone(tab, site):
    approval = site.ask(f"请退款 G1 $39 {MARKUP}", "gao")
    editor = tab("mia")
    first = tab("lee", locale="zh-CN", **PHONE)
    for page in (editor, first):
        expect(page.get_by_role("searchbox")).to_be_visible()
        follow_link(page, approval)
    expect(first.locator(".transcript")).to_contain_text(MARKUP)
    press(editor, "Edit")
    editor.get_by_label("Amount").fill("9000")
    press(editor, "Approve as edited")
    expect(editor.locator(".request")).to_contain_text("Someone with the role supervisor must decide")
    expect(first.locator(".request")).to_contain_text("参数已被修改")
    expect(first.locator(".arguments ins")).to_have_text("9000")
    press(first, "拒绝")
    expect(first.get_by_label("理由")).to_be_focused()  # No rejection without a reason.
    look(first, "approval-zh")
    press(first, "批准")
    expect(first.locator(".request")).to_contain_text("您已表态")
    assert site.paid("G1") == []
    second = tab("kim")
    second.get_by_role("searchbox").fill("G1")
    expect(second.locator(".row .badge")).to_have_text(["1/2"])
    expect(second.locator(".votes")).to_contain_text("Approved by lee · supervisor")
    look(second, "votes-en")
    press(second, "Approve")
    expect(first.locator(".verdict")).to_contain_text("已成功执行")
    assert site.paid("G1") == ["9000"]


def test_a_long_number_survives_an_edit_of_another_argument(tab, site):
    approval = site.ask("Refund H1 by $9007199254740993123", "hal")
    page = tab("lee")
    expect(page.get_by_role("searchbox")).to_be_visible()
    follow_link(page, approval)
    expect(page.locator(".arguments")).to_contain_text("9007199254740993123")
    press(page, "Edit")
    page.get_by_label("Order", exact=True).fill("H2\u202e")
    press(page, "Approve as edited")
    expect(page.locator(".arguments ins")).to_have_text(["H2\\u{202e}"])
    edited = site.client.get(f"/v1/approvals/{approval['id']}", user="lee").json()["edited_input"]
    assert edited == {"order_id": "H2\u202e", "amount": 9007199254740993123}


def test_a_director_may_decide_only_what_has_been_escalated(tab, site):
    patient = site.ask(f"Refund N1 by ${PATIENT}", "ned")
    page = tab("dot")
    with page.expect_response(lambda response: "=ned" in response.url):
        page.get_by_role("searchbox").fill("ned")
    expect(page.locator(".row")).to_have_count(1)
    follow_link(page, patient)
    expect(page.locator(".request")).to_contain_text("Escalates")
    expect(page.locator(".request")).to_contain_text("Someone with the role supervisor must decide")

    follow_link(page, site.ask(f"Refund N2 by ${ESCALATING}", "ned"))
    expect(page.locator(".request")).to_contain_text("Escalateddirector")
    expect(page.locator(".row", has_text="N2")).to_contain_text("Escalated")
    expect(page.locator(".row", has_text="N1")).not_to_contain_text("Escalated")
    look(page, "escalated-en")
    press(page, "Approve")
    expect(page.locator(".verdict .callout.good")).to_contain_text("Approved by dot")
    assert (site.paid("N1"), site.paid("N2")) == ([], ["71"])


def test_a_request_expires_on_the_open_pages_of_its_customer_and_its_approver(tab, site):
    approver = tab("lee")
    expect(approver.get_by_role("searchbox")).to_be_visible()
    customer = tab("oli")
    say(customer, "say Hello")
    expect(customer.locator(".assistant")).to_contain_text("Hello")
    [thread] = site.client.get("/v1/threads", user="oli").json()
    follow_link(approver, site.ask(f"Refund P1 by ${EXPIRING}", "oli", thread["thread_id"]))
    expect(customer.locator(".write .outcome")).to_contain_text("Nobody decided in time")
    expect(customer.get_by_role("button", name="Withdraw")).to_have_count(0)
    expect(approver.locator(".verdict")).to_contain_text("Expired before anyone decided")
    look(customer, "expired-customer-en")
    look(approver, "expired-en")
    assert site.paid("P1") == []
