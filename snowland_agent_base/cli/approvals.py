"""`snowland approvals`: see what waits for a decision, and decide it, beside a running service."""

import getpass
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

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
    from ..state.records import Decision

app = typer.Typer(help="List, approve and reject the calls that wait for a person.", no_args_is_help=True)

Agent = Annotated[str, typer.Argument(help="The agent that asked, as module:name. The call runs here.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The approval's id, from `snowland approvals list`.")]
Approver = Annotated[str | None, typer.Option("--by", help="Who decides. By default, your login name.")]
Reason = Annotated[str | None, typer.Option(help="Kept with the decision; the model may pass it on.")]

_PENDING = ("thread_id", "user_id", "agent", "created_at", "expires_at")
_PAST = ("status", "approver", "decided_at", "edited_input", "reason", "thread_id", "user_id")


@app.command("list")
def list_approvals(
    target: Target,
    thread: Thread = None,
    past: Annotated[bool, typer.Option("--past", help="Those decided or expired, the latest first.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many, with --past.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show the approvals that wait, the oldest first."""
    from ..core.inputs import checked_id

    thread = checked_id(thread, "--thread")
    with opened_ledger(target) as ledger:
        records = ledger.approvals.decided(thread, limit) if past else ledger.approvals.pending(thread)
    if as_json:
        print_json(records)
    elif records:
        print_records(records, _PAST if past else _PENDING)
    else:
        console.print("No past approvals." if past else "No approvals are pending.")


@app.command()
def approve(
    agent: Agent,
    approval_id: Id,
    edit: Annotated[
        str | None, typer.Option(help='Arguments to change, as JSON: {"amount": 50}. The others stay.')
    ] = None,
    reason: Reason = None,
    by: Approver = None,
    as_json: AsJson = False,
) -> None:
    """Approve a call and run it, as its customer. Exits with 1 unless the call succeeded."""
    changes = None if edit is None else parsed_json(edit, "--edit")
    if edit is not None and not isinstance(changes, dict):
        raise InputError('--edit must be a JSON object, such as {"amount": 50}.')
    _decide(agent, approval_id, {"approved": True, "reason": reason}, changes, by, as_json)


@app.command()
def reject(
    agent: Agent, approval_id: Id, reason: Reason = None, by: Approver = None, as_json: AsJson = False
) -> None:
    """Reject a call, and let the agent answer its customer."""
    _decide(agent, approval_id, {"approved": False, "reason": reason}, None, by, as_json)


def _decide(
    target: str, approval_id: str, decision: "Decision", changes: Any, by: str | None, as_json: bool
) -> None:
    from ..core.inputs import required_id

    if is_database(target):
        raise ConfigurationError(
            "A decision goes on with the customer's turn, so it needs the agent: name it as module:agent."
        )
    with opened_agent(target) as agent:
        record = agent.get_approval(required_id(approval_id, "ID"))
        if record is None:
            raise ApprovalError.not_open(approval_id, None)
        if changes is not None:
            decision["tool_input"] = record["tool_input"] | changes
        stream = agent.resume(decision, record["thread_id"], approval_id=approval_id, approver=by or _login())
        record = agent.get_approval(approval_id) or record
    seen = (event for event in stream if event["type"] == "observation" and event["id"] == approval_id)
    outcome = next((event["observation"] for event in seen), None)
    report: dict[str, Any] = {"approval": record, "outcome": outcome, "answer": stream.output["answer"]}
    report["pending"] = stream.output["approvals"]
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if decision["approved"] and outcome is not None and not outcome["success"]:
        raise typer.Exit(1)


def _print_report(report: dict[str, Any]) -> None:
    record, outcome = report["approval"], report["outcome"]
    print_records([record], _PAST)
    if record["status"] == "approved" and outcome is not None:
        label = {"unknown": "Outcome unknown", "repeated": "Done earlier, not run again"}.get(
            outcome.get("status"), "Result" if outcome["success"] else "Failed"
        )
        detail = outcome["result"] if outcome["success"] else outcome["error"]
        console.print(f"{label}: {shown(detail)}", soft_wrap=True)
    if report["answer"] is not None:
        console.print(f"Answer: {shown(report['answer'])}", soft_wrap=True)
    if report["pending"]:
        console.print("This turn still waits for:")
        print_records(report["pending"], _PENDING)


def _login() -> str | None:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return getpass.getuser()
    return None
