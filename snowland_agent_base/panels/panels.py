"""Panels as an application and its agent reach them."""

import builtins
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

from ..core import waiting
from ..core.errors import ConfigurationError
from ..core.inputs import Id, checked_context, checked_id
from ..core.plain import JsonObject
from ..state.run import Run, current_run, owner_of
from ..state.turn import Turn
from ..store.database import open_database
from ..tools import Tool, ToolContext
from ..wiring.parts import AgentParts
from . import source, table
from .recipe import Recipe
from .store import Store

SHOWN_ROWS = 20  # Of a table, to the model.
_TRIAL_SECONDS = 600.0  # The tool that a panel reads has its own timeout and retries.


class _PanelTool(Tool):
    guesses_its_effect = False  # It changes only a dashboard, and is safe to repeat.


class Panels:
    """Recipes in `sqlite:///file`, a file's path or `postgresql://…`. They hold no business data.

    `transforms` names functions from a tool's result to rows, which the model can then choose.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        transforms: Mapping[str, Callable[..., object]] | None = None,
    ) -> None:
        if not isinstance(location, str | os.PathLike):
            raise ConfigurationError(f"Panels need a database URL or a path, not {type(location).__name__}.")
        if not isinstance(transforms, Mapping | None):
            raise ConfigurationError(f"`transforms` must be a dict of functions by name; got {transforms!r}.")
        self._transforms = dict(transforms or {})
        for name, function in self._transforms.items():
            if not callable(function) or inspect.iscoroutinefunction(function):
                raise ConfigurationError(
                    f"The transform {name!r} must be a plain function of a tool's result."
                )
        self._store = Store(open_database(location))
        self._agent: AgentParts | None = None

    def attach(self, agent: AgentParts) -> Self:
        """Give the agent its panel tools, and become its `panels`."""
        if self._agent is not None or agent.panels is not None:
            raise ConfigurationError(
                "An agent has one Panels, and a Panels one agent; they may share a database."
            )
        if taken := agent.wiring.tools.everything().keys() & source.PANEL_TOOLS:
            raise ConfigurationError(f"The agent already has a tool named {min(taken)}.")
        self._agent = agent
        agent.panels = self
        agent.wiring.join("panels", self)
        agent.wiring.closers.append(self.close)
        for tool in self._tools():
            agent.register_tool(tool)
        return self

    def list(self, user_id: Id | None, *, thread_id: Id | None = None) -> builtins.list[JsonObject]:
        """The user's panels, the oldest first: `id`, `created_at`, and the fields of the recipe.

        A guest has no `user_id`. Here and below, their panels are found by their `thread_id`.
        """
        owner = _owner(user_id, thread_id)
        return self._store_of(owner).describe(owner)

    def compute(
        self,
        panel_id: str,
        user_id: Id | None,
        *,
        thread_id: Id | None = None,
        context: Mapping[str, object] | None = None,
    ) -> JsonObject:
        """The panel from live data: `id`, `title`, `columns`, `rows`, and `total_rows` before the limit."""
        return waiting.finish(self.acompute(panel_id, user_id, thread_id=thread_id, context=context))

    async def acompute(
        self,
        panel_id: str,
        user_id: Id | None,
        *,
        thread_id: Id | None = None,
        context: Mapping[str, object] | None = None,
    ) -> JsonObject:
        """As `compute`, on an event loop."""
        if self._agent is None:
            raise ConfigurationError("Panels read through an agent's tools; call attach(agent) first.")
        owner = _owner(user_id, thread_id)
        recipe = await waiting.call(lambda: self._store_of(owner).get(owner, panel_id))
        turn = Turn(recipe.title, checked_context(context))
        wiring = self._agent.wiring
        session = wiring.store.detached(checked_id(thread_id, "thread_id"), checked_id(user_id, "user_id"))
        run = Run(wiring, session, turn)
        return await self._table(run, panel_id, recipe, is_new=False)

    def archive(self, panel_id: str, user_id: Id | None, *, thread_id: Id | None = None) -> None:
        """Take a panel off the user's dashboard."""
        owner = _owner(user_id, thread_id)
        self._store_of(owner).archive(owner, panel_id)
        if self._agent is not None:
            self._agent.wiring.caches.invalidate(owner or None)

    def export_user(self, user_id: str, thread_ids: Sequence[str]) -> builtins.list[JsonObject]:
        """The panels' part of `agent.export_user`, archived ones included."""
        return self._store.export(user_id)

    def erase_user(self, user_id: str, thread_ids: Sequence[str]) -> None:
        """The panels' part of `agent.erase_user`."""
        self._store.erase(user_id)

    def forget_guest(self, owner: str) -> None:
        """The panels' part of `agent.delete_thread`."""
        self._store.delete(owner)

    def close(self) -> None:
        """Close the connections. Closing the agent does this too."""
        self._store.close()

    def _store_of(self, owner: str) -> Store:
        """The store, with whatever panels this owner starts with."""
        return self._store

    async def _table(self, run: Run, panel_id: str, recipe: Recipe, *, is_new: bool) -> JsonObject:
        table.check_transform(recipe.transform, self._transforms)
        result = await source.read(run, recipe, is_new=is_new)
        built = await waiting.call(partial(table.build, recipe, result, self._transforms, is_new=is_new))
        return {"id": panel_id, "title": recipe.title, **built}

    def _tools(self) -> builtins.list[Tool]:
        async def create_panel(recipe: Recipe, context: ToolContext) -> JsonObject:
            run = _run()
            recipe = recipe.model_copy()
            panel_id = context.idempotency_key[:12]  # So that a repeated attempt makes no second panel.
            made = await self._table(run, panel_id, recipe, is_new=True)
            await waiting.call(self._store.add, run.owner or "", panel_id, recipe)
            return _preview(made)

        def list_panels() -> builtins.list[JsonObject]:
            """List the user's panels."""
            listed = self._store.describe(_run().owner or "")
            return [{key: each[key] for key in ("id", "title", "tool")} for each in listed]

        async def show_panel(panel_id: str) -> JsonObject:
            """Get the current rows of one of the user's panels."""
            run = _run()
            recipe = await waiting.call(self._store.get, run.owner or "", panel_id)
            return _preview(await self._table(run, panel_id, recipe, is_new=False))

        def archive_panel(panel_id: str) -> str:
            """Remove one of the user's panels from the dashboard."""
            self._store.archive(_run().owner or "", panel_id)
            return "Archived."

        own = {name: inspect.getdoc(function) or name for name, function in self._transforms.items()}
        choices = "; ".join(
            f"{name}: {text.splitlines()[0]}" for name, text in (table.BUILT_IN | own).items()
        )
        description = (
            "Add a table to the user's dashboard. It is recomputed from a read-only tool whenever it is "
            f"viewed. `transform` is one of these. {choices}"
        )
        return [
            _PanelTool("create_panel", create_panel, description=description, timeout=_TRIAL_SECONDS),
            Tool("list_panels", list_panels, effect="read"),
            Tool("show_panel", show_panel, effect="read", timeout=_TRIAL_SECONDS),
            _PanelTool("archive_panel", archive_panel),
        ]


def _owner(user_id: object, thread_id: object) -> str:
    return owner_of(checked_id(user_id, "user_id"), checked_id(thread_id, "thread_id")) or ""


def _run() -> Run:
    run = current_run()
    if run is None:
        raise ConfigurationError("The panel tools work only inside an agent's run, which names the user.")
    return run


def _preview(computed: JsonObject) -> JsonObject:
    return {**computed, "rows": computed["rows"][:SHOWN_ROWS]}
