"""The `team_settings` table: what a team file says of the team as a whole.

In a linked swarm, `shared_limits` has the limits of each machine's file.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

from swarm_bus.model.agent import MESH, Limits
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
    topology: str = MESH
    head: str = ""
    leads: Mapping[str, str] = {}
    base: str | None = None
    forge: str = "github"
    auto_merge: bool = False

    @property
    def limit(self) -> str | None:
        return self.limits.limit

    @property
    def limits(self) -> Limits:
        return Limits._make(getattr(self, field) for field in Limits._fields)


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


def limits(db: Database, swarm_id: int) -> Limits:
    """Those that hold here: this machine's own, narrowed by those of the team's other machines."""
    sql = """SELECT limits FROM shared_limits JOIN links ON links.id = swarm_id
             WHERE swarm_id = ? AND shared_limits.machine != links.machine
             ORDER BY shared_limits.machine"""
    others = (Limits(*json.loads(stored)) for (stored,) in db.rows(sql, swarm_id))
    return strictest(load(db, swarm_id).limits, *others)


def strictest(*several: Limits) -> Limits:
    """The lowest of each amount, and the first topology that is not a mesh."""
    shaped = next((each for each in several if each.topology != MESH), several[0])
    tokens = [each.max_tokens for each in several if each.max_tokens is not None]
    costs = [each.max_cost for each in several if each.max_cost is not None]
    tasks = [each.max_tasks for each in several if each.max_tasks is not None]
    return shaped._replace(
        max_tokens=min(tokens, default=None),
        max_cost=min(costs, default=None),
        max_tasks=min(tasks, default=None),
    )


def shared_limits(db: Database, swarm_id: int) -> dict[str, Limits]:
    """As the log has them, in the order of the machines' names."""
    sql = "SELECT machine, limits FROM shared_limits WHERE swarm_id = ? ORDER BY machine"
    return {machine: Limits(*json.loads(stored)) for machine, stored in db.rows(sql, swarm_id)}


def share_limits(db: Database, swarm_id: int, machine: str, new: Limits) -> None:
    drop_limits(db, swarm_id, machine)
    if new != Limits():
        db.insert("shared_limits", swarm_id=swarm_id, machine=machine, limits=json.dumps(new))
        markers.sync(db)


def drop_limits(db: Database, swarm_id: int, machine: str | None) -> None:
    """Those of one machine, or of all."""
    sql = "DELETE FROM shared_limits WHERE swarm_id = ? AND machine = coalesce(?, machine)"
    if db.run(sql, swarm_id, machine):
        markers.sync(db)
