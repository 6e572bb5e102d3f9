"""`snowland learn`: shortcuts from old logs."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import ConfigurationError, InputError
from .progress import progress
from .support import console, print_json, shown
from .tables import line, print_routines, section
from .transcript import counted, load_agent

if TYPE_CHECKING:
    from ..learning.grouping import Group
    from ..learning.logs import Exchange

Logs = Annotated[list[Path], typer.Argument(help="Conversations, as OpenAI-style JSON Lines, CSV or xlsx.")]
_STUDIED_AT_ONCE = 5_000
_SHOWN_GROUPS = 20
_DRAFTS = ("intents.yaml", "faqs.yaml")
_REVIEW = "# Drafted from old conversations. Read every line before you use it: customers wrote these.\n"


def command(
    logs: Logs,
    agent: Annotated[
        str | None, typer.Option(help="module:name or file.py:name, whose Apprentice is seeded.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the drafts.")] = Path(
        "learned"
    ),
    embedding: Annotated[
        str | None, typer.Option(help="Group by meaning, with this embedding model.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
) -> None:
    """Seed an agent's apprentice from logs that hold tool calls, or draft intents and FAQs to review."""
    exchanges = read_all(logs)
    has_calls = any(exchange.rounds for exchange in exchanges)
    if agent and has_calls:
        _seed(agent, exchanges, as_json)
        return
    if agent:
        typer.echo("These logs hold no tool calls, so there is nothing to seed an apprentice with.", err=True)
    elif has_calls:
        typer.echo("These logs hold tool calls. Add --agent module:name to seed its apprentice.", err=True)
    _draft(exchanges, output, embedding, as_json)


def read_all(logs: Sequence[Path]) -> list["Exchange"]:
    from ..learning.logs import read_logs

    with progress("Reading"):
        return [exchange for path in logs for exchange in read_logs(path)]


def _seed(target: str, exchanges: Sequence["Exchange"], as_json: bool) -> None:
    from ..learning import apprentice_of
    from ..learning.rehearsal import seed

    with closing(load_agent(target)) as agent:
        apprentice = apprentice_of(getattr(agent.decision, "rules", ()))
        if apprentice is None:
            raise ConfigurationError(f"{target} has no apprentice: add agent.add_rule(Apprentice()).")
        agent.check()
        if not apprentice.is_durable:
            raise ConfigurationError(
                f"{target} keeps its lessons in memory, so they would be lost when this command ends. "
                'Give it a database, or use Apprentice(ledger="sqlite:///lessons.db").'
            )
        seeded = 0
        with progress("Learning") as advance:
            for done, exchange in enumerate(exchanges, 1):
                seeded += seed(agent, apprentice, exchange)
                advance(done, len(exchanges))
                if done % _STUDIED_AT_ONCE == 0:
                    apprentice.study()
        with progress("Studying"):
            apprentice.study()
        routines = apprentice.routines()
    if as_json:
        print_json({"messages": len(exchanges), "seeded": seeded, "routines": routines})
    else:
        console.print(f"Learned from {seeded:,} of {len(exchanges):,} messages.")
        print_routines(routines)


def _draft(exchanges: Sequence["Exchange"], folder: Path, model: str | None, as_json: bool) -> None:
    from ..learning.grouping import MIN_GROUP, group_messages
    from ..llm import build_embedding

    for name in _DRAFTS:
        if (folder / name).exists():  # Someone may have spent an hour reviewing it.
            raise InputError(f"{folder / name} exists already. Choose another --output.")
    with progress("Grouping") as advance:
        groups = group_messages(exchanges, build_embedding(model) if model else None, advance)
    files = _write(groups, folder)
    if as_json:
        print_json(
            {"messages": len(exchanges), "groups": [each._asdict() for each in groups], "files": files}
        )
        return
    grouped = sum(group.messages for group in groups)
    console.print(f"{grouped:,} of {len(exchanges):,} messages fall into {counted(len(groups), 'group')}.")
    rows = [(g.name, f"{g.messages:,}", "yes" if g.faq else "", line(g.examples[0])) for g in groups]
    none = f"none that {MIN_GROUP} customers have written to"
    section("Largest groups", ("Intent", "Messages", "FAQ", "For example"), rows[:_SHOWN_GROUPS], none)
    if files:
        console.print(shown(f"\nWrote {' and '.join(files)}. Review before use."), soft_wrap=True)


def _write(groups: Sequence["Group"], folder: Path) -> list[str]:
    import yaml

    intents = {group.name: group.examples for group in groups}
    faqs = [group.faq for group in groups if group.faq]
    written = []
    for name, draft in zip(_DRAFTS, (intents, faqs), strict=True):
        if draft:
            folder.mkdir(parents=True, exist_ok=True)
            text = yaml.safe_dump(draft, allow_unicode=True, sort_keys=False, width=1_000)
            (folder / name).write_text(_REVIEW + text, encoding="utf-8")
            written.append(str(folder / name))
    return written
