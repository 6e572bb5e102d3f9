"""SQLite and Postgres behind one small interface.

Every operation is a single statement, so a process that stalls holds no lock between two of them, and one
that is safe to repeat can be sent again after a lost connection. Statements use `?` for values, `{now}`
for the database's clock in epoch seconds, `{up_since}` for when its server started, and `{share}` to lock
a row that they read.
"""

import os
import random
import re
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from ..core.errors import ConfigurationError, FormatVersionError, LedgerError, require

T = TypeVar("T")
Row = dict[str, Any]
Migrations = Sequence[Sequence[str]]

BUSY_SECONDS = 10.0  # How long a locked SQLite file or an unreachable Postgres is waited for.
# What would otherwise become the name of a new, empty SQLite file.
_MISTYPED = re.compile(r"^(sqlite|postgres(ql)?)(\+\w+)?(:(?!//)|//)|^sqlite.*://.*\?|^(host|dbname|user)=")
SETUP_SECONDS = 3600.0  # A migration may have to rewrite a large table.
_CONFLICTS = ("40001", "40P01")  # A failure to serialise, and a deadlock.
_VERSIONS = "CREATE TABLE IF NOT EXISTS snowland_versions (component TEXT PRIMARY KEY, version INTEGER)"
_SET_VERSION = (
    "INSERT INTO snowland_versions VALUES (?, ?) "
    "ON CONFLICT (component) DO UPDATE SET version = excluded.version"
)


class Database(ABC):
    """Connects on first use, and again in a forked child."""

    shared = True  # Whether other processes can reach it.

    @abstractmethod
    def run(self, sql: str, values: Sequence[Any] = (), *, durable: bool = True) -> list[Row]:
        """Run one statement and return its rows. Unless `durable`, a power cut may undo it.

        One with no columns gives an empty row for each that it changed: RETURNING doubles SQLite's work.
        """

    @abstractmethod
    def version(self, component: str) -> int:
        """The format version of a component's tables; 0 if there are none. Creates nothing."""

    @abstractmethod
    def install(self, component: str, migrations: Migrations) -> None:
        """Bring a component's tables to version `len(migrations)`. Safe from many processes at once."""

    @abstractmethod
    def close(self) -> None: ...


def open_database(location: "str | os.PathLike[str] | None") -> Database:
    """`postgresql://…`, `sqlite:///file`, a file's path, or None for memory."""
    text = ":memory:" if location is None else os.fspath(location)
    if text.strip() in ("", "sqlite:///"):  # Usually a variable that was not set. Memory would lose data.
        raise ConfigurationError("The database URL is empty; use sqlite:///file.db or postgresql://host/db.")
    if _MISTYPED.search(text):  # Not quoted, as it may hold a password.
        raise ConfigurationError(
            "The database URL is malformed; use sqlite:///file.db or postgresql://host/db."
        )
    scheme, separator, rest = text.partition("://")
    if not separator:
        return Sqlite(text)
    if scheme.partition("+")[0] == "sqlite":
        return Sqlite(rest.removeprefix("/") or ":memory:")
    if scheme.partition("+")[0] in ("postgres", "postgresql"):
        return Postgres(f"postgresql://{rest}")
    raise ConfigurationError(f"Cannot store in {scheme}://; use sqlite:///file.db or postgresql://host/db.")


def _due(component: str, migrations: Migrations, found: int) -> list[str]:
    if found > len(migrations):
        raise FormatVersionError(
            f"The {component} in this database has format version {found}, and this release reads up to "
            f"{len(migrations)}: upgrade snowland-agent-base to open this newer database."
        )
    return [statement for migration in migrations[found:] for statement in migration]


@lru_cache(maxsize=512)
def _sqlite_sql(sql: str) -> str:
    return sql.format(now="epoch_now()", up_since=0, share="", serial="INTEGER PRIMARY KEY AUTOINCREMENT")


def _create_private(path: Path) -> None:
    """A new file is for its owner alone. SQLite gives its log the same mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):  # To open and close one that is in use would drop this process's locks.
        path.touch(mode=0o600, exist_ok=False)


class Sqlite(Database):
    def __init__(self, path: str) -> None:
        self.shared = path != ":memory:"
        self.path = str(Path(path).expanduser().absolute()) if self.shared else path
        self.lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._durable = True
        _forks.watch(self)

    @property
    def connection(self) -> sqlite3.Connection:
        """Hold `lock` while using it."""
        if self._connection is None:
            if self.shared:
                _create_private(Path(self.path))
            opened = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            opened.execute("PRAGMA wal_autocheckpoint = 200")  # Keeps the log near 1 MB.
            opened.execute("PRAGMA synchronous = FULL")
            opened.execute("PRAGMA secure_delete = ON")  # Deleted text is overwritten, not just unlisted.
            opened.row_factory = sqlite3.Row
            opened.create_function("epoch_now", 0, lambda: time.time())
            self._connection, self._durable = opened, True
        return self._connection

    def _guarded(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self.lock:
            try:
                return work(self.connection)
            except (sqlite3.Error, OSError) as error:
                raise LedgerError(f"The database {self.path} cannot be used: {error}.") from error

    def run(self, sql: str, values: Sequence[Any] = (), *, durable: bool = True) -> list[Row]:
        def work(connection: sqlite3.Connection) -> list[Row]:
            if self.shared and durable != self._durable and not sql.startswith("SELECT"):
                connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            cursor = connection.execute(_sqlite_sql(sql), values)
            return [dict(row) for row in cursor] if cursor.description else [{}] * cursor.rowcount

        return self._guarded(work)

    def version(self, component: str) -> int:
        if self.shared and not os.path.exists(self.path):
            return 0
        return self._guarded(lambda connection: self._version(connection, component))

    def _version(self, connection: sqlite3.Connection, component: str) -> int:
        rows = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'snowland_versions'")
        query = "SELECT version FROM snowland_versions WHERE component = ?"
        found = connection.execute(query, (component,)).fetchall() if rows.fetchall() else []
        return int(found[0][0]) if found else 0

    def install(self, component: str, migrations: Migrations) -> None:
        def due(connection: sqlite3.Connection) -> list[str]:
            return _due(component, migrations, self._version(connection, component))

        def work(connection: sqlite3.Connection) -> None:
            if not due(connection):
                return
            retry_while_locked(lambda: connection.execute("PRAGMA journal_mode = WAL").fetchall())
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                for statement in (_VERSIONS, *due(connection)):
                    connection.execute(_sqlite_sql(statement))
                connection.execute(_SET_VERSION, (component, len(migrations)))

        self._guarded(work)

    def copy_if_empty(self, template: "Sqlite") -> None:
        """Take over all that `template` holds, unless there is a table here already."""

        def work(connection: sqlite3.Connection) -> None:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                with template.lock:
                    template.connection.backup(connection)

        self._guarded(work)

    def close(self) -> None:
        with self.lock:
            self.disconnect()

    def disconnect(self) -> None:
        if self._connection is not None and self.shared:
            self._connection.close()
            self._connection = None


class _Forks:
    """Closes SQLite files before a fork. A child would believe that it holds the parent's locks, even on
    a new connection, and lose its writes when the parent closes the file."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._databases: WeakSet[Sqlite] = WeakSet()
        self._locked: list[Sqlite] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before, after_in_parent=self._after, after_in_child=self._after)

    def watch(self, database: Sqlite) -> None:
        with self._mutex:
            self._databases.add(database)

    def _before(self) -> None:
        self._mutex.acquire()
        self._locked = [each for each in self._databases if each.lock.acquire(timeout=BUSY_SECONDS)]
        for database in self._locked:
            database.disconnect()

    def _after(self) -> None:
        while self._locked:
            self._locked.pop().lock.release()
        self._mutex.release()


_forks = _Forks()


def retry_while_locked(work: Callable[[], T]) -> T:
    """SQLite skips its own busy wait for some schema changes, such as the switch to WAL."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return work()
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


@lru_cache(maxsize=512)
def _postgres_sql(sql: str) -> str:
    now = "extract(epoch FROM clock_timestamp())::float8"
    up_since = "extract(epoch FROM pg_postmaster_start_time())::float8"
    text = sql.format(now=now, up_since=up_since, share="FOR SHARE", serial="BIGSERIAL PRIMARY KEY")
    return text.replace("?", "%s")


class Postgres(Database):
    POOL_SIZE = 10
    _SETUP_LOCK = 0x736E6F77

    def __init__(self, conninfo: str, search_path: str | None = None, **options: Any) -> None:
        self._psycopg = require("psycopg", "postgres")
        self._conninfo, self._search_path, self._options = conninfo, search_path, options
        self._lock = threading.Lock()
        self._setting_up = threading.Lock()
        self._pool: Any = None
        self._pid = 0

    @property
    def pool(self) -> Any:
        with self._lock:
            if self._pool is None or self._pid != os.getpid():
                self._pool, self._pid = self._open_pool(), os.getpid()
            return self._pool

    def _open_pool(self) -> Any:
        given = self._psycopg.conninfo.conninfo_to_dict(self._conninfo)
        patience = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 15}
        options = {key: value for key, value in patience.items() if key not in given} | self._options
        options |= {"autocommit": True, "row_factory": self._psycopg.rows.dict_row}
        options["prepare_threshold"] = None  # A pooler in transaction mode cannot keep prepared statements.
        # A pool would hide a wrong host or password behind a timeout.
        self._psycopg.connect(self._conninfo, **options).close()
        require("psycopg_pool", "postgres")
        from .postgres_pool import WatchedPool

        return WatchedPool(
            self._conninfo,
            kwargs=options,
            configure=self._choose_schema if self._search_path else None,
            min_size=1,
            max_size=self.POOL_SIZE,
            timeout=3.0,
            reconnect_timeout=2.0,
            open=True,
        )

    def _choose_schema(self, connection: Any) -> None:
        connection.execute("SELECT set_config('search_path', %s, false)", (self._search_path,))

    def persist(self, work: Callable[[], T]) -> T:
        """Repeat `work`, which must be safe to repeat, while the server restarts or transactions conflict."""
        deadline = None
        while True:
            try:
                return work()
            except self._psycopg.Error as error:
                # It counts from the first failure, so that a statement which hung is tried once more.
                deadline = deadline or time.monotonic() + BUSY_SECONDS
                state = error.sqlstate or "08"
                is_outage = isinstance(error, self._psycopg.OperationalError) and state[:2] in ("08", "57")
                if (
                    not (is_outage or state in _CONFLICTS)
                    or self._pool is None
                    or time.monotonic() > deadline
                ):
                    reason = " ".join(str(error).split())
                    if isinstance(error, self._psycopg.ProgrammingError) and error.sqlstate is None:
                        reason = "its URL is malformed"  # The driver's text would quote the password.
                    raise LedgerError(f"The Postgres database cannot be used: {reason}") from None
                time.sleep(0.1 if is_outage else random.uniform(0, 0.02))

    def run(self, sql: str, values: Sequence[Any] = (), *, durable: bool = True) -> list[Row]:
        def work() -> list[Row]:
            with self.pool.connection() as connection:
                cursor = connection.execute(_postgres_sql(sql), values)
                return list(cursor.fetchall()) if cursor.description else [{}] * cursor.rowcount

        return self.persist(work)

    def exclusively(self, work: Callable[[Any], T]) -> T:
        """Run set-up work on a connection while no other process does."""

        def locked() -> T:
            deadline = time.monotonic() + 4 * BUSY_SECONDS
            while time.monotonic() < deadline:
                # The lock belongs to a transaction on a connection of its own: a pooler has no sessions.
                with self.pool.connection() as guard, guard.transaction():
                    if self._take_setup_lock(guard):
                        with self.pool.connection() as connection:
                            self.pool.allow(guard, SETUP_SECONDS)
                            self.pool.allow(connection, SETUP_SECONDS)
                            return work(connection)
                # We wait outside any transaction. The holder's CREATE INDEX CONCURRENTLY would wait for
                # ours to end, and behind a pooler ours would use up a connection that the holder needs.
                time.sleep(0.02)
            raise LedgerError("Another process has been setting up the database for too long.")

        with self._setting_up:  # Threads that each waited with a connection could use up the pool.
            return self.persist(locked)

    def _take_setup_lock(self, guard: Any) -> bool:
        # At a stricter level the guard would keep a snapshot, which CREATE INDEX CONCURRENTLY waits for.
        guard.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        row = guard.execute(f"SELECT pg_try_advisory_xact_lock({self._SETUP_LOCK}) AS taken").fetchone()
        return bool(row["taken"])

    def version(self, component: str) -> int:
        def work() -> int:
            with self.pool.connection() as connection:
                return self._version(connection, component)

        return self.persist(work)

    def _version(self, connection: Any, component: str) -> int:
        table = connection.execute("SELECT to_regclass('snowland_versions') AS name").fetchone()["name"]
        query = "SELECT version FROM snowland_versions WHERE component = %s"
        found = table and connection.execute(query, (component,)).fetchone()
        return int(found["version"]) if found else 0

    def install(self, component: str, migrations: Migrations) -> None:
        def work(connection: Any) -> None:
            if statements := _due(component, migrations, self._version(connection, component)):
                with connection.transaction():
                    for statement in (_VERSIONS, *statements):
                        connection.execute(_postgres_sql(statement))
                    connection.execute(_postgres_sql(_SET_VERSION), (component, len(migrations)))

        if _due(component, migrations, self.version(component)):
            self.exclusively(work)

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool is not None and self._pid == os.getpid():  # A forked child leaves its parent's alone.
            pool.close()


class Statement(Protocol):
    def __call__(self, sql: str, values: Sequence[Any] = (), *, durable: bool = True) -> list[Row]: ...
