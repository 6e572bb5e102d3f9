"""`snowland skills`: list, check, try out and start skills."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from ..skills import Diagnostic, SkillError, SkillRegistry
from .support import console, print_json, shown

if TYPE_CHECKING:
    from ..skills.matching import Ranking

app = typer.Typer(help="List, check, try out and start skills.", no_args_is_help=True)

Folders = Annotated[
    list[Path] | None,
    typer.Argument(
        help="Folders of skills. By default ./skills and the standard folders.", show_default=False
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_INSTRUCTIONS = """
# {title}

1. Ask for whatever you need and do not yet know.
2. Do the task, one step at a time.
3. Say what you did, and what happens next.

<!-- Replace these steps with your own. Long material goes in references/, programs in scripts/. -->
"""


@app.command("list")
def list_skills(folders: Folders = None, as_json: AsJson = False) -> None:
    """Show the skills that an agent would load."""
    registry = _load(folders)
    rows: list[dict[str, Any]] = [
        {"name": s.name, "description": s.description, "path": str(s.path), "files": s.list_resources()}
        for s in registry
    ]
    if as_json:
        print_json(rows)
        return
    table = _table("Name", "Files", "Description")
    for row, skill in zip(rows, registry, strict=True):
        note = f" (only by /{skill.name})" if skill.disable_model_invocation else ""
        table.add_row(shown(skill.name), str(len(row["files"])), shown(skill.description + note))
    console.print(table if rows else "No skill was loaded. Start one with: snowland skills new NAME")


@app.command()
def lint(folders: Folders = None, as_json: AsJson = False) -> None:
    """Check skills strictly. Any finding, even a warning, makes the exit code 1."""
    from ..skills.lint import lint as check

    results = [check(folder) for folder in _folders(folders)]
    problems = [problem for _, found in results for problem in found]
    if as_json:
        print_json([_as_dict(problem) for problem in problems])
    else:
        for problem in problems:
            console.print(shown(str(problem)), soft_wrap=True)
        console.print(f"Skills checked: {sum(count for count, _ in results)}. Problems: {len(problems)}.")
    raise typer.Exit(1 if problems else 0)


@app.command()
def match(
    text: Annotated[str, typer.Argument(help="A user's message.")],
    folders: Folders = None,
    top_k: Annotated[int, typer.Option(min=1, help="How many candidates to show.")] = 5,
    embedding: Annotated[str | None, typer.Option(help="An embedding model, as for build_embedding.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show which skills a message activates, and why."""
    ranking = _load(folders, embedding).explain(text, top_k)
    if as_json:
        print_json(ranking.to_dict())
    else:
        print_ranking(ranking)


def print_ranking(ranking: "Ranking") -> None:
    table = _table("Skill", "Score", "Closeness", "Activates by", "Shared words")
    for each in ranking.candidates:
        closeness = "-" if each.closeness is None else f"{each.closeness:.1f}"
        terms = shown(" ".join(each.terms))
        table.add_row(shown(each.skill.name), f"{each.score:.2f}", closeness, each.reason or "-", terms)
    if ranking.candidates:
        console.print(table)
    if ranking.error:
        console.print(shown(f"The embedding failed, so only words count: {ranking.error}"))
    by_meaning = f" or a closeness of {ranking.closeness_threshold:g}" if ranking.closeness_threshold else ""
    names = ", ".join(skill.name for skill in ranking.matches) or "none"
    console.print(shown(f"Activated: {names}. A skill needs a score of {ranking.threshold:.2f}{by_meaning}."))


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="Lower-case letters, digits and hyphens.")],
    folder: Annotated[Path, typer.Argument(help="Where the skill's folder is made.")] = Path("skills"),
    description: Annotated[str | None, typer.Option(help="What it does, and when to use it.")] = None,
) -> None:
    """Start a skill: a folder with a SKILL.md to fill in."""
    import yaml

    from ..skills.parser import LONGEST, name_problem

    if problem := name_problem(name):
        raise SkillError(problem)
    topic = name.replace("-", " ")
    description = " ".join((description or "").split()) or f"Use when the user asks about {topic}."
    if len(description) > LONGEST["description"]:
        raise SkillError(f"The format allows a description of {LONGEST['description']:,} characters.")
    fields = yaml.safe_dump(
        {"name": name, "description": description}, allow_unicode=True, sort_keys=False, width=2000
    )
    file = folder / name / "SKILL.md"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8", newline="\n") as out:
            out.write(f"---\n{fields}---\n{_INSTRUCTIONS.format(title=topic.capitalize())}")
    except FileExistsError as error:
        raise SkillError(f"{error.filename} already exists, and was left as it is.") from None
    except OSError as error:
        raise SkillError(f"Cannot write {file}: {error.strerror}.") from error
    console.print(
        shown(f"Wrote {file}. Edit it, then run: snowland skills lint {file.parent}"), soft_wrap=True
    )


def _folders(given: list[Path] | None) -> list[Path]:
    from ..skills.discovery import standard_folders

    folders = given or [path for path in (Path("skills"), *standard_folders(Path.cwd())) if path.is_dir()]
    if not folders:
        raise SkillError("There is no ./skills folder. Name a folder, or run: snowland skills new NAME")
    return folders


def _load(folders: list[Path] | None, embedding: str | None = None) -> SkillRegistry:
    """What is wrong with a skill is logged, so it goes to the error stream."""
    found = _folders(folders)
    model = None
    if embedding:
        from ..llm import build_embedding

        model = build_embedding(embedding)
    registry = SkillRegistry(model)
    for folder in found:
        registry.load_directory(folder)
    return registry


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading == headings[0])
    return table


def _as_dict(problem: Diagnostic) -> dict[str, Any]:
    return {
        "level": problem.level,
        "path": str(problem.path),
        "line": problem.line,
        "message": problem.message,
    }
