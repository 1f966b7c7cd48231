"""What earlier imports did, kept as events that `prune` spares.

An import adds a swarm's messages in order. So the last one that it added tells that all before it
are in, even once they have been pruned.
"""

import json
from typing import NamedTuple

from swarm_bus.store import Database, event_table

EVENT = "import"


class Progress(NamedTuple):
    last: str | None = None
    """The uuid of the newest message that came over."""
    origin: str | None = None
    """The swarm's name in the Node tool."""
    names: dict[str, str] | None = None
    """The names that members had there, and the ones that they got here."""


def note(db: Database, swarm_id: int, progress: Progress) -> None:
    event_table.record(db, swarm_id, EVENT, **progress._asdict())


def earlier(db: Database, swarm_id: int) -> list[Progress]:
    sql = "SELECT data FROM events WHERE swarm_id = ? AND type = ? ORDER BY id"
    return [Progress(**json.loads(data)) for (data,) in db.rows(sql, swarm_id, EVENT)]


def note_unrecorded(db: Database, swarm_id: int | None) -> None:
    """Note how far an import got that left no event: one that was killed, or an old release's."""
    newest = """SELECT swarm_id, uuid, max(id) FROM messages
                WHERE swarm_id = coalesce(?, swarm_id) AND uuid LIKE '________-____-5%'
                GROUP BY swarm_id"""  # only imported messages have a uuid of version 5
    for swarm, last, _ in db.rows(newest, swarm_id):
        if last not in (progress.last for progress in earlier(db, swarm)):
            note(db, swarm, Progress(last))
