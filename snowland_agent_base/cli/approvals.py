"""`snowland approvals`: see what waits for a decision, and decide it, beside a running service."""

import getpass
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer

from ..core.errors import ApprovalError, ConfigurationError, InputError
from .records import (
    AsJson,
    Target,
    Thread,
    is_database,
    opened_agent,
    opened_ledger,
    parsed_json,
    print_records,
)
from .support import console, print_json, shown

if TYPE_CHECKING:
    from ..core.plain import JsonObject
    from ..graph import GraphAgent
    from ..state.records import ApprovalRecord, Decision, Observation
    from ..wiring.approving import Ballot

app = typer.Typer(help="List, approve and reject the calls that wait for a person.", no_args_is_help=True)

Agent = Annotated[str, typer.Argument(help="The agent that asked, as module:name. The call runs here.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The approval's id, from `snowland approvals list`.")]
Approver = Annotated[str | None, typer.Option("--by", help="Who decides. By default, your login name.")]
Reason = Annotated[str | None, typer.Option(help="Kept with the decision; the model may pass it on.")]

Roles = Annotated[
    list[str] | None, typer.Option("--role", help="A role of whoever decides. Repeat it for more.")
]
Version = Annotated[
    int | None,
    typer.Option(help="The version that you looked at. The vote is refused if it was edited since."),
]

_PENDING = (
    "edited_input",
    "role",
    "votes",
    "version",
    "thread_id",
    "user_id",
    "agent",
    "created_at",
    "expires_at",
)
_PAST = ("status", "outcome", "approver", "decided_at", "edited_input", "reason", "thread_id", "user_id")


@app.command("list")
def list_approvals(
    target: Target,
    thread: Thread = None,
    past: Annotated[bool, typer.Option("--past", help="Those that are closed, the latest first.")] = False,
    user: Annotated[str | None, typer.Option(help="Only this customer's.")] = None,
    roles: Annotated[list[str] | None, typer.Option("--role", help="Only what this role may decide.")] = None,
    search: Annotated[str | None, typer.Option(help="Whole words of the arguments, ids or names.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="By default all, or 100 past.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the approvals that wait, the oldest first."""
    from ..core.inputs import checked_id
    from ..store.approvals import ApprovalFilter
    from ..store.paging import MAX_PAGE

    wanted = ApprovalFilter(
        status="past" if past else "pending",
        thread_id=checked_id(thread, "--thread"),
        user_id=checked_id(user, "--user"),
        roles=roles or None,
        search=search,
    )
    with opened_ledger(target) as ledger:
        records = ledger.approvals.find(wanted, limit or (100 if past else MAX_PAGE))
    if as_json:
        print_json(records)
    elif records:
        _print(records)
    else:
        console.print("No past approvals." if past else "No approvals are pending.")


def _print(records: Sequence["ApprovalRecord"]) -> None:
    for record in records:
        voters = ", ".join(str(vote["approver"]) for vote in record["votes"] if vote["approver"])
        if record["status"] != "pending":
            print_records([{**record, "approver": voters or record["approver"]}], _PAST)
            continue
        votes = f"{len(record['votes'])} of {record['count']} {voters}" if record["count"] > 1 else None
        print_records([{**record, "votes": votes}], _PENDING)


@app.command()
def approve(
    agent: Agent,
    approval_id: Id,
    edit: Annotated[
        str | None, typer.Option(help='Arguments to change, as JSON: {"amount": 50}. The others stay.')
    ] = None,
    reason: Reason = None,
    by: Approver = None,
    roles: Roles = None,
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Vote for a call. With enough votes it runs, as its customer. Exits with 1 if it then fails."""
    changes = None if edit is None else parsed_json(edit, "--edit")
    if not isinstance(changes, dict | None) or (edit is not None and changes is None):
        raise InputError('--edit must be a JSON object, such as {"amount": 50}.')
    ballot = _ballot(approval_id, by, roles, version)
    _decide(agent, {"approved": True, "reason": reason}, changes, ballot, as_json)


@app.command()
def reject(
    agent: Agent,
    approval_id: Id,
    reason: Reason = None,
    by: Approver = None,
    roles: Roles = None,
    as_json: AsJson = False,
) -> None:
    """Reject a call, and let the agent answer its customer."""
    _decide(
        agent, {"approved": False, "reason": reason}, None, _ballot(approval_id, by, roles, None), as_json
    )


@app.command()
def withdraw(agent: Agent, approval_id: Id, as_json: AsJson = False) -> None:
    """Take a request back for its customer, who is told so."""
    with _deciding_agent(agent) as opened:
        record = opened.withdraw(approval_id)
    if as_json:
        print_json(record)
    else:
        _print([record])


def _ballot(approval_id: str, by: str | None, roles: list[str] | None, version: int | None) -> "Ballot":
    return {"approval_id": approval_id, "approver": by or login(), "roles": roles or (), "version": version}


def _deciding_agent(target: str) -> AbstractContextManager["GraphAgent"]:
    if is_database(target):
        raise ConfigurationError(
            "A decision goes on with the customer's turn, so it needs the agent: name it as module:agent."
        )
    return opened_agent(target)


class _Report(TypedDict):
    approval: "ApprovalRecord"
    outcome: "Observation | None"
    answer: str | None
    pending: list["ApprovalRecord"]


def _decide(
    target: str, decision: "Decision", changes: "JsonObject | None", ballot: "Ballot", as_json: bool
) -> None:
    from ..core.inputs import required_id

    approval_id = required_id(ballot["approval_id"], "ID")
    with _deciding_agent(target) as agent:
        before = agent.get_approval(approval_id)
        if before is None:
            raise ApprovalError.not_open(approval_id, None)
        if changes is not None:
            decision["tool_input"] = (before["edited_input"] or before["tool_input"]) | changes
        if ballot["version"] is None:
            ballot["version"] = before["version"]
        stream = agent.resume(decision, before["thread_id"], **ballot)
        record = agent.get_approval(approval_id) or before
    seen = (event for event in stream if event["type"] == "observation" and event["id"] == approval_id)
    outcome = next((event["observation"] for event in seen), None)
    refusal = record["refusal"]
    if refusal and record["status"] == "pending" and record["version"] > before["version"] + bool(changes):
        outcome = {"success": False, "name": record["tool"], "result": None, "error": refusal["error"]}
    result = stream.output
    report = _Report(approval=record, outcome=outcome, answer=result["answer"], pending=result["approvals"])
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if decision["approved"] and outcome is not None and not outcome["success"]:
        raise typer.Exit(1)


def _print_report(report: _Report) -> None:
    record = report["approval"]
    outcome = report["outcome"]
    if record["status"] != "pending":
        _print([record])
    if record["status"] != "rejected" and outcome is not None:
        console.print(_worded(outcome), soft_wrap=True)
    if report["answer"] is not None:
        console.print(f"Answer: {shown(report['answer'])}", soft_wrap=True)
    if report["pending"]:
        console.print("This turn still waits for:")
        _print(report["pending"])


def _worded(outcome: "Observation") -> str:
    if outcome["success"]:
        return f"Result: {shown(outcome['result'])}"
    label = "Outcome unknown" if outcome.get("status") == "unknown" else "Failed"
    return f"{label}: {shown(outcome['error'])}"


def login() -> str | None:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return getpass.getuser()
    return None
