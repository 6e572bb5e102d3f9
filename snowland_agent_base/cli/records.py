"""What `snowland approvals` and `snowland effects` share: reaching a ledger, and showing its records."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import ConfigurationError, InputError
from .support import console, load_object, shown

if TYPE_CHECKING:
    from ..graph import GraphAgent
    from ..store import Ledger

Target = Annotated[
    str, typer.Argument(help="An agent as module:name, or its database: sqlite:///file.db, postgresql://….")
]
Thread = Annotated[str | None, typer.Option("--thread", "-t", help="Only this thread.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def is_database(target: str) -> bool:
    return "://" in target or ":" not in target or Path(target).is_file()


@contextmanager
def opened_agent(target: str) -> Iterator["GraphAgent"]:
    from ..graph import GraphAgent

    agent = load_object(target)
    if not isinstance(agent, GraphAgent):
        raise ConfigurationError(
            f"{target} is not a GraphAgent, so it keeps no records to be read from here."
        )
    with agent:
        if not agent.ledger.database.shared:
            raise ConfigurationError(
                f"{target} keeps its records in memory, where no other process sees them. "
                'Give it checkpointer="sqlite:///agent.db".'
            )
        yield agent


@contextmanager
def opened_ledger(target: str) -> Iterator["Ledger"]:
    from ..store import Ledger

    if not is_database(target):
        with opened_agent(target) as agent:
            yield agent.ledger
        return
    with closing(Ledger(target)) as ledger:
        # A mistyped address must not pass for an empty queue, nor be given tables.
        if not ledger.database.version("ledger"):
            where = getattr(ledger.database, "path", "That database")
            raise ConfigurationError(f"{where} holds no ledger. Name the agent's database, or module:agent.")
        yield ledger


def parsed_json(text: str, option: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{option} must be JSON: {error}.") from None


def print_records(records: Sequence[Mapping[str, object]], details: Sequence[str]) -> None:
    """A block for each, as a table would cut or fold the ids and arguments that people must read exactly."""
    for record in records:
        console.print(
            f"{record['id']}  {_line(record['tool'])} {shown(record['tool_input'])}", soft_wrap=True
        )
        given = (key for key in details if record[key] is not None)
        text = "  ".join(f"{key.removesuffix('_id')}: {_detail(key, record[key])}" for key in given)
        console.print(f"    {text}", style="dim", soft_wrap=True)


def _detail(key: str, value: object) -> str:
    if key.endswith("_at") and isinstance(value, int | float):
        return datetime.fromtimestamp(min(value, 2**35)).astimezone().isoformat(" ", "seconds")
    return _line(value)


def _line(value: object) -> str:
    """With a line break, a customer's text could pose as another record."""
    return " ".join(shown(value).split())
