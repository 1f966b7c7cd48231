"""`Bus.cleanup`: deleting on request, saying what goes, and keeping a way back."""

from collections.abc import Sequence

from swarm_bus.core.limits import name_key, require_name
from swarm_bus.errors import NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Backup, Removal, Restored, Swarm
from swarm_bus.store import backup_files, swarm_table
from swarm_bus.upkeep import freeing, history_lock, pruning, removing, restoring


class Cleanup:
    """With `dry_run`, a method changes nothing, and returns what it would do.

    An exception that stops a reset, delete or restore halfway has notes that name the way back.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def reset(self, *, every_swarm: bool = False, dry_run: bool = False) -> list[Removal]:
        """Move a swarm's members and history to a backup."""
        with history_lock.holding(self._db.home):
            chosen = swarm_table.every(self._db) if every_swarm else [self._chosen()]
            return self._remove(chosen, whole=False, dry_run=dry_run)

    def delete(self, name: str, *, dry_run: bool = False) -> Removal:
        """Move a whole swarm to a backup."""
        with history_lock.holding(self._db.home):
            [removal] = self._remove([self._named(name)], whole=True, dry_run=dry_run)
            return removal

    def prune(
        self, older_than: float, *, every_swarm: bool = False, dry_run: bool = False
    ) -> dict[str, int]:
        """Delete old history for good, and count the messages, tasks and events that went."""
        with history_lock.holding(self._db.home):
            swarm_id = None if every_swarm else self._chosen().id
            counts = pruning.prune(self._db, swarm_id, older_than, dry_run=dry_run)
            if not dry_run:
                freeing.free_attachments(self._db)
            return counts

    def backups(self) -> list[Backup]:
        """What can be restored, the newest first."""
        with history_lock.holding(self._db.home):
            return restoring.available(self._db)

    def restore(self, name: str, *, dry_run: bool = False) -> Restored:
        """Bring back a backup, or a swarm's newest. What the swarm now holds becomes a backup."""
        with history_lock.holding(self._db.home):
            file = backup_files.find(self._db.home, require_name(name, "The backup's name"))
            if dry_run:
                return restoring.preview(self._db, file)
            restored = restoring.restore(self._db, file)
            freeing.free_attachments(self._db)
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
            return [removing.preview(self._db, swarm, whole=whole) for swarm in chosen]
        removals = removing.remove_each(self._db, chosen, whole=whole)
        freeing.free_attachments(self._db)
        return removals
