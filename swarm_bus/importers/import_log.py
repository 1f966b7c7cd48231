"""What earlier imports did, kept as events that `prune` spares.

An import adds a swarm's messages in order. So the last one that it added tells that all before it
are in, even once they have been pruned.
"""

from typing import NamedTuple

from swarm_bus.store import Database, event_table, message_table


class ImportProgress(NamedTuple):
    last: str | None = None
    """The uuid of the newest message that came over."""
    origin: str | None = None
    """The swarm's name in the Node tool."""
    names: dict[str, str] | None = None
    """The names that members had there, and the ones that they got here."""


def record(db: Database, swarm_id: int, progress: ImportProgress) -> None:
    event_table.record(db, swarm_id, event_table.IMPORT, **progress._asdict())


def earlier(db: Database, swarm_id: int) -> list[ImportProgress]:
    """What the swarm's imports have recorded so far, oldest first."""
    return [
        ImportProgress(**data)
        for data in event_table.data_of_type(db, swarm_id, event_table.IMPORT)
    ]


def note_unrecorded(db: Database, swarm_id: int | None) -> None:
    """Note how far an import got that left no event: one that was killed, or an old release's."""
    for swarm, last in message_table.last_imported(db, swarm_id).items():
        if last not in (progress.last for progress in earlier(db, swarm)):
            record(db, swarm, ImportProgress(last))
