"""The `snowland` command."""

import os
import sys
from importlib import import_module

import typer

from ..core.errors import SnowlandError
from ..core.text import printable

# Each is a module of this package, with a function `command` or a Typer `app`.
_COMMANDS = ("new", "demo", "chat", "doctor", "serve", "explain", "eval", "learn", "replay")
_GROUPS = ("approvals", "effects", "skills", "intents", "memory", "users", "journal")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Agents for real customers and real money, in English and Chinese.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in _COMMANDS + _GROUPS:
        module = import_module(f".{name}", __name__)
        if name in _GROUPS:
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.command)
    return app


def main() -> None:
    """Errors that a user can mend are one sentence; `SNOWLAND_DEBUG=1` shows their traceback."""
    try:
        build_app()(prog_name="snowland")
    except Exception as error:
        from_model = any(kind.__name__ == "ModelError" for kind in type(error).__mro__)
        if os.environ.get("SNOWLAND_DEBUG") or not (from_model or isinstance(error, SnowlandError | OSError)):
            raise
        sys.exit(f"Error: {printable(str(error))}")
