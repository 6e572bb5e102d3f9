"""`snowland explain`: who would answer a message, and why."""

import json
from contextlib import closing
from typing import Annotated

import typer

from ..core.errors import InputError
from ..core.plain import JsonObject
from .support import console, print_json, shown
from .tables import field, line, print_routines, section
from .transcript import load_agent


def command(
    agent: Annotated[str, typer.Argument(help="module:name or file.py:name.")],
    text: Annotated[str, typer.Argument(help="A customer's first message.")],
    user: Annotated[str | None, typer.Option(help="The user's id.")] = None,
    context: Annotated[str, typer.Option(help="The run's context, as a JSON object.")] = "{}",
    triage: Annotated[bool, typer.Option("--triage", help="Really call the light model.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the explanation as JSON.")] = False,
) -> None:
    """Show who would answer a message, and why. No tool runs, and nothing is stored."""
    from ..learning.explanation import explain

    try:
        given = json.loads(context)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--context is not valid JSON: {error}.") from None
    with closing(load_agent(agent)) as loaded:
        report = explain(loaded, text, user, given, triage)
    if as_json:
        print_json(report)
    else:
        _print(report)


def _print(report: JsonObject) -> None:
    _print_perception(report)
    rules = [(r["route"], r["name"], r["verdict"], r["reason"]) for r in report["rules"]]
    section("Cascade", ("Kind", "Name", "Verdict", "Why"), rules, "no rules")
    if report["routines"] is not None:
        print_routines(report["routines"])
    if report["knowledge"] is not None:
        hits = [(_number(hit["score"]), hit["source"], line(hit["text"])) for hit in report["knowledge"]]
        section("Knowledge that a search would find", ("Score", "Source", "Text"), hits, "nothing")
    if skills := report["skills"]:
        rows = [
            (c["skill"], _number(c["score"]), _number(c["closeness"]), " ".join(c["terms"]), _standing(c))
            for c in skills["candidates"]
        ]
        needs = f"Skills (need a score of {skills['threshold']:.2f}"
        if skills["closeness_threshold"] is not None:
            needs += f", or a closeness of {skills['closeness_threshold']:.2f}"
        section(f"{needs})", ("Name", "Score", "Closeness", "Shared words", "Active"), rows, "none is near")
    console.print()
    for entry in report["degraded"]:
        field("Failed", f"{entry['layer']}: {entry['error']}")
    _print_winner(report)


def _print_perception(report: JsonObject) -> None:
    field("Message", line(report["input"], 300))
    if (seen := report["perception"]) is None:
        field("Intent", "none: there was no perception")
        return
    field("Language", seen.get("language"))
    needs = f"; needs {report['intent_threshold']:.2f}" if report["intent_threshold"] else ""
    field("Intent", f"{seen.get('intent')} (confidence {_number(seen.get('confidence'))}{needs})")
    if len(report["intents"]) > 1:
        field("Scores", ", ".join(f"{each['intent']} {each['score']:.2f}" for each in report["intents"]))
    entities = [f"{each.get('text')} ({each.get('label')})" for each in seen.get("entities", ())]
    field("Entities", ", ".join(entities) or "none")


def _print_winner(report: JsonObject) -> None:
    winner = report["winner"]
    field("Winner", winner["route"] + (f" ({winner['name']})" if winner["name"] else ""))
    if winner["slots"]:
        field("Slots", winner["slots"])
    action = winner["action"] or {}
    if action.get("tool"):
        gate = ", after approval" if winner["needs_approval"] else ""
        field("Would call", f"{action['tool']} {shown(action['tool_input'])}{gate}")
    if winner["later_tools"]:
        field("Then", ", ".join(winner["later_tools"]))
    if action.get("final_answer") is not None:
        field("Would say", action["final_answer"])
    if winner["route"] == "model":
        field("Its tools", ", ".join(report["tools"]) or "none")


def _standing(candidate: JsonObject) -> str:
    return f"yes, by {candidate['reason']}" if candidate["active"] else "no"


def _number(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, int | float) else "-"
