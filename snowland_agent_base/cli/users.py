"""`snowland users`: list a customer's conversations, export all that is kept of them, or erase it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import ConfigurationError
from .outputs import private_file
from .records import AsJson, is_database, opened_agent
from .support import console, print_json, shown

if TYPE_CHECKING:
    from ..graph import GraphAgent

app = typer.Typer(help="List, export and erase a customer's data.", no_args_is_help=True)

Agent = Annotated[str, typer.Argument(help="The agent, as module:name.")]
User = Annotated[str, typer.Argument(metavar="USER", help="The user's id.")]


@app.command()
def threads(
    agent: Agent,
    user: User,
    limit: Annotated[int, typer.Option(help="How many to show.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show a user's conversations, the latest first."""
    with _opened(agent) as opened:
        records = opened.threads(user, limit)
    if as_json:
        print_json(records)
        return
    for record in records:
        when = datetime.fromtimestamp(record["updated_at"]).astimezone().isoformat(" ", "seconds")
        line = f"{record['thread_id']}  {when}  {record['status']:7}  {record['title']}"
        console.print(" ".join(shown(line).splitlines()), soft_wrap=True)
    if not records:
        console.print("No conversations.")


@app.command()
def export(
    agent: Agent,
    user: User,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")] = None,
) -> None:
    """Print all that the agent keeps of a user, as JSON."""
    with _opened(agent) as opened:
        document = opened.export_user(user)
    if output is None:
        print_json(document)
        return
    with private_file(output) as file:
        json.dump(document, file, ensure_ascii=False, indent=2)


@app.command()
def erase(
    agent: Agent, user: User, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Erase all that a user said and was told. The audit keeps their payments, without the arguments."""
    with _opened(agent) as opened:
        if not yes:
            typer.confirm(f"Erase all the data of {shown(user)} for good?", abort=True)
        erased = opened.erase_user(user)
    console.print(f"Erased {shown(user)}. Conversations removed: {len(erased)}.")


@contextmanager
def _opened(target: str) -> Iterator["GraphAgent"]:
    if is_database(target):
        raise ConfigurationError(
            "Name the agent, as module:name. Its database alone would leave out its memory and its journal."
        )
    with opened_agent(target) as agent:
        yield agent
