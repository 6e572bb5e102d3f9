"""`snowland doctor`: what is installed and configured, and how to mend what is not."""

import platform
import sqlite3
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from .. import __version__
from ..core.errors import ConfigurationError, SnowlandError, describe
from . import spacy_models
from .support import DISTRIBUTION, console, required_distributions
from .transcript import counted, duration, own_screen, row

if TYPE_CHECKING:
    from ..llm import ModelChoice

# What each extra is for, and the modules that show it to be there.
_EXTRAS = {
    "local": ("models without a key", ("torch", "transformers", "sentence_transformers")),
    "server": ("snowland serve", ("fastapi", "uvicorn")),
    "postgres": ("conversations in Postgres", ("psycopg", "psycopg_pool", "langgraph.checkpoint.postgres")),
    "documents": ("PDF, Word and HTML files", ("markitdown",)),
    "openai": ("OpenAI's Responses API", ("langchain_openai",)),
    "anthropic": ("Anthropic's models", ("langchain_anthropic",)),
    "flask": ("the Flask blueprint", ("flask",)),
    "mcp": ("MCP tools", ("mcp",)),
    "otel": ("OpenTelemetry spans", ("opentelemetry.sdk",)),
    "community": ("langchain-community's classes", ("langchain_community",)),
}
_CALL_SECONDS = 20


class Finding(NamedTuple):
    """Only a `problem` stops an agent from answering; a `note` is something to know or to add."""

    verdict: Literal["ok", "note", "problem"]
    text: str


def command(
    call: Annotated[bool, typer.Option("--call", help="Also send each model one short request.")] = False,
    fix: Annotated[bool, typer.Option("--fix", help="First try to install spaCy's models.")] = False,
) -> None:
    """Show what is installed and configured, and how to mend what is not."""
    problems = 0
    with own_screen():
        if fix:
            spacy_models.install()
        for title, findings in (
            ("Installation", _installation()),
            ("Models", _models(call)),
            ("Entities", _spacy_models(fix)),
            ("Extras", _extras()),
        ):
            console.print(title, style="bold")
            for finding in findings:
                row(*finding)
                problems += finding.verdict == "problem"
            console.print()
        if problems:
            console.print(f"{counted(problems, 'problem')} to mend.", style="bold red")
            raise typer.Exit(1)
        untried = "" if call else " No model was contacted; --call tries them."
        console.print(f"Ready for `snowland demo`.{untried}")


def _has(*modules: str) -> bool:
    try:
        return all(find_spec(module) is not None for module in modules)
    except ModuleNotFoundError:  # A parent package is missing.
        return False


def _install(extra: str) -> str:
    return f'run pip install ".[{extra}]" in the checkout'


def _installation() -> Iterator[Finding]:
    yield Finding("ok", f"{DISTRIBUTION} {__version__}, on Python {platform.python_version()}")
    if sqlite3.sqlite_version_info < (3, 35):
        remedy = "use a Python that was built with a newer one"
        yield Finding("problem", f"SQLite is {sqlite3.sqlite_version}, and 3.35 is needed: {remedy}.")
    if not _is_installed(DISTRIBUTION):
        yield Finding("note", "The package is not installed, only on the path: run pip install .")
        return
    needed = required_distributions()
    if missing := [name for name in needed if not _is_installed(name)]:
        yield Finding("problem", f"Missing {', '.join(missing)}: run pip install . in the checkout.")
    else:
        yield Finding("ok", f"All {len(needed)} required packages are installed")


def _is_installed(distribution: str) -> bool:
    return any(True for _ in metadata.distributions(name=distribution))


def _models(call: bool) -> Iterator[Finding]:
    from ..llm import choose_embedding, choose_llm
    from ..llm.providers import KEY_VARIABLES, setting

    yield _model("Chat", choose_llm, _ask if call else None)
    found = _model("Embedding", choose_embedding, _embed if call else None)
    if found.verdict == "problem":
        found = Finding("note", f"{found.text} Without an embedding, memory ranks by words alone.")
    yield found
    if not setting("SNOWLAND_MODEL"):
        if setting("SNOWLAND_BASE_URL"):
            yield Finding(
                "note", "SNOWLAND_BASE_URL is not used for chat until SNOWLAND_MODEL names a model."
            )
        for provider, variable in KEY_VARIABLES.items():
            if provider != "dashscope" and setting(variable):
                yield Finding("note", f"{variable} is not used until you set SNOWLAND_MODEL={provider}:NAME.")


def _model(role: str, choose: Callable[[], "ModelChoice"], attempt: Callable[[], None] | None) -> Finding:
    try:
        choice = choose()
        role = f"{role}: {choice}"
        finding = _local(choice.model) if choice.provider == "local" else _hosted(choice)
        if attempt is not None:
            started = time.perf_counter()
            attempt()
            finding = Finding("ok", f"It answered in {duration(time.perf_counter() - started)}.")
    except Exception as error:  # Each provider has errors of its own.
        finding = Finding("problem", str(error) if isinstance(error, SnowlandError) else describe(error))
    return Finding(finding.verdict, f"{role}\n{finding.text}")


def _local(name: str) -> Finding:
    from ..llm.local.hub import folder_at_hand

    if not _has(*_EXTRAS["local"][1]):
        raise ConfigurationError(
            f"It needs the 'local' extra: {_install('local')}, or set DASHSCOPE_API_KEY or SNOWLAND_MODEL."
        )
    if folder := folder_at_hand(name):
        size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        return Finding("ok", f"It is on disk ({size / 1e9:.1f} GB).")
    return Finding("note", "It is not on disk yet; its first use downloads it from Hugging Face.")


def _hosted(choice: "ModelChoice") -> Finding:
    from ..llm import build_llm
    from ..llm.providers import find_key

    if choice.base_url is None:
        build_llm(f"{choice.provider}:{choice.model}")  # Only LangChain knows which package that takes.
        return Finding("ok", "The provider's package is installed.")
    if find_key(None, choice.key_variable):
        return Finding("ok", f"The key is in {choice.key_variable}.")
    return Finding("ok", "No key is sent.")


def _ask() -> None:
    from ..llm import build_llm

    build_llm(max_tokens=16, timeout=_CALL_SECONDS, max_retries=0).invoke("Say OK.")


def _embed() -> None:
    from ..llm import build_embedding

    build_embedding().embed_query("OK")


def _spacy_models(tried: bool) -> Iterator[Finding]:
    from ..perception.ner import DEFAULT_MODELS

    missing = spacy_models.missing()
    for name in DEFAULT_MODELS.values():
        if name not in missing:
            yield Finding("ok", name)
    if missing:
        yield Finding("note", spacy_models.absence(missing, tried))


def _extras() -> Iterator[Finding]:
    for extra, (use, modules) in _EXTRAS.items():
        if _has(*modules):
            yield Finding("ok", f"{extra}, for {use}")
        else:
            yield Finding("note", f"{extra}, for {use}, is missing: {_install(extra)}.")
