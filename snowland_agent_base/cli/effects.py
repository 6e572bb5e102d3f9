"""`snowland effects`: see the writes whose outcome is unknown, and close them once someone has checked."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import InputError
from ..state.records import EffectRecord
from .approvals import login
from .records import AsJson, Target, Thread, is_database, opened_agent, opened_ledger, print_records
from .support import console, print_json

if TYPE_CHECKING:
    from ..state.records import EffectRecord

app = typer.Typer(help="List and settle the writes whose outcome is unknown.", no_args_is_help=True)


@app.command("list")
def list_effects(target: Target, thread: Thread = None, as_json: AsJson = False) -> None:
    """Show the writes that may or may not have happened. Each id is also the call's idempotency key."""
    from ..core.inputs import checked_id

    with opened_ledger(target) as ledger:
        effects = [effect.to_record() for effect in ledger.effects.unknown(checked_id(thread, "--thread"))]
    if as_json:
        print_json(effects)
    elif effects:
        print_records(effects, ("thread_id", "user_id", "created_at", "error"))
    else:
        console.print("No outcome is unknown.")


@app.command()
def settle(
    target: Target,
    effect_id: Annotated[str, typer.Argument(metavar="ID", help="From `snowland effects list`.")],
    happened: Annotated[bool, typer.Option("--happened", help="The write took place.")] = False,
    not_happened: Annotated[bool, typer.Option("--not-happened", help="It may be tried again.")] = False,
    result: Annotated[str | None, typer.Option(help="What the model is told, such as a receipt.")] = None,
    by: Annotated[str | None, typer.Option(help="Who checked. By default, your login name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record what became of a write. The agent then tells the customer and the model."""
    if happened == not_happened:
        raise InputError("Say what you found: either --happened or --not-happened.")
    if not_happened and result is not None:
        raise InputError("A write that did not happen has no --result.")
    effect = _settled(target, effect_id, happened, result, by or login())
    if as_json:
        print_json(effect)
    else:
        print_records([effect], ("status", "result", "thread_id", "user_id"))


def _settled(
    target: str, effect_id: str, happened: bool, result: str | None, by: str | None
) -> "EffectRecord":
    from ..core.inputs import checked_id
    from ..writes import settling

    checked_id(effect_id, "ID")
    if is_database(target):
        with opened_ledger(target) as ledger:
            return settling.settle(
                ledger.effects, effect_id, happened, result, checked_id(by, "--by")
            ).to_record()
    with opened_agent(target) as agent:  # Through the agent, so that its listeners hear of it.
        return agent.settle_effect(effect_id, happened=happened, result=result, by=by)
