"""The recipes in their database. Every statement names the owner."""

import json

from ..core.plain import JsonObject, plain, to_json
from ..core.text import storable
from ..store.database import Database, Row
from ..store.erasing import scrub
from .recipe import PanelError, PanelNotFoundError, Recipe

MAX_PANELS = 50

# Append a list to change the schema; never edit one that has been released.
# A live panel holds one of its owner's slots, so the limit holds however many processes insert at once.
MIGRATIONS = [
    [
        """CREATE TABLE snowland_panels (
            owner TEXT NOT NULL, id TEXT NOT NULL, slot INTEGER, recipe TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL, archived_at DOUBLE PRECISION,
            PRIMARY KEY (owner, id), UNIQUE (owner, slot))"""
    ]
]


def _described(row: Row) -> JsonObject:
    return {"id": row["id"], **json.loads(row["recipe"]), "created_at": row["created_at"]}


class Store:
    """`owner` is `Run.owner`, or "" where that is None."""

    def __init__(self, database: Database) -> None:
        database.install("panels", MIGRATIONS)
        self._database = database
        self._run = database.run

    def close(self) -> None:
        self._database.close()

    def export(self, owner: str) -> list[JsonObject]:
        rows = self._run("SELECT * FROM snowland_panels WHERE owner = ? ORDER BY created_at", (owner,))
        return [{**_described(row), "archived_at": row["archived_at"]} for row in rows]

    def delete(self, owner: str) -> None:
        self._run("DELETE FROM snowland_panels WHERE owner = ?", (owner,))

    def erase(self, owner: str) -> None:
        self.delete(owner)
        scrub(self._database)

    def add(self, owner: str, panel_id: str, recipe: Recipe) -> None:
        """Safe to repeat with the same id."""
        text = to_json(plain(recipe.model_dump()))
        while not self._run("SELECT 1 FROM snowland_panels WHERE owner = ? AND id = ?", (owner, panel_id)):
            free = set(range(MAX_PANELS)) - {row["slot"] for row in self._live(owner)}
            if not free:
                raise PanelError(f"A user can have {MAX_PANELS} panels; archive one first.")
            self._run(
                "INSERT INTO snowland_panels (owner, id, slot, recipe, created_at) "
                "VALUES (?, ?, ?, ?, {now}) ON CONFLICT DO NOTHING",
                (owner, panel_id, min(free), text),
            )

    def _live(self, owner: str) -> list[Row]:
        query = "SELECT * FROM snowland_panels WHERE owner = ? AND slot IS NOT NULL ORDER BY created_at, slot"
        return self._run(query, (owner,))

    def describe(self, owner: str) -> list[JsonObject]:
        return [_described(row) for row in self._live(owner)]

    def get(self, owner: str, panel_id: str) -> Recipe:
        query = "SELECT recipe FROM snowland_panels WHERE owner = ? AND id = ? AND slot IS NOT NULL"
        return Recipe.model_validate_json(self._one(query, owner, panel_id)["recipe"])

    def archive(self, owner: str, panel_id: str) -> None:
        """Safe to repeat."""
        self._one(
            "UPDATE snowland_panels SET slot = NULL, archived_at = coalesce(archived_at, {now}) "
            "WHERE owner = ? AND id = ?",
            owner,
            panel_id,
        )

    def _one(self, query: str, owner: str, panel_id: str) -> Row:
        shown = storable(str(panel_id)[:100])
        for row in self._run(query, (owner, shown)):
            return row
        raise PanelNotFoundError(f"There is no panel {shown!r}.")
