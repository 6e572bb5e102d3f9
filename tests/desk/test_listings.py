"""Filters, search and pages."""

from snowland_agent_base import Approval


def orders(page):
    return [record["tool_input"]["order"] for record in page]


def test_requests_are_filtered_searched_and_paged(url_shop):
    shop = url_shop
    agent = shop.agent(require_approval=lambda _, given: given["amount"] > 5 and Approval("boss"))
    for number in range(1, 8):
        shop.say(agent, f"A{number} {number}", f"t{number}", user_id=f"user{number % 2}")
    shop.decide(agent, True, thread_id="t1", approver="max")
    shop.decide(agent, {"approved": False, "reason": "超过保修期"}, thread_id="t2", approver="eva")

    first = agent.find_approvals(limit=2)
    shop.decide(agent, True, thread_id="t3", approver="max")
    second = agent.find_approvals(limit=2, after=first.next)
    third = agent.find_approvals(limit=2, after=second.next)
    assert orders(first + second + third) == ["A3", "A4", "A5", "A6", "A7"] and third.next is None

    assert orders(agent.find_approvals("past")) == ["A3", "A2", "A1"]
    assert orders(agent.find_approvals("approved", user_id="user1", approver="Max")) == ["A3", "A1"]
    assert orders(agent.find_approvals(roles=[])) == ["A4", "A5"]
    assert orders(agent.find_approvals(roles=["boss"], user_id="user0", tool="refund")) == ["A4", "A6"]
    assert orders(agent.find_approvals(search="ａ6 Refund")) == ["A6"]
    assert orders(agent.find_approvals("past", search="保修")) == ["A2"]
    assert agent.find_approvals(search="A1") == agent.find_approvals(search="%'") == []


def test_an_encrypted_ledger_holds_no_request_in_clear(open_shop, tmp_path):
    class Reversing:
        def encrypt(self, plaintext):
            return "reversed", plaintext[::-1]

        def decrypt(self, name, ciphertext):
            return ciphertext[::-1]

    shop = open_shop("sqlite")
    agent = shop.agent()
    agent.ledger.sealer.cipher = Reversing()
    shop.say(agent, "Z98765 5")
    shop.decide(agent, {"approved": False, "reason": "Fraudster"})
    agent.hand_off("t", "Fraudster")
    tables = ("approvals", "approval_terms", "handoffs")
    assert agent.find_approvals("past", search="z98765")[0]["reason"] == "Fraudster"
    stored = str([agent.ledger.database.run(f"SELECT * FROM snowland_{name}") for name in tables]).lower()
    assert "z98765" not in stored and "fraudster" not in stored


def test_counting_what_waits_does_not_read_past_decisions(open_shop):
    shop = open_shop("sqlite")
    agent = shop.agent()
    shop.say(agent, "A1 5")
    database = agent.ledger.database
    statements = []
    database.connection.set_trace_callback(statements.append)
    assert agent.events.backlog()["pending_approvals"] == 1
    counting = next(statement for statement in statements if "AS approvals" in statement)
    plan = [row["detail"] for row in database.run(f"EXPLAIN QUERY PLAN {counting}")]
    assert not [step for step in plan if step.startswith("SCAN snowland")]
