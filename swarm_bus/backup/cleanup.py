"""`Bus.cleanup`: deleting history on request, and restoring it.

A reset or a delete moves rows to a backup, which `removal` does. Pruning deletes old rows for good,
in short steps that keep no sender waiting.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

from swarm_bus import plugins
from swarm_bus.backup import removal
from swarm_bus.errors import NotFound, StorageError
from swarm_bus.identity.scope import Scope
from swarm_bus.importers import import_log
from swarm_bus.model import Backup, Removal, Restored, Swarm
from swarm_bus.model.changes import Change, Prune, PruneNotes
from swarm_bus.store import (
    Database,
    alert_table,
    attachments,
    backup_files,
    backups,
    event_table,
    message_table,
    note_table,
    swarm_table,
    task_table,
)
from swarm_bus.system import log
from swarm_bus.util.limits import name_key, require_name

_ROWS_AT_ONCE = 200
_EVENTS_AT_ONCE = 5000


class Cleanup:
    """With `dry_run`, a method changes nothing, and returns what it would do.

    An exception that stops a reset, delete or restore halfway has notes that name the way back.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def reset(self, *, every_swarm: bool = False, dry_run: bool = False) -> list[Removal]:
        """Move a swarm's members and history to a backup."""
        with backup_files.history_lock(self._db.home):
            chosen = swarm_table.every(self._db) if every_swarm else [self._chosen()]
            return self._remove(chosen, whole=False, dry_run=dry_run)

    def delete(self, name: str, *, dry_run: bool = False) -> Removal:
        """Move a whole swarm to a backup."""
        with backup_files.history_lock(self._db.home):
            [removed] = self._remove([self._named(name)], whole=True, dry_run=dry_run)
            return removed

    def prune(
        self, older_than: float, *, every_swarm: bool = False, dry_run: bool = False
    ) -> dict[str, int]:
        """Delete old history for good, and count the messages, tasks and events that went.

        Runs go too, with their branches and worktrees if those have landed. A dry run counts only
        the runs.
        """
        from swarm_bus.runs import removal as runs

        with backup_files.history_lock(self._db.home):
            swarm_id = None if every_swarm else self._chosen().id
            before = time.time() - older_than
            counts = _prune(self._db, swarm_id, before, dry_run=dry_run)
            also_here = not self._scope.chosen
            of_runs = runs.prune(self._db, swarm_id, before, also_here=also_here, dry_run=dry_run)
            counts |= {kind: count for kind, count in of_runs.items() if count}
            if not dry_run:
                _free_attachments(self._db)
            return counts

    def backups(self) -> list[Backup]:
        """What can be restored, the newest first."""
        with backup_files.history_lock(self._db.home):
            return removal.every_backup(self._db)

    def restore(self, name: str, *, dry_run: bool = False) -> Restored:
        """Bring back a backup, or a swarm's newest. What the swarm now holds becomes a backup."""
        with backup_files.history_lock(self._db.home):
            file = backup_files.find(self._db.home, require_name(name, "The backup's name"))
            if dry_run:
                return removal.preview_restore(self._db, file)
            restored = removal.restore(self._db, file)
            _free_attachments(self._db)
            return restored

    def _chosen(self) -> Swarm:
        return self._named(self._scope.swarm_name())

    def _named(self, name: str) -> Swarm:
        """Unlike elsewhere, no similar name is offered: it would be another swarm to delete."""
        name = require_name(name, "The swarm's name")
        if name_key(name) != swarm_table.DEFAULT and not swarm_table.find(self._db, name):
            raise NotFound(f'There is no swarm "{name[:80]}". `swarm swarms` lists them.')
        return swarm_table.get(self._db, name)

    def _remove(self, chosen: Sequence[Swarm], *, whole: bool, dry_run: bool) -> list[Removal]:
        if dry_run:
            return [removal.preview_removal(self._db, swarm, whole=whole) for swarm in chosen]
        removals = removal.remove_each(self._db, chosen, whole=whole)
        _free_attachments(self._db)
        return removals


class _Table(Protocol):
    """A module of the store that knows which of its rows are spent."""

    def spent_ids(self, db: Database, swarm_id: int | None, before: float) -> list[int]: ...

    def delete_spent(
        self, db: Database, swarm_id: int | None, before: float, ids: Sequence[int]
    ) -> int: ...


def _prune(db: Database, swarm_id: int | None, before: float, *, dry_run: bool) -> dict[str, int]:
    """Prune one swarm or all. Return how many rows of each kind went or, in a dry run, would go."""
    if not dry_run:
        import_log.note_unrecorded(db, swarm_id)
    swarm_ids = [swarm_id] if swarm_id else [each.id for each in swarm_table.every(db)]
    tasks = sum(_prune_tasks(db, each, before, dry_run=dry_run) for each in swarm_ids)
    versions = sum(_prune_notes(db, each, before, dry_run=dry_run) for each in swarm_ids)
    counts = {
        "messages": _prune_rows(db, message_table, swarm_id, before, dry_run=dry_run),
        "tasks": tasks,
        "events": _prune_events(db, swarm_id, before, dry_run=dry_run),
    }
    rarer = {
        "alerts": _prune_rows(db, alert_table, swarm_id, before, dry_run=dry_run),
        "note_versions": versions,
    }
    return counts | {kind: count for kind, count in rarer.items() if count}


def _prune_tasks(db: Database, swarm_id: int, before: float, *, dry_run: bool) -> int:
    """In a linked swarm they go on every machine, and so only while the hub is there."""
    ids = task_table.spent_ids(db, swarm_id, before)
    if dry_run:
        return len(ids)
    decider = plugins.decider(db, swarm_id)
    starts = range(0, len(ids), _ROWS_AT_ONCE)
    batches = [Prune(tuple(ids[start : start + _ROWS_AT_ONCE]), before) for start in starts]
    if decider.machine():
        makers = (partial(Change, None, time.time(), each) for each in batches)
        return sum(decider.decide(make).number for make in makers)
    deleted = []

    def steps() -> Iterator[None]:
        for batch in batches:
            verdict = plugins.decider(db, swarm_id).propose(Change(None, time.time(), batch))
            deleted.append(verdict.number if verdict else 0)
            yield

    db.write_in_turns(steps())
    return sum(deleted)


def _prune_notes(db: Database, swarm_id: int, before: float, *, dry_run: bool) -> int:
    decider = plugins.decider(db, swarm_id)
    if decider.machine() and not dry_run and note_table.spent_ids(db, swarm_id, before):
        return decider.decide(lambda: Change(None, time.time(), PruneNotes(before))).number
    return _prune_rows(db, note_table, swarm_id, before, dry_run=dry_run)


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


def _free_attachments(db: Database) -> None:
    """Delete the attached files that neither a message nor a backup has any more.

    The caller holds the history lock, so no backup changes meanwhile.
    """
    attachments.delete_stale_drafts(db.home)
    released = attachments.released(db)
    if not released:
        return
    try:
        for file in backup_files.every(db.home):
            with backups.reading(file) as saved:
                released -= saved.attached_files()
    except StorageError as error:
        log.write(db.home, f"No attachment is freed, as a backup may need it. {error}")
        return

    def steps() -> Iterator[None]:
        for attachment in released:
            attachments.free(db, attachment)
            yield

    db.write_in_turns(steps())
