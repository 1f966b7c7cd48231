"""The `team_settings` table: what a team file says of the team as a whole."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from swarm_bus.core.topology import MESH, Topology
from swarm_bus.store import Database, markers


class TeamSettings(NamedTuple):
    """The keys at the top of the team file, and where that is. A new field needs no migration."""

    max_tokens: int | None = None
    max_tasks: int | None = None
    coordination: str = "managed"
    file: str | None = None
    template: str | None = None
    had_check: bool = False
    """The check itself is never stored: `merge` reads it from the file."""
    lines: str | None = None
    """The digest of the `setup` and `check` with which the user started the team."""
    values_file: str | None = None
    """Where `environments` keeps the values that it takes to read that."""
    topology: str = MESH
    head: str = ""
    leads: Mapping[str, str] = {}


def load(db: Database, swarm_id: int) -> TeamSettings:
    """A swarm that no team file has started has the defaults."""
    rows = db.rows("SELECT key, value FROM team_settings WHERE swarm_id = ?", swarm_id)
    known = {key: json.loads(value) for key, value in rows if key in TeamSettings._fields}
    return TeamSettings(**known)


def topology(db: Database, swarm_id: int) -> Topology:
    settings = load(db, swarm_id)
    return Topology(settings.topology, settings.head, settings.leads)


def values_files(db: Database) -> set[str]:
    rows = db.rows("SELECT value FROM team_settings WHERE key = 'values_file' AND value != 'null'")
    return {json.loads(value) for (value,) in rows}


def save(db: Database, swarm_id: int, settings: TeamSettings) -> None:
    with db.write():
        db.run("DELETE FROM team_settings WHERE swarm_id = ?", swarm_id)
        for key, value in settings._asdict().items():
            db.insert("team_settings", swarm_id=swarm_id, key=key, value=json.dumps(value))
        markers.sync(db)
