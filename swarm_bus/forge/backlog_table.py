"""The `backlogs` table: the labels whose issues are taken in the background."""

import json
from typing import NamedTuple

from swarm_bus.store import Database


class StoredBacklog(NamedTuple):
    """What `swarm backlog` was asked for. One that is not followed is never stored."""

    repository: str
    label: str
    folder: str
    file: str | None
    template: str | None
    swarm: str | None
    """The name with which those of its runs' swarms begin, if the person has given one."""
    parallel: int
    max_runs: int | None
    id: int | None = None
    env_file: str | None = None
    """Where `secrets` keeps the person's environment and the team's values."""
    trouble: str | None = None
    """Why it could not take an issue at its last look. The person has been told."""
    refused: tuple[int, ...] = ()
    """The issues that wait for a new label. The person has been told."""
    settled: tuple[tuple[int, float], ...] = ()
    """Each issue that was passed over, and its last update. It is read again after another."""


def put(db: Database, backlog: StoredBacklog) -> StoredBacklog:
    """Store it under a new id, in place of any for the same label."""
    with db.write():
        for old in every(db):
            if _key(old) == _key(backlog):
                remove(db, old)
        new_id = db.insert(
            "backlogs",
            repository=backlog.repository,
            label=backlog.label,
            request=json.dumps(backlog._asdict()),
            env_file=backlog.env_file,
        )
    return backlog._replace(id=new_id)


def save(db: Database, backlog: StoredBacklog) -> None:
    """One that has been removed meanwhile stays so."""
    with db.write():
        request = json.dumps(backlog._asdict())
        db.run("UPDATE backlogs SET request = ? WHERE id = ?", request, backlog.id)


def remove(db: Database, backlog: StoredBacklog) -> None:
    with db.write():
        db.run("DELETE FROM backlogs WHERE id = ?", backlog.id)


def every(db: Database) -> list[StoredBacklog]:
    found = []
    for backlog_id, request in db.rows("SELECT id, request FROM backlogs ORDER BY id"):
        fields = json.loads(request)
        fields["refused"] = tuple(fields["refused"])
        fields["settled"] = tuple(map(tuple, fields["settled"]))
        found.append(StoredBacklog(**fields | {"id": backlog_id}))
    return found


def _key(backlog: StoredBacklog) -> tuple[str, str]:
    return backlog.repository.casefold(), backlog.label.casefold()
