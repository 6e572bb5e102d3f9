"""Panels that the application gives every user, where the model is not to write recipes."""

import os
from collections.abc import Mapping

from ..tools import Tool
from .panels import Panels
from .recipe import Recipe
from .store import Store


class FixedPanels(Panels):
    """`recipes` are by id. The agent gets no panel tools, so its prompt stays as it is."""

    def __init__(self, location: str | os.PathLike[str], recipes: Mapping[str, Mapping[str, object]]) -> None:
        self._recipes = {panel_id: Recipe.model_validate(recipe) for panel_id, recipe in recipes.items()}
        super().__init__(location)

    def _store_of(self, owner: str) -> Store:
        for panel_id, recipe in self._recipes.items():
            self._store.add(owner, panel_id, recipe)
        return self._store

    def _tools(self) -> list[Tool]:
        return []
