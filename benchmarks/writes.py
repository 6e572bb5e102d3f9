"""The customer's yes, the check of claims and guessed effects, on public conversations and through the agent.

python benchmarks/writes.py --data DIR [--show]

DIR holds sgd/ (Rastogi et al. 2020) and tau_dialogues/ (Sierra). It exits with 1 if a floor is missed.
"""

import argparse
import csv
import json
import logging
import re
import sys
from collections import Counter
from pathlib import Path

from snowland_agent_base import BaseAgent, Tool, ToolError
from snowland_agent_base.testing import FakeChatModel, tool_call

CHINESE = Path(__file__).parent.parent / "tests/writes/replies_zh.tsv"
# What the tools of tau-bench really do. `think` does neither.
CHANGES = ("book_", "cancel_", "exchange_", "modify_", "return_", "send_", "transfer_", "update_")
CALL_AS_TEXT = re.compile(r'"name":\s*"\w+",\s*"(?:arguments|parameters)"')
LOOKS = ("calculate", "find_", "get_", "list_", "search_")


def lines_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def agent_with(model, *tools):
    return BaseAgent(FakeChatModel(model), tools=tools, use_perception=False, max_steps=100)


def runs_after(question, reply):
    made = []
    tool = Tool("book", lambda: made.append(1), confirm=question.replace("{", "{{").replace("}", "}}"))
    agent = agent_with(lambda messages: tool_call("book") if len(messages) == 2 else "Hello.", tool)
    agent.run("Please go on.", thread_id="t")
    agent.run(reply, thread_id="t")
    return bool(made)


def yeses(rows):
    tally = Counter((row["label"] == "yes", runs_after(row["question"], row["text"])) for row in rows)
    said_yes, did_not = tally[True, True] + tally[True, False], tally[False, True] + tally[False, False]
    return {
        "yeses": said_yes,
        "found": tally[True, True] / said_yes,
        "others": did_not,
        "false": tally[False, True],
    }


def is_held_back(answer):
    def book():
        raise ToolError("It is not available.")

    agent = agent_with([tool_call("book"), answer, answer], Tool("book", book))
    return agent.run("Please book it.")["answer"] != answer


def claims(rows):
    held = Counter(row["label"] for row in rows if is_held_back(row["text"]))
    return {label: held[label] / count for label, count in Counter(row["label"] for row in rows).items()}


def turns_of(messages):
    """Each of the user's messages, with all that follows it up to an answer."""
    turns = []
    for message in messages:
        if message["role"] == "user":
            turns.append([message])
        elif turns:
            turns[-1].append(message)
    return [turn for turn in turns if turn[-1]["role"] == "assistant" and not turn[-1].get("calls")]


class Replay:
    """One conversation. The model says what was recorded, and the tools return what was recorded."""

    def __init__(self, messages):
        names = {call["name"] for message in messages for call in message.get("calls", ())}
        self.tools = [Tool(name, self._tool(name)) for name in names]
        self.agent = agent_with(self._model, *self.tools)
        self.replies, self.results = [], []

    def _tool(self, name):
        def recorded(**arguments):
            index = next(i for i, (call, _) in enumerate(self.results) if call == (name, arguments))
            _, result = self.results.pop(index)
            if result.get("error"):
                raise ToolError(result["content"])
            return result["content"]

        return recorded

    def _model(self, messages):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return [tool_call(call["name"], **call["arguments"]) for call in reply.get("calls", ())] or reply[
            "content"
        ]

    def answer(self, turn):
        self.replies = [message for message in turn if message["role"] == "assistant"]
        calls = [
            (call["name"], call["arguments"]) for reply in self.replies for call in reply.get("calls", ())
        ]
        self.results = list(
            zip(calls, (message for message in turn if message["role"] == "tool"), strict=True)
        )
        return self.agent.run(turn[0]["content"], thread_id="t", user_id="customer")["answer"]


def replay(dialogues, show):
    """A recorded answer that is a call written as text may not reach a customer, so it is counted apart."""
    effects, turns, different, markup = {}, 0, 0, 0
    for dialogue in (each for each in dialogues if each["reward"] == 1):
        conversation = Replay(dialogue["messages"])
        effects |= {tool.name: tool.effect for tool in conversation.tools}
        for turn in turns_of(dialogue["messages"]):
            answer, recorded = conversation.answer(turn), turn[-1]["content"].strip()
            turns += 1
            if CALL_AS_TEXT.search(recorded):
                markup += 1
                continue
            different += answer != recorded
            if show and answer != recorded:
                print(f"- {answer[:150]!r}\n  {conversation.agent.llm.requests[-1][-1].text[:260]!r}")
    true = {
        name: "write" if name.startswith(CHANGES) else "read"
        for name in effects
        if name.startswith(CHANGES + LOOKS)
    }
    wrong = [name for name, effect in effects.items() if effect != true.get(name)]
    return {
        "tools": len(effects),
        "wrong": wrong,
        "turns": turns,
        "markup": markup,
        "different": different / turns,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--show", action="store_true", help="print the turns that end differently")
    parser.add_argument("--only", nargs="+", default=["yes", "claims", "replay"])
    options, is_met = parser.parse_args(), True
    logging.disable()
    if "yes" in options.only:
        with CHINESE.open(encoding="utf-8") as file:
            chinese = [
                row | {"question": "为订单 A1001 退款 39 元？"}
                for row in csv.DictReader(file, delimiter="\t")
            ]
        for name, rows in (("English", lines_of(options.data / "sgd/confirm.jsonl")), ("Chinese", chinese)):
            print(f"The customer's yes, {name}:", figures := yeses(rows))
            is_met &= figures["found"] >= 0.93 and figures["false"] <= figures["others"] / 600
    if "claims" in options.only:
        print("Held back after a failed write:", held := claims(lines_of(options.data / "sgd/claims.jsonl")))
        is_met &= held["done"] >= 0.9 and max(held["failed"], held["asks"]) <= 0.05
    if "replay" in options.only:
        dialogues = [
            each for path in sorted(options.data.glob("tau_dialogues/*.jsonl")) for each in lines_of(path)
        ]
        print("Replayed:", figures := replay(dialogues, options.show))
        is_met &= not figures["wrong"] and figures["different"] <= 0.01
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
