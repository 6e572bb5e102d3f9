"""`snowland memory`: see, export and erase what an agent remembers, and mend it after a change of model."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import ConfigurationError, InputError
from .outputs import private_file
from .support import console, load_object, print_json, shown

if TYPE_CHECKING:
    from ..memory import VectorMemory

app = typer.Typer(help="List, export, erase and reindex what an agent remembers.", no_args_is_help=True)

Target = Annotated[
    str, typer.Argument(help="An agent or VectorMemory as module:name, a memory folder, or a server's URL.")
]
User = Annotated[str | None, typer.Option("--user", "-u", help="The user whose memories are meant.")]
Anonymous = Annotated[bool, typer.Option("--anonymous", help="The memories of runs that had no user_id.")]
Collection = Annotated[str | None, typer.Option(help="The collection in a folder or on a server.")]


@app.command("list")
def list_memories(
    target: Target,
    user: User = None,
    anonymous: Anonymous = False,
    collection: Collection = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a user's memories or, with no user, how many each user has."""
    from rich.table import Table

    with _opened(target, collection) as memory:
        if user is None and not anonymous:
            columns = ["user_id", "memories"]
            rows = [dict(zip(columns, pair, strict=True)) for pair in memory.users().items()]
        else:
            columns = ["id", "date", "text"]
            rows = memory.list(_one_user(user, anonymous))
    if as_json:
        print_json(rows)
    elif not rows:
        console.print("No memories.")
    else:
        table = Table(box=None)
        for column in columns:
            table.add_column(column, overflow="fold", no_wrap=column != "text")
        for row in rows:
            table.add_row(*("(anonymous)" if row[key] is None else shown(row[key]) for key in columns))
        console.print(table)


@app.command()
def export(
    target: Target,
    user: User = None,
    anonymous: Anonymous = False,
    collection: Collection = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")] = None,
) -> None:
    """Print all that is held on a user, as JSON."""
    user_id = _one_user(user, anonymous)
    with _opened(target, collection) as memory:
        document = memory.export(user_id)
    if output is None:
        print_json(document)
        return
    with private_file(output) as file:
        json.dump(document, file, ensure_ascii=False, indent=2)
    console.print(f"Memories written to {shown(str(output))}: {len(document['memories'])}.")


@app.command()
def forget(
    target: Target,
    user: User = None,
    anonymous: Anonymous = False,
    collection: Collection = None,
    ids: Annotated[list[str] | None, typer.Option("--id", help="Erase only this memory. Repeatable.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase a user's memories. This cannot be undone."""
    user_id = _one_user(user, anonymous)
    with _opened(target, collection) as memory:
        if not ids and not yes:
            whose = "runs with no user" if user_id is None else shown(user_id)
            typer.confirm(f"Erase all memories of {whose}?", abort=True)
        count = memory.delete(ids, user_id=user_id) if ids else memory.forget(user_id)
    console.print(f"Memories erased: {count}.")


@app.command()
def reindex(
    target: Target,
    collection: Collection = None,
    embedding: Annotated[
        str | None,
        typer.Option(help="For a folder or a URL: the model, as build_embedding names it, or 'none'."),
    ] = None,
) -> None:
    """Embed every memory again with the agent's present model. An interruption loses nothing."""
    from rich.progress import MofNCompleteColumn, Progress

    if _is_place(target) == (embedding is None):
        raise ConfigurationError(
            "Name the agent as module:name, which brings its model; or a folder or URL and --embedding."
        )
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
    with _opened(target, collection, embedding) as memory, bar:
        task = bar.add_task("Reindexing", total=None)
        count = memory.reindex(lambda done, total: bar.update(task, completed=done, total=total))
    console.print(f"Memories reindexed: {count}.")


def _one_user(user: str | None, anonymous: bool) -> str | None:
    if (user is None) != anonymous:
        raise InputError("Say whose memories: either --user ID, or --anonymous for runs with no user_id.")
    return user


def _is_place(target: str) -> bool:
    return target.startswith(("http://", "https://")) or Path(target).is_dir() or ":" not in target


@contextmanager
def _opened(target: str, collection: str | None, model: str | None = None) -> Iterator["VectorMemory"]:
    with closing(_at(target, collection, model) if _is_place(target) else _of(target, collection)) as memory:
        yield memory


def _at(place: str, collection: str | None, model: str | None) -> "VectorMemory":
    from ..memory.vector import DEFAULT_COLLECTION, VectorMemory

    served = place.startswith(("http://", "https://"))
    if not served and not Path(place, "chroma.sqlite3").is_file():
        raise ConfigurationError(f"{place} is not a memory folder. Name one, or an agent as module:name.")
    embedding = None
    if model not in (None, "none"):
        from ..llm import build_embedding

        embedding = build_embedding(model)
    name = collection or DEFAULT_COLLECTION
    return VectorMemory(embedding, None, name, place) if served else VectorMemory(embedding, place, name)


def _of(target: str, collection: str | None) -> "VectorMemory":
    from ..memory import VectorMemory

    if collection is not None:
        raise ConfigurationError("--collection goes with a folder or a URL; an agent names its own.")
    found = load_object(target)
    memory = getattr(found, "memory", found)
    if not isinstance(memory, VectorMemory):
        raise ConfigurationError(f"{target} is not a VectorMemory, nor an agent that has one.")
    if memory.persist_directory is None and memory.url is None:
        raise ConfigurationError(
            f"The memory of {target} lasts only as long as its process. Give it a persist_directory or a url."
        )
    return memory
