"""Moving one swarm's rows to a file of their own, and back.

A backup is a whole database that holds one swarm, so the migrations apply to it as well. Ids are
never reused, so its rows can return as they were, whatever other swarms have done since.
"""

import os
import sqlite3
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from graphlib import TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

from swarm_bus.errors import Conflict, StorageError
from swarm_bus.model import Backup
from swarm_bus.store import (
    UNREAD,
    VERSION,
    Database,
    connect,
    event_table,
    migrations,
    note_table,
    slots,
)
from swarm_bus.store.backup_files import MARK, BackupFile
from swarm_bus.system.paths import sync_folder

_AT_ONCE = 100  # rows; one message may have a megabyte of text, or hundreds of deliveries
_Query = Callable[[str], list[Any]]
_Selection = dict[str, str]
"""For each table, parents first, the SQL condition that picks its rows."""
# These rows mean nothing to a user apart from what they hang on, and so are not counted.
_PARTS = {
    "swarms",
    "deliveries",
    "calls",
    "approvals",
    "ballots",
    "conversations",
    "note_versions",
    "profiles",
    "replies",
    "requests",
    "subscriptions",
    "marks",
    "past_links",
    "pruned_mail",
    "pruned_tasks",
    "pruned_versions",
    "shared_limits",
    "spent_elsewhere",
    "task_bodies",
    "task_digests",
    "task_order",
    "task_steps",
    "task_wordings",
    "wakes",
    "launches",
    "run_members",
    "team_settings",
}


class _Writer:
    """Saves a swarm's rows. Each is saved once more as it goes, in case it has changed since.

    It has its own connection, so that a row is safely in the backup before its deletion commits.
    """

    def __init__(self, db: Database, sql: sqlite3.Connection, swarm_id: int) -> None:
        self._db = db
        self._sql = sql
        self._swarm_id = swarm_id
        self._tables = Tables(db.rows)
        self._selection = self._tables.of_swarm(swarm_id, whole=False)

    def save(self, *, whole: bool = False) -> None:
        """Bring the backup up to date. `whole` includes the rows that outlive a reset."""
        self._copy(self._tables.of_swarm(self._swarm_id, whole=whole))

    def older_rows(self) -> dict[str, Sequence[int]]:
        """The rowids of all but the members and the newest rows, children first."""
        older: dict[str, Sequence[int]] = {}
        for table, condition in reversed(self._selection.items()):
            if table != "agents" and self._tables.is_list_in_swarm(table):
                sql = f"SELECT rowid FROM {table} WHERE {condition} ORDER BY rowid"
                ids = array("q", chain.from_iterable(self._sql.execute(sql)))
                if len(ids) > _AT_ONCE:
                    older[table] = ids[:-_AT_ONCE]
        return older

    def move(self, rows: dict[str, Sequence[int]]) -> Iterator[None]:
        """Delete these rows from the database. Each step needs the write lock."""
        for table, ids in rows.items():
            for start in range(0, len(ids), _AT_ONCE):
                listed = ", ".join(map(str, ids[start : start + _AT_ONCE]))
                chosen = f"rowid IN ({listed}) AND {self._selection[table]}"
                self._copy(self._tables.cascade(table, chosen))
                self._db.run(f"DELETE FROM {table} WHERE {chosen}")
                yield

    def _copy(self, selection: _Selection) -> None:
        """Save those of the rows that are new or have changed."""
        self._sql.execute("BEGIN")
        for table, condition in selection.items():
            columns = self._tables.columns(table)
            same = " AND ".join(f"saved.{column} IS source.{column}" for column in columns)
            unsaved = f"NOT EXISTS (SELECT 1 FROM backup.{table} AS saved WHERE {same})"
            rows = self._tables.select(table, f"{condition} AND {unsaved}")
            target = f"backup.{table} ({', '.join(columns)})"
            self._sql.execute(f"INSERT OR REPLACE INTO {target} {rows}")
        self._sql.execute("COMMIT")


class _SavedSwarm:
    """An open backup."""

    def __init__(self, sql: sqlite3.Connection, path: str) -> None:
        self._sql = sql
        self._path = path
        self._tables = Tables(self._rows)
        [(self.swarm_id, self.swarm_name)] = self._rows("SELECT id, name FROM swarms")
        self._selection = self._tables.of_swarm(self.swarm_id, whole=True)

    def count(self) -> dict[str, int]:
        """How much it holds, by kind."""
        return self._tables.count(self._selection)

    def tab_processes(self) -> list[tuple[str, str]]:
        """The member's name and the process of each tab that went with a deleted swarm."""
        return self._rows("SELECT name, process FROM tabs")

    def attached_files(self) -> set[str]:
        """The files in the folder of attachments that its messages have."""
        if "attachments" not in self._selection:  # it is older than those
            return set()
        return {file for (file,) in self._rows("SELECT file FROM attachments")}

    def require_free_ids(self, db: Database, replaced_id: int | None) -> None:
        """Refuse if rows have the backup's ids, other than those of the swarm that makes way.

        Ids clash only if the database was started afresh, or replaced by an older copy.
        """
        leaving = Tables(db.rows).of_swarm(replaced_id, whole=False) if replaced_id else {}
        for (table,) in self._rows("SELECT name FROM sqlite_sequence"):
            if table not in self._selection:
                continue
            [(ids,)] = self._rows(f"SELECT json_group_array(rowid) FROM {table}")
            taken = f"""SELECT 1 FROM {table} WHERE rowid IN (SELECT value FROM json_each(?))
                        AND NOT {leaving.get(table, "false")} LIMIT 1"""
            if db.value(taken, ids):
                raise Conflict(
                    f"{self._path} comes from another database, and does not fit into this one. "
                    "To use it, copy it to a new folder as swarm.db, and set SWARM_HOME to that."
                )

    def put_back(self, db: Database) -> Iterator[None]:
        """Add the rows to the database. Each step needs the write lock."""
        for table, condition in self._selection.items():
            if table == "swarms" and db.value("SELECT 1 FROM swarms WHERE id = ?", self.swarm_id):
                continue
            columns = self._tables.columns(table)
            cursor = self._sql.execute(self._tables.select(table, condition))
            for rows in iter(partial(cursor.fetchmany, _AT_ONCE), []):
                values = ", ".join(f"({slots(row)})" for row in rows)
                insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}"
                db.rows(insert, *chain.from_iterable(rows))
                yield

    def _rows(self, statement: str) -> list[Any]:
        return self._sql.execute(statement).fetchall()


@contextmanager
def writing(db: Database, file: BackupFile, swarm_id: int) -> Iterator[_Writer]:
    """Make a backup or add to one, without the write lock, and yield what keeps it up to date."""
    if os.path.exists(file.path):
        with _connected(file.path) as sql:
            _upgrade(sql, file.path)
        _save(db, file.path, swarm_id)
    else:
        _create(db, file, swarm_id)
    with _attached(db, file.path) as sql:
        yield _Writer(db, sql, swarm_id)


@contextmanager
def reading(file: BackupFile, *, upgrade: bool = False) -> Iterator[_SavedSwarm]:
    """Open a backup. Before its rows can be put back, it needs the `upgrade` to today's schema."""
    with _connected(file.path) as sql:
        if upgrade:
            _upgrade(sql, file.path)
        yield _SavedSwarm(sql, file.path)


def describe(file: BackupFile) -> Backup:
    with reading(file) as saved:
        return Backup(file.name, saved.swarm_name, file.saved_at, saved.count())


def _create(db: Database, file: BackupFile, swarm_id: int) -> None:
    """The file gets its name only once it is whole."""
    try:
        with _connected(file.draft) as sql:
            os.chmod(file.draft, 0o600)
            sql.execute(f"PRAGMA application_id = {int.from_bytes(MARK)}")
            migrations.upgrade(sql)
        _save(db, file.draft, swarm_id)
        os.rename(file.draft, file.path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(file.draft)
    sync_folder(os.path.dirname(file.path))


def _save(db: Database, path: str, swarm_id: int) -> None:
    with _attached(db, path) as sql:
        _Writer(db, sql, swarm_id).save()


def _upgrade(sql: sqlite3.Connection, path: str) -> None:
    [version] = sql.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise StorageError(f"{path} was written by a newer swarm. Upgrade swarm first.")
    if version < VERSION:
        migrations.upgrade(sql)


@contextmanager
def _attached(db: Database, path: str) -> Iterator[sqlite3.Connection]:
    """A second connection to the database in use, on which the backup is called `backup`."""
    with _explained(path), closing(connect(db.home.database)) as sql:
        sql.execute("ATTACH ? AS backup", [os.fsencode(path)])
        yield sql


@contextmanager
def _connected(path: str) -> Iterator[sqlite3.Connection]:
    with _explained(path), closing(connect(path)) as sql:
        yield sql


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turn a failure in the block into an error that names the backup."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StorageError(
            f"Cannot use the backup {path}: {cause}. Check the file and the free disk space."
        ) from error


# Which rows belong to a swarm, as the schema itself says. A new table needs no code here.
#
# A row belongs to a swarm if deleting the swarm cascades to it. A table with a `swarm_id` and no
# cascade outlives a reset, and goes only when the swarm is deleted.


def count_rows(db: Database, swarm_id: int, *, whole: bool) -> dict[str, int]:
    """How much the swarm holds, by kind. `whole` includes what outlives a reset."""
    tables = Tables(db.rows)
    return tables.count(tables.of_swarm(swarm_id, whole=whole))


def delete_outliving(db: Database, swarm_id: int) -> None:
    """Delete the rows that deleting the swarm's own would leave behind."""
    for table, condition in Tables(db.rows).outliving(swarm_id).items():
        db.run(f"DELETE FROM {table} WHERE {condition}")


def pass_on_outliving(db: Database, swarm_id: int, heir_id: int) -> None:
    """Give the rows that outlive a reset to another swarm."""
    for table, condition in Tables(db.rows).outliving(swarm_id).items():
        db.run(f"UPDATE {table} SET swarm_id = ? WHERE {condition}", heir_id)


class _Reference(NamedTuple):
    """A foreign key."""

    columns: str
    parent: str
    parent_columns: str
    cascades: bool


class Tables:
    """The tables of the database that `query` asks."""

    def __init__(self, query: _Query) -> None:
        self._query = query
        self._columns: dict[str, list[str]] = {}
        listed = query("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        self._with_rowid = {name for name, sql in listed if "WITHOUT ROWID" not in sql.upper()}
        self._references = {name: self._references_of(name) for name, _ in listed}
        parents = {
            name: [each.parent for each in references if each.parent != name]
            for name, references in self._references.items()
        }
        self._parents_first = list(TopologicalSorter(parents).static_order())

    def of_swarm(self, swarm_id: int, *, whole: bool) -> _Selection:
        """The swarm's rows. `whole` includes those that outlive a reset.

        The event that marks a removal as unfinished is not one of them, and is never saved.
        Nor is a link, which must not come back with a backup.
        """
        owned = self.cascade("swarms", f"id = {swarm_id}")
        for table in self.cascade("links", f"id = {swarm_id}"):
            del owned[table]
        owned["events"] = f"({owned['events']} AND type != '{event_table.REMOVING}')"
        return (owned | self.outliving(swarm_id)) if whole else owned

    def outliving(self, swarm_id: int) -> _Selection:
        """The swarm's rows that outlive a reset."""
        owned = self.cascade("swarms", f"id = {swarm_id}")
        return {
            table: f"swarm_id = {swarm_id}"
            for table in self._parents_first
            if table not in owned and '"swarm_id"' in self.columns(table)
        }

    def cascade(self, table: str, condition: str) -> _Selection:
        """Some rows of a table, and all that deleting them would delete."""
        found = {table: condition}
        for child in self._parents_first:
            ways = [
                f"({columns}) IN (SELECT {parent_columns} FROM {parent} WHERE {found[parent]})"
                for columns, parent, parent_columns, cascades in self._references[child]
                if cascades and parent in found
            ]
            if ways and child != table:
                found[child] = f"({' OR '.join(ways)})"
        return found

    def is_list_in_swarm(self, table: str) -> bool:
        """Whether the table's rows hang on a swarm directly, and can be told apart by rowid."""
        direct = any(each.parent == "swarms" for each in self._references[table])
        return direct and table in self._with_rowid

    def select(self, table: str, condition: str) -> str:
        """SQL for whole rows, in the order in which they were added."""
        order = "ORDER BY rowid" if table in self._with_rowid else ""
        columns = ", ".join(self.columns(table))
        return f"SELECT {columns} FROM {table} AS source WHERE {condition} {order}"

    def columns(self, table: str) -> list[str]:
        """The names, quoted."""
        if table not in self._columns:
            names = self._query(f"SELECT name FROM pragma_table_info('{table}')")
            self._columns[table] = [f'"{name}"' for (name,) in names]
        return self._columns[table]

    def count(self, selection: _Selection) -> dict[str, int]:
        """How much the selection holds, of each kind that it holds at all."""
        kinds = {
            "members": ("agents", "left_at IS NULL"),
            "former_members": ("agents", "left_at IS NOT NULL AND key != 'human'"),
            "messages": ("messages", "1"),
            "unread_messages": (
                "messages",
                f"id IN (SELECT message_id FROM deliveries WHERE {UNREAD})",
            ),
            "tasks": ("tasks", "1"),
            "notes": ("notes", note_table.EXISTS),
            "leases": ("leases", f"expires_at > {time.time()}"),
        }
        covered = _PARTS | {table for table, _ in kinds.values()}
        kinds |= {table: (table, "1") for table in selection if table not in covered}
        counts = {}
        for kind, (table, condition) in kinds.items():
            if table not in selection:  # a backup from before there was such a table
                continue
            rows = f"{table} WHERE {selection[table]} AND {condition}"
            [(number,)] = self._query(f"SELECT count(*) FROM {rows}")
            if number:
                counts[kind] = number
        return counts

    def _references_of(self, table: str) -> list[_Reference]:
        keys = self._query(
            f"""SELECT group_concat("from"), "table", group_concat("to"), on_delete = 'CASCADE'
                FROM pragma_foreign_key_list('{table}') GROUP BY id"""
        )
        return [
            _Reference(columns, parent, parent_columns or self._primary_key(parent), cascades)
            for columns, parent, parent_columns, cascades in keys
        ]

    def _primary_key(self, table: str) -> str:
        sql = f"SELECT name FROM pragma_table_info('{table}') WHERE pk"
        return ", ".join(name for (name,) in self._query(f"{sql} ORDER BY pk"))
