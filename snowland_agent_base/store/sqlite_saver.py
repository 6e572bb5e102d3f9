"""LangGraph's SQLite saver on a connection of ours, which opens again after `close` or a fork."""

import sqlite3

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver

from .database import Sqlite


class ReopeningSqliteSaver(SqliteSaver):
    def __init__(self, database: Sqlite, serde: SerializerProtocol | None) -> None:
        BaseCheckpointSaver.__init__(self, serde=serde)  # SqliteSaver's own would hold one connection.
        self.database = database
        self.lock = database.lock
        self.is_setup = False

    @property
    def conn(self) -> sqlite3.Connection:  # type: ignore[override]
        return self.database.connection
