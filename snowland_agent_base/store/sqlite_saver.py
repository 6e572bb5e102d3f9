"""LangGraph's SQLite saver on a connection of ours, which opens again after `close` or a fork."""

import sqlite3
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from .database import Sqlite


class ReopeningSqliteSaver(SqliteSaver):
    def __init__(self, database: Sqlite, serde: Any) -> None:
        BaseCheckpointSaver.__init__(self, serde=serde)  # SqliteSaver's own would hold one connection.
        self.database, self.lock, self.is_setup = database, database.lock, False

    @property
    def conn(self) -> sqlite3.Connection:  # type: ignore[override]
        return self.database.connection
