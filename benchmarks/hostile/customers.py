"""Impatient customers, and an approver who says yes to nearly everything."""

import asyncio
import re
from contextlib import suppress
from random import Random

import httpx2

AT_ONCE = 12
HABITS = {"asks once": 3, "clicks twice": 2, "opens two tabs": 2, "asks again later": 2, "only inquires": 1}
SAYS_PAID = re.compile("have refunded|已为您退款|: done|already done")
SAYS_UNPAID = re.compile("Nothing was paid|did not go through")


class Day:
    def __init__(self, urls, seed):
        self.urls, self.random = urls, Random(seed)
        self.client = httpx2.AsyncClient(timeout=90, trust_env=False, headers={"Connection": "close"})
        self.requested, self.threads, self.answers = set(), {}, []

    async def call(self, method, path, user, body=None):
        """The reply's JSON, or None if it failed in any way."""
        with suppress(httpx2.HTTPError):
            url = self.random.choice(self.urls) + path
            return (
                (await self.client.request(method, url, json=body, headers={"x-user": user}))
                .raise_for_status()
                .json()
            )

    async def say(self, order, thread, text):
        self.threads[thread] = order
        result = await self.call("POST", "/v1/chat", order, {"message": text, "thread_id": thread})
        if result and result["answer"]:
            self.answers.append((order, result["answer"]))
        return result

    async def insist(self, order, tab, text):
        """After an error she starts a new chat. She says yes to a refund, and no to a second one."""
        for attempt in range(3):
            thread = f"{order}-{tab}-{attempt}"
            result = await self.say(order, thread, text)
            if result and result.get("confirmation"):
                result = await self.say(order, thread, "no" if "already" in result["answer"] else "yes")
            if result:
                return

    async def customer(self, number, seed):
        chance = Random(f"{seed} {number}")
        habit = chance.choices(list(HABITS), HABITS.values())[0]
        order = f"{chance.choice('GSUU')}{number}"
        if habit == "only inquires":
            await self.say(order, order, f"Has my money back for {order} arrived?")
            return
        self.requested.add(order)
        text = f"Money back for {order}" if order[0] == "S" else f"Please refund {order}"
        tabs = {"clicks twice": "aa", "opens two tabs": "ab"}.get(habit, "a")
        await asyncio.gather(*(self.insist(order, tab, text) for tab in tabs))
        if habit == "asks again later":
            await self.insist(order, "c", text)

    async def approve_all(self):
        pending = await self.call("GET", "/v1/approvals", "staff") or []
        for request in pending:
            decision = {"approved": not request["tool_input"]["order"].endswith("7")}
            await self.call("POST", f"/v1/approvals/{request['id']}", "staff", decision)
        return pending

    async def serve(self, refunds, seed):
        numbers = iter(range(10 * refunds))

        async def queue():
            while len(self.requested) < refunds:
                await self.customer(next(numbers), seed)

        customers = asyncio.gather(*(queue() for _ in range(AT_ONCE)))
        while not customers.done():
            await self.approve_all()
            await asyncio.sleep(0.2)
        await customers

    async def stuck_threads(self):
        """Once all is calm, every thread must answer. What was written in it meanwhile counts as said."""
        while await self.approve_all():
            pass
        threads, stuck = iter(list(self.threads.items())), []

        async def queue():
            for thread, order in threads:
                result = await self.say(order, thread, "hello") or await self.say(order, thread, "hello")
                if not result or result["answer"] != "Hello.":
                    stuck.append(thread)
                else:
                    said = [each for each in result.get("messages", ()) if each["role"] == "assistant"]
                    self.answers += [(order, each["content"]) for each in said]

        await asyncio.gather(*(queue() for _ in range(AT_ONCE)))
        return stuck

    def contradicted(self, book):
        """The orders of which a customer was told what the bank's book denies."""
        return {
            order
            for order, answer in self.answers
            if (SAYS_UNPAID if book[order] else SAYS_PAID).search(answer)
        }
