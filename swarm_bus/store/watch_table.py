"""The `watches` table: the swarms that want a supervisor. Triggers add its rows."""

from swarm_bus.store import Database


def swarm_ids(db: Database) -> list[int]:
    return [swarm_id for (swarm_id,) in db.rows("SELECT swarm FROM watches")]


def remove(db: Database, swarm_id: int) -> None:
    db.run("DELETE FROM watches WHERE swarm = ?", swarm_id)
