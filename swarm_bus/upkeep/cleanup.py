"""Deleting on request: saying what goes, and keeping a way back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from swarm_bus.core.limits import name_key, require_name
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Backup, Removal, Restored, Swarm, moment
from swarm_bus.store import (
    Database,
    agent_table,
    backup_files,
    backups,
    event_table,
    markers,
    swarm_table,
    tokens,
)
from swarm_bus.store.ownership import Tables
from swarm_bus.system import locks
from swarm_bus.system.paths import Home
from swarm_bus.terminals import labels
from swarm_bus.upkeep import pruning

_PATIENCE = 600.0


class Cleanup:
    """`Bus.cleanup`. With `dry_run`, a method changes nothing, and returns what it would do."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._db = scope, scope.db

    def reset(self, *, every_swarm: bool = False, dry_run: bool = False) -> list[Removal]:
        """Move a swarm's members and history to a backup."""
        with alone(self._db.home):
            chosen = swarm_table.every(self._db) if every_swarm else [self._chosen()]
            return self._remove(chosen, whole=False, dry_run=dry_run)

    def delete(self, name: str, *, dry_run: bool = False) -> Removal:
        """Move a whole swarm to a backup."""
        with alone(self._db.home):
            [removal] = self._remove([self._named(name)], whole=True, dry_run=dry_run)
            return removal

    def prune(
        self, older_than: float, *, every_swarm: bool = False, dry_run: bool = False
    ) -> dict[str, int]:
        """Delete old history for good, and count the messages, tasks and events that went."""
        with alone(self._db.home):
            swarm_id = None if every_swarm else self._chosen().id
            return pruning.prune(self._db, swarm_id, older_than, dry_run=dry_run)

    def backups(self) -> list[Backup]:
        """What can be restored, the newest first."""
        with alone(self._db.home):
            return [_describe(entry) for entry in backup_files.entries(self._db.home)]

    def restore(self, name: str, *, dry_run: bool = False) -> Restored:
        """Bring back a backup, or a swarm's newest. What the swarm now holds becomes a backup."""
        db = self._db
        with alone(db.home):
            entry = backup_files.find(db.home, require_name(name, "The backup's name"))
            backup = _describe(entry)
            current = swarm_table.find(db, backup.swarm)
            with backups.reading(entry, upgrade=True) as saved:
                making_way = Tables(db.rows).of_swarm(current.id, whole=False) if current else {}
                saved.require_free_ids(db, making_way)
                if dry_run:
                    foreseen = _foresee(db, current, whole=False) if current else None
                    return Restored(backup, foreseen if foreseen and _matters(foreseen) else None)
                replaced = _make_way(db, current, saved.swarm_id) if current else None
                db.write_in_turns(saved.put_back(db))
                tokenless = _revive(db, saved.swarm_id)
            os.unlink(entry.path)
            if not (replaced and replaced.backup):
                return Restored(backup, None, tokenless)
            [replaced] = _expire(db.home, [replaced])
            return Restored(backup, replaced, tokenless)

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
            return [_foresee(self._db, swarm, whole=whole) for swarm in chosen]
        return _expire(self._db.home, [_put_away(self._db, swarm, whole=whole) for swarm in chosen])


@contextmanager
def alone(home: Home) -> Iterator[None]:
    """Jobs that move history in many transactions must not meet each other halfway."""
    with locks.holding(home.lock("history"), _PATIENCE) as held:
        if not held:
            raise Conflict("A reset, restore, prune or import is still running. Try again.")
        yield


def _foresee(db: Database, swarm: Swarm, *, whole: bool) -> Removal:
    tables = Tables(db.rows)
    counts = tables.count(tables.of_swarm(swarm.id, whole=whole))
    return Removal(swarm, counts, _token_holders(db, swarm))


def _put_away(db: Database, swarm: Swarm, *, whole: bool) -> Removal:
    """Move a swarm's rows to a new backup. Its members work on until the last step."""
    tables = Tables(db.rows)
    entry, token_holders = backup_files.next_entry(db.home, swarm.name), _token_holders(db, swarm)
    with backups.writing(db, entry, tables.of_swarm(swarm.id, whole=whole)) as backup:
        db.write_in_turns(backup.move(backup.older_rows()))
        with db.write():
            backup.save()
            members = agent_table.members(db, swarm.id)
            if whole:
                for table, condition in tables.outliving(swarm.id).items():
                    db.run(f"DELETE FROM {table} WHERE {condition}")
                swarm_table.delete(db, swarm)
            else:
                swarm_table.empty(db, swarm)
    for agent in members:
        labels.remove(agent)
    removal = Removal(swarm, _describe(entry).counts, token_holders)
    if _matters(removal) or (whole and (swarm.root or swarm.description)):
        return removal._replace(backup=entry.name)
    os.unlink(entry.path)  # or a second reset would hide the backup that the first one made
    return removal


def _matters(removal: Removal) -> bool:
    """A swarm with nothing but events holds only the note of its last reset."""
    return bool(set(removal.counts) - {"events"})


def _make_way(db: Database, current: Swarm, restored_id: int) -> Removal:
    """A swarm that was made anew under the name has another id, and so goes whole.

    Its tabs stay open, so their rows pass to the restored swarm, whose `down` can close them.
    """
    for table, condition in Tables(db.rows).outliving(current.id).items():
        db.run(f"UPDATE {table} SET swarm_id = ? WHERE {condition}", restored_id)
    return _put_away(db, current, whole=current.id != restored_id)


def _revive(db: Database, swarm_id: int) -> tuple[str, ...]:
    """Set restored members going, and name the endpoints that cannot go on without a token."""
    tokenless = []
    with db.write():
        for agent in agent_table.members(db, swarm_id):
            if agent.binding.details.get("token_file") and not tokens.load(db.home, agent):
                agent_table.retire(
                    db, agent, "unregistered"
                )  # so that its mail waits, and not fails
                tokenless.append(agent.name)
            elif agent.binding.process and mailbox.wants_waking(db, agent):
                db.update("agents", agent.id, due=True)
        markers.sync(db)
        markers.flag_leases(db)
        event_table.record(db, swarm_id, "restore")
    return tuple(tokenless)


def _expire(home: Home, removals: list[Removal]) -> list[Removal]:
    """Make room for these backups. The last removal tells which older ones went."""
    if not removals:
        return []
    expired = backup_files.expire(home, spared=[removal.backup for removal in removals])
    return [*removals[:-1], removals[-1]._replace(expired=expired)]


def _token_holders(db: Database, swarm: Swarm) -> tuple[str, ...]:
    members = agent_table.members(db, swarm.id)
    return tuple(agent.name for agent in members if tokens.load(db.home, agent))


def _describe(entry: backup_files.Entry) -> Backup:
    with backups.reading(entry) as saved:
        saved_at = moment(os.path.getmtime(entry.path))
        return Backup(entry.name, saved.swarm_name, saved_at, saved.count())
