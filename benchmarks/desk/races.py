"""Three processes approve a refund of 500 while a fourth edits it to 300 or 9,000, which needs three people.

Each keeps its own note of the amount that it saw when its vote was taken. One whose vote is refused because
of the edit looks again and votes again half of the time. The notes are then compared with the bank.
"""

import time
from collections import Counter
from contextlib import suppress
from random import Random

from benchmarks.trials.children import FORK, PATIENCE, Child
from snowland_agent_base import ApprovalError

from .shop import lines, new_agent, people_needed

FAULTS = ("paid twice", "too few votes for the amount paid", "enough votes but not paid")


def run(new_url, folder, count, random):
    url = new_url()
    bank = folder / "bank"
    requests = Child(_request, url, bank, count).result()
    together = FORK.Barrier(4)
    names = ("ada", "ben", "cy", "editor")
    racers = [Child(_race, url, bank, requests, name, together, random.random()) for name in names]
    notes = [racer.result() for racer in racers]
    votes = Counter(tuple(vote) for own, _ in notes for vote in own)
    paid = [tuple(line) for line in lines(bank)]
    orders = Counter(order for order, _ in paid)
    enough = {order for (order, amount), cast in votes.items() if cast >= people_needed(amount)}
    return {
        "races": count,
        "paid as asked": sum(amount == 500 for _, amount in paid),
        "paid as edited": sum(amount != 500 for _, amount in paid),
        "still waiting": count - len(orders),
        "votes refused after an edit": sum(refused for _, refused in notes),
        "paid twice": sum(times > 1 for times in orders.values()),
        "too few votes for the amount paid": sum(votes[each] < people_needed(each[1]) for each in paid),
        "enough votes but not paid": len(enough - set(orders)),
    }


def _request(url, bank, count):
    agent = new_agent(url, bank)
    yield [agent.run(f"R{n} 500", thread_id=f"R{n}", user_id="ann")["approvals"][0] for n in range(count)]


def _race(url, bank, requests, name, together, seed):
    agent = new_agent(url, bank)
    random = Random(seed)
    votes = []
    refused = 0
    for record in requests:
        edit = random.choice((300, 9000)) if name == "editor" else None
        together.wait(PATIENCE)
        time.sleep(random.choice((0, 0, 0.002, 0.01)))
        try:
            votes.append(_vote(agent, record, name, edit))
        except ApprovalError as error:
            if error.status != "changed":
                continue
            refused += 1
            if random.random() < 0.5:
                with suppress(ApprovalError):
                    votes.append(_vote(agent, agent.get_approval(record["id"]), name, None))
    yield votes, refused


def _vote(agent, seen, name, edit):
    arguments = dict(seen["edited_input"] or seen["tool_input"])
    decision = True
    if edit:
        arguments["amount"] = edit
        decision = {"approved": True, "tool_input": arguments}
    ballot = {
        "approval_id": seen["id"],
        "approver": name,
        "roles": ["supervisor"],
        "version": seen["version"],
    }
    agent.resume(decision, seen["thread_id"], **ballot)
    return arguments["order"], arguments["amount"]
