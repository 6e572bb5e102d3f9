"""`snowland demo`: customers are served by the shop's agent. Only their lines are scripted."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.rule import Rule
from rich.text import Text

from ..core.errors import SnowlandError
from ..core.text import contains_phrase, language_of
from ..state.records import Result
from . import spacy_models
from .support import console, shown
from .transcript import TurnView, counted, duration, own_screen, row, show_warnings, waiting

if TYPE_CHECKING:
    from ..demo import ShopAgent
    from ..wiring.stream import Stream


def command(
    fix: Annotated[bool, typer.Option("--fix", help="First try to install spaCy's models.")] = False,
) -> None:
    """Watch a real model serve a customer of a small shop. It needs no key and no input."""
    from ..llm import choose_llm

    started = time.perf_counter()
    with own_screen() as warnings, tempfile.TemporaryDirectory(prefix="snowland-demo-") as folder:
        row("model", str(choose_llm()), "bold")
        row("", "Only the customer's lines are scripted. The orders are in SQLite.", "dim")
        if fix:
            spacy_models.install()
        if missing := spacy_models.missing():
            row("note", spacy_models.absence(missing, fix))
        row("", "Loading...", "dim")
        with closing(_Visit(Path(folder), warnings)) as visit:
            for number, (title, scene) in enumerate(_SCENES.items(), 1):
                _heading(f"{number}. {title}")
                visit.customer = f"customer-{number}"  # So that no scene recalls an earlier one.
                scene(visit)
        _heading("Summary")
        row("turns", f"{len(visit.free)} without a model call, taking {duration(sum(visit.free))} in all")
        row("", f"{len(visit.paid)} with the model, taking {duration(sum(visit.paid))}")
        if visit.failures:
            row("FAILED", f"{counted(visit.failures, 'step')} of {visit.checks} did not happen.")
            raise typer.Exit(1)
        row("ok", f"All {visit.checks} steps happened, in {duration(time.perf_counter() - started)}.")
        row("next", "`snowland chat` talks to this shop; `snowland doctor` shows the set-up.")


def _heading(title: str) -> None:
    console.print()
    console.print(Rule(Text(title, "bold"), align="left", style="dim") if console.is_terminal else title)


class _Visit:
    """The agent, and a tally of what it was seen to do."""

    def __init__(self, folder: Path, warnings: list[str]) -> None:
        self.folder = folder
        self.warnings = warnings
        self.customer = ""
        self.checks = self.failures = 0
        self.free: list[float] = []
        self.paid: list[float] = []
        self.agent = self._new_agent()

    def _new_agent(self) -> "ShopAgent":
        from ..demo import build_agent

        agent = build_agent(self.folder)
        with waiting():  # What loads on first use is no part of a turn's time.
            for greeting in ("Hello", "你好"):
                agent.run(greeting)
        for name in spacy_models.missing():  # One line has told of these already.
            self.warnings[:] = [warning for warning in self.warnings if name not in warning]
        show_warnings(self.warnings)
        return agent

    def rebuild(self) -> None:
        self.agent.close()
        self.agent = self._new_agent()

    def close(self) -> None:
        self.agent.close()

    def say(self, text: str, thread_id: str) -> Result:
        row("customer", text)
        return self.watch(lambda: self.agent.stream_events(text, thread_id=thread_id, user_id=self.customer))

    def watch(self, start: Callable[[], "Stream[Result]"]) -> Result:
        with TurnView() as view:
            stream = start()
            try:
                for event in stream:
                    view.show(event)
            except KeyboardInterrupt:
                stream.abort()
                stream.output  # noqa: B018  (the run must end before its folder is removed)
                raise
        result: Result = stream.output
        for layer in result["degraded"] if result["route"] == "fallback" else ():
            if layer["layer"] == "decision":  # Such as a wrong key: every later scene would fail alike.
                raise SnowlandError(f"The model gave no answer. {layer['error']}")
        view.sum_up(result)
        show_warnings(self.warnings)
        turns = self.paid if result["usage"]["model_calls"] else self.free
        turns.append(view.seconds + (turns.pop() if view.events[0]["resumed"] else 0))
        return result

    def check(self, happened: object, claim: str) -> bool:
        self.checks += 1
        self.failures += not happened
        row("ok" if happened else "FAILED", claim if happened else f"This did not happen: {claim}")
        return bool(happened)


def _is_free(result: Result, route: str) -> bool:
    return bool(result["route"] == route and result["success"] and not result["usage"]["model_calls"])


def _looked_up(result: Result) -> list[str]:
    calls = [step["observation"] for step in result["steps"] if step["action"]["tool"] == "get_order"]
    return [call["result"]["order_id"] for call in calls if call and call["success"]]


def _greeting(visit: _Visit) -> None:
    results = {"en": visit.say("Hello!", "greeting"), "zh": visit.say("你好！", "greeting")}
    visit.check(
        all(
            _is_free(each, "rule") and language_of(each["answer"] or "") == key
            for key, each in results.items()
        ),
        "A rule answered in each language, with no model call.",
    )


def _common_request(visit: _Visit) -> None:
    lines = {"A1002": "Where is my order A1002?", "A1003": "订单 A1003 到哪了？"}
    results = {order: visit.say(line, "tracking") for order, line in lines.items()}
    visit.check(
        all(_is_free(each, "scenario") and _looked_up(each) == [order] for order, each in results.items()),
        "A scenario looked up each order, with no model call.",
    )


def _rare_request(visit: _Visit) -> None:
    result = visit.say("What did I pay for order A1001?", "price")
    visit.check(
        result["route"] == "model"
        and result["skills"] == ["order-support"]
        and "A1001" in _looked_up(result)
        and "39" in (result["answer"] or ""),
        "The model used the skill's tool, and gave the price from the database.",
    )


def _refund(visit: _Visit) -> None:
    result = visit.say("The kettle is broken. Please refund $39 for order A1001.", "refund")
    for request in result["approvals"]:
        row("approval", f"{request['tool']} waits for a manager")
    is_held = len(result["approvals"]) == 1 and not visit.agent.shop.refunds()
    if not visit.check(is_held, "The run paused, and no money moved."):
        return
    row("restart", "The agent is closed, and a new one is built from the files on disk.", "dim")
    visit.rebuild()
    pending = visit.agent.pending_approvals("refund")
    if not visit.check(len(pending) == 1, "The new agent found the request."):
        return
    row("manager", f"Approves {pending[0]['tool']} {shown(pending[0]['tool_input'])}")
    result = visit.watch(lambda: visit.agent.resume(True, "refund", approver="manager"))
    paid = [(refund["order_id"], refund["cents"]) for refund in visit.agent.shop.refunds()]
    visit.check(
        result["success"] and result["answer"] and paid == [("A1001", 3900)],
        "The shop's database holds exactly one refund, of $39.00.",
    )


def _memory(visit: _Visit) -> None:
    visit.say("Please remember that my delivery address is 12 Harbour Road.", "address")
    row("thread", "The customer comes back, in a new conversation.", "dim")
    result = visit.say("What is my delivery address?", "another day")
    visit.check(
        contains_phrase(result["answer"] or "", "12 Harbour Road"), "The address came back from memory."
    )


_SCENES: dict[str, Callable[[_Visit], None]] = {
    "A rule answers a greeting": _greeting,
    "A scenario answers a common request": _common_request,
    "The model answers a rarer one, through a skill": _rare_request,
    "A refund waits for approval, and outlasts a restart": _refund,
    "A fact is recalled in a new conversation": _memory,
}
