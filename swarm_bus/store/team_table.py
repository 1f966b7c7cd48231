"""The `team_settings` table: what a team file says of the team as a whole."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from swarm_bus.store import Database, markers

_PAST_JOB = "past job "
"""Begins the key of a row that outlasts the settings. The rest is the digest of a prompt."""
_KEYS = {"commands_digest": "lines"}
"""The fields that are stored under another key than their name."""


class TeamSettings(NamedTuple):
    """The keys at the top of the team file, and where that is. A new field needs no migration."""

    max_tokens: int | None = None
    max_cost: float | None = None
    max_tasks: int | None = None
    approval_timeout: float = 15 * 60
    """The seconds for which a member's dialog waits for the person, during a run."""
    coordination: str = "managed"
    """With "autonomous", the supervisor assigns ready tasks. Otherwise the members do."""
    file: str | None = None
    template: str | None = None
    had_check: bool = False
    """`merge` reads the check itself from the file, and runs no stored one."""
    commands_digest: str | None = None
    """The digest of the `setup` and `check` with which the user started the team."""
    values_file: str | None = None
    """Where `secrets` keeps the `--set` values that are needed to read those two again."""
    topology: str = "mesh"
    head: str = ""
    leads: Mapping[str, str] = {}
    base: str | None = None

    @property
    def limit(self) -> str | None:
        """The key of a limit on what the team may use, if it has any."""
        if self.max_tokens is not None:
            return "max_tokens"
        return None if self.max_cost is None else "max_cost"


def load(db: Database, swarm_id: int) -> TeamSettings:
    """A swarm that no team file has started has the defaults."""
    rows = db.rows("SELECT key, value FROM team_settings WHERE swarm_id = ?", swarm_id)
    fields = {_KEYS.get(name, name): name for name in TeamSettings._fields}
    return TeamSettings(**{fields[key]: json.loads(value) for key, value in rows if key in fields})


def remember_job(db: Database, swarm_id: int, prompt: str) -> None:
    """Keep in mind that a prompt has had a run, when that is deleted."""
    if not has_had(db, swarm_id, prompt):
        db.insert("team_settings", swarm_id=swarm_id, key=_key_of(prompt), value="true")


def has_had(db: Database, swarm_id: int, prompt: str) -> bool:
    sql = "SELECT 1 FROM team_settings WHERE swarm_id = ? AND key = ?"
    return bool(db.value(sql, swarm_id, _key_of(prompt)))


def _key_of(prompt: str) -> str:
    from hashlib import sha256

    return _PAST_JOB + sha256(json.dumps(prompt).encode()).hexdigest()


def values_files(db: Database) -> set[str]:
    rows = db.rows("SELECT value FROM team_settings WHERE key = 'values_file' AND value != 'null'")
    return {json.loads(value) for (value,) in rows}


def save(db: Database, swarm_id: int, settings: TeamSettings) -> None:
    with db.write():
        sql = "DELETE FROM team_settings WHERE swarm_id = ? AND key NOT GLOB ?"
        db.run(sql, swarm_id, f"{_PAST_JOB}*")
        for name, value in settings._asdict().items():
            key = _KEYS.get(name, name)
            db.insert("team_settings", swarm_id=swarm_id, key=key, value=json.dumps(value))
        markers.sync(db)
