"""Customers and approvers. They know only the HTTP routes, and pick a worker for each request."""

import asyncio
import json
import random
from collections import Counter

import httpx

from .model import DONE, NOT_DONE, UNKNOWN, WHAT_HAPPENED, YES
from .tasks import is_write
from .workers import STAFF

PATIENCE = 600  # Seconds for one task.
DOUBLE_CLICKS = 0.1


class Failure(Exception):
    """The service answered in a way that no crash excuses."""


class Crowd:
    def __init__(self, urls, seed):
        self._urls, self._seed, self.counts = urls, seed, Counter()
        # No connection is kept: a lost one then always means that a worker died.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self.http = httpx.AsyncClient(timeout=None, limits=limits, trust_env=False)

    async def send(self, chance, user, path, body=None, *, key=None, allowed=()):
        """Send a request until a worker lives to answer it."""
        headers = {"X-User": user} | ({"Idempotency-Key": key} if key else {})
        while True:
            self.counts["requests"] += 1
            method, url = "GET" if body is None else "POST", chance.choice(self._urls) + path
            try:
                response = await self.http.request(method, url, json=body, headers=headers)
            except httpx.TransportError:
                self.counts["requests cut off"] += 1
                continue
            if response.status_code != 200 and response.status_code not in allowed:
                raise Failure(f"{method} {path} gave {response.status_code}: {response.text}")
            return response

    async def read(self, path):
        return (await self.send(random.Random(0), STAFF, path)).json()

    async def play(self, task, user):
        """What the customer was told of each call, one entry for each time that they asked for it."""
        visit = _Visit(self, task, random.Random(f"{self._seed} {task.name}"))
        try:
            async with asyncio.timeout(PATIENCE):
                await visit.introduce(user)
                await visit.ask_for_everything()
        except (Failure, TimeoutError) as error:
            return {"told": visit.told, "failure": str(error) or "It was not finished in time."}
        return {"told": visit.told, "failure": None}


class _Visit:
    def __init__(self, crowd, task, chance):
        self._crowd, self._task, self._chance, self._messages = crowd, task, chance, 0
        self.told = [[] for _ in task.calls]

    async def introduce(self, user):
        by_email = ["find_user_id_by_email", {"email": user["email"]}]
        by_name = ["find_user_id_by_name_zip", {**user["name"], "zip": user["address"]["zip"]}]
        calls = [
            self._chance.choice([by_email, by_name]),
            ["get_user_details", {"user_id": self._task.customer}],
        ]
        orders = dict.fromkeys(
            arguments.get("order_id") for name, arguments in self._task.calls if is_write(name)
        )
        calls += [["get_order_details", {"order_id": order_id}] for order_id in orders if order_id]
        outcomes = await self._ask_for(self._task.instruction, calls)
        if outcomes[:2] != [DONE, DONE]:
            raise Failure(f"The customer was not identified: {outcomes}")

    async def ask_for_everything(self):
        """In one message or in several. A customer who hears "unknown" impatiently asks once more."""
        at, calls, at_once = 0, self._task.calls, self._chance.choice([1, 10])
        while at < len(calls):
            for outcome in await self._ask_for("Please do this.", calls[at : at + at_once]):
                self.told[at].append(outcome)
                if outcome != NOT_DONE and (outcome != UNKNOWN or self.told[at].count(UNKNOWN) > 1):
                    at += 1

    async def _ask_for(self, words, calls):
        result = await self._say(f"{words}\n{json.dumps(calls)}")
        if not result["success"] and UNKNOWN in result["answer"]:
            result = await self._say(WHAT_HAPPENED)
        try:
            return json.loads(result["answer"])
        except ValueError:
            raise Failure(f"The answer was {result['answer']!r}, with {result['degraded']}.") from None

    async def _say(self, message):
        """The customer says yes to each change that the agent puts to them."""
        result = await self._send(message)
        while result["confirmation"]:
            self._crowd.counts["confirmations"] += 1
            result = await self._send(YES)
        return result

    async def _send(self, message):
        self._messages += 1
        name, send = self._task.name, self._crowd.send
        body = {"message": message, "thread_id": name}
        result = (await send(self._chance, name, "/v1/chat", body, key=str(self._messages))).json()
        while result["interrupted"]:
            for approval in result["approvals"]:
                await self._approve(approval["id"])
            result = await self._next_result(result["run_id"], result["approvals"])
        return result

    async def _approve(self, approval_id):
        """Now and then two approvers decide at the same moment. The later one gets 409."""
        clicks = 2 if self._chance.random() < DOUBLE_CLICKS else 1
        self._crowd.counts["approvals sent twice at once"] += clicks - 1
        request = (self._chance, STAFF, f"/v1/approvals/{approval_id}", {"approved": True})
        replies = await asyncio.gather(*(self._crowd.send(*request, allowed=[409]) for _ in range(clicks)))
        if [reply.status_code for reply in replies] == [200, 200]:
            raise Failure(f"Two decisions on {approval_id} were both accepted.")

    async def _next_result(self, run_id, decided):
        """Wait as the customer's page would. If the run's worker died, another must continue it unasked."""
        while True:
            run = (await self._crowd.send(self._chance, self._task.name, f"/v1/runs/{run_id}")).json()
            if run["status"] == "failed":
                raise Failure(f"Run {run_id} failed.")
            if run["status"] != "running":
                if {each["id"] for each in run["result"]["approvals"]} & {each["id"] for each in decided}:
                    raise Failure(f"Run {run_id} still waits for an approval that was given.")
                return run["result"]
            await asyncio.sleep(0.2)
