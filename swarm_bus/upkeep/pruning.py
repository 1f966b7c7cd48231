"""Deleting old history that nobody still needs, in steps that keep no sender waiting."""

import time
from collections.abc import Iterator, Sequence
from typing import Protocol

from swarm_bus.store import (
    Database,
    alert_table,
    event_table,
    message_table,
    note_table,
    task_table,
)
from swarm_bus.upkeep import import_progress

_ROWS_AT_ONCE = 200
_EVENTS_AT_ONCE = 5000


class _Table(Protocol):
    """A module of the store that knows which of its rows are spent."""

    def spent_ids(self, db: Database, swarm_id: int | None, before: float) -> list[int]: ...

    def delete_spent(
        self, db: Database, swarm_id: int | None, before: float, ids: Sequence[int]
    ) -> int: ...


def prune(
    db: Database, swarm_id: int | None, older_than: float, *, dry_run: bool
) -> dict[str, int]:
    """Prune one swarm or all. Return how many rows of each kind went or, in a dry run, would go."""
    before = time.time() - older_than
    if not dry_run:
        import_progress.note_unrecorded(db, swarm_id)
    counts = {
        "messages": _prune_rows(db, message_table, swarm_id, before, dry_run=dry_run),
        "tasks": _prune_rows(db, task_table, swarm_id, before, dry_run=dry_run),
        "events": _prune_events(db, swarm_id, before, dry_run=dry_run),
    }
    rarer = {
        "alerts": _prune_rows(db, alert_table, swarm_id, before, dry_run=dry_run),
        "note_versions": _prune_rows(db, note_table, swarm_id, before, dry_run=dry_run),
    }
    return counts | {kind: count for kind, count in rarer.items() if count}


def _prune_rows(
    db: Database, table: _Table, swarm_id: int | None, before: float, *, dry_run: bool
) -> int:
    """Find the rows without the write lock, and check each again as it is deleted."""
    ids = table.spent_ids(db, swarm_id, before)
    if dry_run:
        return len(ids)
    deleted = []

    def steps() -> Iterator[None]:
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            some = ids[start : start + _ROWS_AT_ONCE]
            deleted.append(table.delete_spent(db, swarm_id, before, some))
            yield

    db.write_in_turns(steps())
    return sum(deleted)


def _prune_events(db: Database, swarm_id: int | None, before: float, *, dry_run: bool) -> int:
    total = 0
    for swarm, last_id in event_table.last_prunable(db, swarm_id, before).items():
        total += event_table.count_prunable(db, swarm, last_id)
        if not dry_run:
            db.write_in_turns(_replace_with_gap(db, swarm, last_id))
    return total


def _replace_with_gap(db: Database, swarm_id: int, last_id: int) -> Iterator[None]:
    """The steps that leave one `gap` event in place of a swarm's events up to this one."""
    event_table.turn_into_gap(db, last_id)
    while event_table.prune_before(db, swarm_id, last_id, _EVENTS_AT_ONCE):
        yield
