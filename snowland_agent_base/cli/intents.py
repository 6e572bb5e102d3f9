"""`snowland intents`: learn intents from examples, and measure them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from ..core.errors import InputError
from ..core.plain import JsonObject
from .support import console, print_json, shown

if TYPE_CHECKING:
    from ..perception import PerceptionLayer
    from ..perception.evaluation import Evaluation

app = typer.Typer(help="Learn intents from examples, and measure them.", no_args_is_help=True)

OutOfScope = Annotated[Path | None, typer.Option(help="A file of messages that belong to no intent.")]
Embedding = Annotated[str | None, typer.Option(help="An embedding model, as build_embedding names it.")]
Precision = Annotated[float | None, typer.Option(help="The share of intents that should be right (0.98).")]


@app.command()
def train(
    examples: Annotated[Path, typer.Argument(help="YAML, Rasa NLU YAML, CSV, xlsx, JSON or JSON Lines.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to save.")] = Path("intents.model"),
    out_of_scope: OutOfScope = None,
    embedding: Embedding = None,
    precision: Precision = None,
) -> None:
    """Learn intents and save them, so that a server need not train when it starts."""
    from ..perception.storage import is_saved

    if output.exists() and not is_saved(output):
        raise InputError(f"{output} exists and is not a saved model. Choose another --output.")
    layer = _layer(examples, out_of_scope, embedding, precision)
    layer.save(output)
    count = len(layer.intent_names)
    console.print(shown(f"Saved {count} intents to {output}. The threshold is {layer.threshold:.3f}."))


@app.command()
def evaluate(
    source: Annotated[Path, typer.Argument(help="A file of examples, or a saved model.")],
    test: Annotated[Path | None, typer.Option(help="Labelled messages; else a fifth is held out.")] = None,
    out_of_scope: OutOfScope = None,
    embedding: Embedding = None,
    precision: Precision = None,
    plot: Annotated[Path | None, typer.Option(help="Also write the plot to this SVG file.")] = None,
    top: Annotated[int, typer.Option(min=0, help="How many confusions to list.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Print accuracy and the worst confusions, and plot precision against coverage."""
    from ..perception import plots
    from ..perception.evaluation import Evaluation, by_intent, split
    from ..perception.examples import read_examples
    from ..perception.storage import is_saved

    if plot and plot.suffix.lower() != ".svg":
        raise InputError(f"The plot is written as SVG: name it {plot.stem}.svg.")
    intents: Path | dict[str, list[str]] = source
    if test:
        cases = read_examples(test)
    elif is_saved(source):
        raise InputError("A saved model needs messages that it has not seen: give them with --test FILE.")
    else:
        learn, cases = split(read_examples(source))
        if not cases:
            raise InputError(f"{source} has too few examples to hold any out. Add more, or give --test FILE.")
        intents = by_intent(learn)
    layer = _layer(intents, out_of_scope, embedding, precision)
    evaluation = Evaluation(layer, cases)
    figures = _figures(layer, evaluation, top)
    if as_json:
        print_json(figures)
    else:
        _print(figures)
        console.print(plots.as_text(evaluation.curve(), evaluation.reached()), soft_wrap=True)
    if plot:
        plot.write_text(plots.as_svg(evaluation.curve(), evaluation.reached()), "utf-8")


def _layer(
    intents: Path | dict[str, list[str]],
    out_of_scope: Path | None,
    model: str | None,
    precision: float | None,
) -> "PerceptionLayer":
    from ..perception import PerceptionLayer
    from ..perception.storage import is_saved

    options: JsonObject = {} if precision is None else {"precision": precision}
    if model:
        from ..llm import build_embedding

        options["embedding"] = build_embedding(model)
    if isinstance(intents, Path) and is_saved(intents) and not out_of_scope:
        return PerceptionLayer.load(intents, **options)
    return PerceptionLayer(intents=intents, out_of_scope=out_of_scope or (), **options)


def _figures(layer: "PerceptionLayer", evaluation: "Evaluation", top: int) -> JsonObject:
    reached = evaluation.reached()
    return {
        "messages": len(evaluation.guesses),
        "out_of_scope": len(evaluation.guesses) - len(evaluation.in_scope),
        "never_learned": sorted({g.example.intent for g in evaluation.in_scope} - set(layer.intent_names)),
        "accuracy": evaluation.accuracy,
        "threshold": layer.threshold,
        "precision": reached.precision if reached else None,
        "coverage": reached.coverage if reached else 0.0,
        "confusions": [
            {
                "count": count,
                "expected": case.example.intent,
                "got": case.intent,
                "example": case.example.text,
            }
            for count, case in evaluation.confusions(top)
        ],
    }


def _print(figures: JsonObject) -> None:
    console.print("Tested on {messages:,} messages, {out_of_scope:,} of them out of scope.".format(**figures))
    if figures["never_learned"]:
        console.print(shown(f"Tested but never learned: {', '.join(figures['never_learned'])}."))
    console.print(
        "Accuracy: {accuracy:.1%} of in-scope messages, always picking an intent.".format(**figures)
    )
    outcome = "precision {precision:.1%}, coverage {coverage:.1%}" if figures["coverage"] else "no intents"
    console.print(("At the threshold of {threshold:.3f}: " + outcome + ".\n").format(**figures))
    if figures["confusions"]:
        table = Table(title="Worst confusions", title_justify="left", box=None)
        for heading in ("Count", "Expected", "Got", "For example"):
            table.add_column(heading, overflow="fold")
        for confusion in figures["confusions"]:
            table.add_row(*(shown(value)[:100] for value in confusion.values()))
        console.print(table, "")
