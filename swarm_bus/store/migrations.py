"""The schema. A released step never changes: add another, and raise `store.VERSION`."""

import os
import sqlite3
from contextlib import closing

from swarm_bus import locks
from swarm_bus.errors import StorageError
from swarm_bus.paths import Home
from swarm_bus.store import VERSION

STEPS = ["0001_initial.sql"]


def migrate(home: Home, patience: float) -> None:
    """Bring the file up to date. Creation and the switch to WAL race, so both hold a lock."""
    with (
        locks.holding(home.lock("migration"), patience) as held,
        closing(sqlite3.connect(home.database, timeout=patience, isolation_level=None)) as sql,
    ):
        if not held:
            raise StorageError(f"Another process is still upgrading {home.database}. Try again.")
        version = sql.execute("PRAGMA user_version").fetchone()[0]
        if version >= VERSION:
            return
        if version == 0:
            _claim(home, sql)
        _apply(sql)


def _claim(home: Home, sql: sqlite3.Connection) -> None:
    if sql.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StorageError(
            f"{home.database} belongs to another program, and is untouched. Set SWARM_HOME to "
            "another folder; `swarm import` brings over the Node tool's data."
        )
    os.chmod(home.root, 0o700)
    os.chmod(home.database, 0o600)
    if sql.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
        raise StorageError(f"{home.root} cannot hold a WAL database. Use a local disk.")


def _apply(sql: sqlite3.Connection) -> None:
    import sqlite_utils

    migrations = sqlite_utils.Migrations("swarm")
    for name in STEPS:
        migrations(name=name)(lambda _, name=name: _run_script(sql, name))
    sql.execute("BEGIN IMMEDIATE")
    migrations.apply(sqlite_utils.Database(sql, execute_plugins=False))
    sql.execute(f"PRAGMA user_version = {VERSION}")
    sql.execute("COMMIT")


def _run_script(sql: sqlite3.Connection, name: str) -> None:
    # `executescript` would commit first, and a crash could then leave half a schema.
    statement = ""
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as script:
        for line in script:
            statement += line
            if sqlite3.complete_statement(statement):
                sql.execute(statement)
                statement = ""
