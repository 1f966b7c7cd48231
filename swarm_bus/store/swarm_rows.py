"""Which rows belong to a swarm, as the schema itself says. A new table needs no code here.

A row belongs to a swarm if deleting the swarm cascades to it. A table with a `swarm_id` and no
cascade outlives a reset, and goes only when the swarm is deleted.
"""

import time
from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from swarm_bus.store import UNREAD, Database, event_table, note_table

Query = Callable[[str], list[Any]]
Selection = dict[str, str]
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
    "requests",
    "subscriptions",
    "task_bodies",
    "task_order",
    "task_steps",
    "task_wordings",
    "wakes",
    "launches",
    "run_members",
    "team_settings",
}


def count(db: Database, swarm_id: int, *, whole: bool) -> dict[str, int]:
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

    def __init__(self, query: Query) -> None:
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

    def of_swarm(self, swarm_id: int, *, whole: bool) -> Selection:
        """The swarm's rows. `whole` includes those that outlive a reset.

        The event that marks a removal as unfinished is not one of them, and is never saved.
        """
        owned = self.cascade("swarms", f"id = {swarm_id}")
        owned["events"] = f"({owned['events']} AND type != '{event_table.REMOVING}')"
        return (owned | self.outliving(swarm_id)) if whole else owned

    def outliving(self, swarm_id: int) -> Selection:
        """The swarm's rows that outlive a reset."""
        owned = self.cascade("swarms", f"id = {swarm_id}")
        return {
            table: f"swarm_id = {swarm_id}"
            for table in self._parents_first
            if table not in owned and '"swarm_id"' in self.columns(table)
        }

    def cascade(self, table: str, condition: str) -> Selection:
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

    def count(self, selection: Selection) -> dict[str, int]:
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
