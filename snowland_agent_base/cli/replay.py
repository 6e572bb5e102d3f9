"""`snowland replay`: what an agent's shortcuts would have done with old conversations."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer

from ..core.plain import to_json
from .learn import Logs, read_all
from .progress import progress
from .support import console, print_json
from .tables import field, line, section
from .transcript import load_agent

if TYPE_CHECKING:
    from ..learning.rehearsal import Replayed


class Tally(TypedDict):
    route: str
    rule: str | None
    taken: int
    agrees: int
    differs: int
    unknown: int


class Difference(TypedDict):
    where: str
    message: str
    rule: str | None
    shortcut: str
    logged: str


def command(
    agent: Annotated[str, typer.Argument(help="module:name or file.py:name.")],
    logs: Logs,
    top: Annotated[int, typer.Option(min=0, help="How many differences to show.")] = 10,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the report as JSON, every difference.")
    ] = False,
) -> None:
    """Show what the shortcuts would have taken, and where they differ. No tool and no model is called."""
    from ..learning.rehearsal import replay

    exchanges = read_all(logs)
    taken = []
    with progress("Replaying") as advance, closing(load_agent(agent)) as loaded:
        for done, replayed in enumerate(replay(loaded, exchanges), 1):
            if replayed.action is not None:
                taken.append(replayed)
            advance(done, len(exchanges))
    tallies = _tallies(taken)
    differences = [_difference(each) for each in taken if each.verdict == "differs"]
    if as_json:
        print_json(
            {"messages": len(exchanges), "taken": len(taken), "rules": tallies, "differences": differences}
        )
        return
    share = len(taken) / len(exchanges)
    console.print(f"Shortcuts would have taken {len(taken):,} of {len(exchanges):,} messages ({share:.1%}).")
    columns = ("Kind", "Name", "Taken", "Agrees", "Differs", "Log cannot tell")
    section("By rule", columns, [list(tally.values()) for tally in tallies], "none")
    for difference in differences[:top]:
        console.print()
        field("Differs", line(f"{difference['where']} ({difference['rule']})", 300))
        field("Message", line(difference["message"], 300))
        field("Shortcut", line(difference["shortcut"], 300))
        field("Logged", line(difference["logged"], 300))
    if len(differences) > top:
        console.print(f"\n{len(differences) - top:,} more differ; --json lists them all.")


def _tallies(taken: Sequence["Replayed"]) -> list[Tally]:
    verdicts = Counter((each.route, each.rule, each.verdict) for each in taken)
    return [
        {
            "route": route,
            "rule": rule,
            "taken": count,
            "agrees": verdicts[route, rule, "agrees"],
            "differs": verdicts[route, rule, "differs"],
            "unknown": verdicts[route, rule, "unknown"],
        }
        for (route, rule), count in Counter((each.route, each.rule) for each in taken).most_common()
    ]


def _difference(replayed: "Replayed") -> Difference:
    exchange = replayed.exchange
    action = replayed.action
    assert action is not None
    calls = [f"{call.tool} {to_json(call.arguments)}" for calls in exchange.rounds[:1] for call in calls]
    return {
        "where": exchange.where,
        "message": exchange.text,
        "rule": replayed.rule,
        "shortcut": f"{action.tool} {to_json(action.tool_input)}"
        if action.tool
        else str(action.final_answer),
        "logged": "; ".join(calls) or str(exchange.answer),
    }
