"""The `swarms` table, which has the named swarms, with `watches`: those that want a supervisor."""

import os
import time

from swarm_bus.errors import NotFound, suggest
from swarm_bus.model import Swarm, moment
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, event_table, markers, slots, tokens
from swarm_bus.system.paths import WORKTREES, is_within
from swarm_bus.util.limits import name_key, valid_label, valid_name

LIVE_CLAIM = "state IN ('working', 'open')"
DEFAULT = "default"


def every(db: Database) -> list[Swarm]:
    return _select(db, "1")


def find(db: Database, name: str) -> Swarm | None:
    return next(iter(_select(db, "key = ?", name_key(name))), None)


def name_of(db: Database, swarm_id: int | str) -> str | None:
    """The name of the swarm with this id, which may be given as text, if there is one."""
    name: str | None = db.value("SELECT name FROM swarms WHERE id = ?", swarm_id)
    return name


def get(db: Database, name: str) -> Swarm:
    """The swarm with this name, or an error. The default one is made on first use."""
    swarm = find(db, name)
    if swarm:
        return swarm
    if name_key(name) == DEFAULT:
        return ensure(db, DEFAULT)
    from swarm_bus.store import backup_files

    if backup_files.of_swarm(db.home, name):
        raise NotFound(f'There is no swarm "{name}" now. `swarm restore {name}` brings it back.')
    near = suggest(name, (swarm.name for swarm in every(db)))
    raise NotFound(f'There is no swarm "{name}".{near} `swarm swarms` lists them.')


def around(db: Database, folder: str, *, for_team: bool = False) -> Swarm | None:
    """The swarm whose worktree, or else whose longest root, contains the folder.

    Of several with the same root, it is the one that was joined last. One that is left to runs
    gives way to any that has members. `for_team` is for a team with no name, which has to find the
    same swarm as last time, whatever runs there have been since.
    """
    name = os.path.realpath(folder).partition(f"/{WORKTREES}/")[2].split("/")[0]
    owner = find(db, name) if name else None
    if owner:
        return owner

    def nearness(swarm: Swarm) -> tuple[int, float]:
        return len(swarm.root or ""), agent_table.last_join(db, swarm.id)

    rooted = _select(db, "root IS NOT NULL")
    holders = [swarm for swarm in rooted if is_within(folder, swarm.root or "")]
    holders.sort(key=nearness, reverse=True)
    if len(holders) < 2 or not is_left_to_runs(db, holders[0]):
        return next(iter(holders), None)
    rivals = [swarm for swarm in holders if for_team and swarm.root == holders[0].root]
    for swarm in holders:
        if (swarm.members or swarm in rivals) and not is_left_to_runs(db, swarm):
            return swarm
    return min(rivals, key=lambda swarm: swarm.id, default=holders[0])


def is_left_to_runs(db: Database, swarm: Swarm) -> bool:
    """Whether a `swarm run` was the last to use it, and it has no members but that run's."""
    sql = """SELECT 1 FROM runs WHERE swarm_id = ? AND (ended_at IS NULL OR ended_at >= ?)
             AND json_extract(job, '$.place') IS NOT 'tabs'"""
    if not db.value(sql, swarm.id, agent_table.last_join(db, swarm.id)):
        return False
    return all(is_of_run(db, agent) for agent in agent_table.members(db, swarm.id))


def is_of_run(db: Database, agent: Agent) -> bool:
    """Whether the member has no terminal, and is not of a standing team."""
    from swarm_bus.store import launch_table

    return agent.binding.has_runner and not launch_table.is_standing(db, agent)


def ensure(
    db: Database, name: str, root: str | None = None, description: str | None = None
) -> Swarm:
    """Create the swarm unless it exists, and set whichever of its fields are given."""
    name = valid_name(name)
    with db.write():
        known = find(db, name)
        if known:
            swarm_id = known.id
        else:
            swarm_id = db.insert("swarms", name=name, key=name_key(name), created_at=time.time())
        if root is not None:
            db.update("swarms", swarm_id, root=_valid_root(root))
        if description is not None:
            db.update("swarms", swarm_id, description=valid_label(description, "description"))
        return get(db, name)


def add_imported(db: Database, name: str, root: str | None, description: str) -> Swarm:
    """Create a swarm as another tool had it, even if its root is no folder now."""
    with db.write():
        db.update("swarms", ensure(db, name).id, root=root, description=description)
        return get(db, name)


def empty(db: Database, swarm: Swarm) -> None:
    """Forget everything in the swarm, and keep the swarm. The caller has made a backup."""
    with db.write():
        row = db.row("SELECT * FROM swarms WHERE id = ?", swarm.id)
        delete(db, swarm)
        db.run(f"INSERT INTO swarms VALUES ({slots(row)})", *row)
        event_table.record(db, swarm.id, "reset")


def delete(db: Database, swarm: Swarm) -> None:
    """Forget the swarm too. The caller has made a backup."""
    with db.write():
        for agent in agent_table.members(db, swarm.id):
            tokens.forget(db.home, agent)
        db.run("DELETE FROM swarms WHERE id = ?", swarm.id)
        markers.sync(db)
        markers.flag_leases(db)


def _valid_root(root: str) -> str:
    path = os.path.realpath(os.path.expanduser(root))
    if not os.path.isdir(path):
        raise NotFound(f"The root {path} is not a folder. Give one that exists.")
    return path


def _select(db: Database, where: str, *params: object) -> list[Swarm]:
    rows = db.rows(
        f"""SELECT id, name, root, description, created_at,
               (SELECT count(*) FROM agents WHERE swarm_id = swarms.id AND left_at IS NULL)
            FROM swarms WHERE {where} ORDER BY key""",
        *params,
    )
    return [
        Swarm(id, name, root, description, moment(created_at), members)
        for id, name, root, description, created_at, members in rows
    ]


# Triggers add the rows of `watches`.


def wanting_supervisor(db: Database) -> list[int]:
    return [swarm_id for (swarm_id,) in db.rows("SELECT swarm FROM watches")]


def runs_wanting_process(db: Database) -> dict[int, int]:
    """By its swarm's id, the id of each first unfinished run in the background or in tabs."""
    sql = """SELECT swarm_id, min(id) FROM runs
             WHERE ended_at IS NULL AND json_extract(job, '$.place') != 'foreground'
             GROUP BY swarm_id"""
    return dict(db.rows(sql))


def runs_with_news(db: Database, supervised_in: int | None = None) -> list[int]:
    """The ids of those whose notification has yet to go out.

    Given a swarm, only its runs in the background or in tabs.
    """
    sql = """SELECT id FROM runs WHERE news IS NOT NULL
             AND (?1 IS NULL OR swarm_id = ?1 AND json_extract(job, '$.place') != 'foreground')"""
    return [run_id for (run_id,) in db.rows(sql, supervised_in)]


def end_watch(db: Database, swarm_id: int) -> None:
    db.run("DELETE FROM watches WHERE swarm = ?", swarm_id)


def has_forge_work(db: Database) -> bool:
    """Whether an issue, a pull request or a backlog is being followed."""
    sql = f"SELECT 1 FROM claims WHERE {LIVE_CLAIM} UNION ALL SELECT 1 FROM backlogs LIMIT 1"
    return bool(db.value(sql))


def has_phone(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM phone"))


def linked(db: Database) -> list[int]:
    """The ids of the swarms that are shared with other machines."""
    return [swarm_id for (swarm_id,) in db.rows("SELECT id FROM links")]
