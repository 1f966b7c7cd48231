"""The rows of members."""

import json
import time
from typing import Any

from swarm_bus.core.agent import Agent, Binding, Mode, Pane
from swarm_bus.core.limits import name_key
from swarm_bus.errors import NotFound, suggest
from swarm_bus.model import State, Swarm
from swarm_bus.store import UNREAD, Database, events, markers

_SELECT = """
    SELECT a.id, swarm_id, s.name, a.name, a.description, status, joined_at, left_at, heartbeat,
           activity, activity_at, rings, typed, mode, host, session, process, login, pane, details
    FROM agents a JOIN swarms s ON s.id = swarm_id
"""
_HEARTBEAT_GRAIN = 60


def present(db: Database, where: str = "1", *params: object) -> list[Agent]:
    """The current members that match, in the order in which they joined."""
    sql = f"{_SELECT} WHERE left_at IS NULL AND {where} ORDER BY joined_at, a.id"
    return [_agent(row) for row in db.rows(sql, *params)]


def members(db: Database, swarm_id: int) -> list[Agent]:
    return present(db, "swarm_id = ?", swarm_id)


def in_session(db: Database, host: str | None, session: str | None) -> list[Agent]:
    """The members that one agent session is, at most one per swarm."""
    return present(db, "host = ? AND session = ?", host, session)


def in_pane(db: Database, pane: Pane | None) -> list[Agent]:
    """The members that sit in a pane, in any swarm, alive or not."""
    return present(db, "pane = ?", json.dumps(pane)) if pane else []


def by_id(db: Database, agent_id: int) -> Agent | None:
    """The row with this id, whether or not its member has left."""
    row = db.row(f"{_SELECT} WHERE a.id = ?", agent_id)
    return _agent(row) if row else None


def by_name(db: Database, swarm_id: int, name: str) -> Agent | None:
    """The row with this name, whether or not its member has left."""
    row = db.row(f"{_SELECT} WHERE swarm_id = ? AND a.key = ?", swarm_id, name_key(name))
    return _agent(row) if row else None


def find(db: Database, swarm_name: str, name: str) -> Agent | None:
    """Like `by_name`, in a swarm that may not exist."""
    row = db.row(f"{_SELECT} WHERE s.key = ? AND a.key = ?", name_key(swarm_name), name_key(name))
    return _agent(row) if row else None


def get(db: Database, swarm: Swarm, name: str) -> Agent:
    agent = by_name(db, swarm.id, name)
    if agent and agent.left_at is None:
        return agent
    if agent and agent.binding.mode is Mode.CALLER:
        raise NotFound(f'"{agent.name}" is a caller, not a member. Use `swarm reply ID`.')
    if agent:
        problem = f'"{agent.name}" has left swarm "{swarm.name}".'
    else:
        near = suggest(name, (member.name for member in members(db, swarm.id)))
        problem = f'There is no "{name[:80]}" in swarm "{swarm.name}".{near}'
    raise NotFound(f"{problem} `swarm members` lists who is there.")


def reload(db: Database, agent_id: int) -> Agent:
    if agent := by_id(db, agent_id):
        return agent
    raise NotFound("The swarm was reset or deleted meanwhile. Join it again.")


def enrol(
    db: Database, swarm_id: int, name: str, binding: Binding, description: str | None
) -> Agent:
    """Give the name, with any unread mail that it has, to whoever has the binding."""
    now = time.time()
    with db.write():
        fresh = {"name": name, "joined_at": now, "heartbeat": now, **_columns(binding)}
        if known := by_name(db, swarm_id, name):
            agent_id = known.id
            if known.binding.mode is Mode.A2A:
                from swarm_bus.store import tokens

                tokens.forget(db.home, known)
            db.update("agents", agent_id, left_at=None, typed=None, briefed=None, rings=0, **fresh)
            if known.binding.session != binding.session or known.left_at:
                db.update("agents", agent_id, activity=None, status="")
            if (
                known.binding != binding and binding.is_local
            ):  # a newcomer saw nothing of what was sent
                handed = f"agent_id = ? AND {UNREAD} AND state = 'sent'"
                db.run(f"UPDATE deliveries SET state = 'queued' WHERE {handed}", agent_id)
        else:
            agent_id = db.insert("agents", swarm_id=swarm_id, key=name_key(name), **fresh)
        if description is not None:
            db.update("agents", agent_id, description=description)
        events.record(db, swarm_id, "join", name=name)
        markers.sync(db)
        return reload(db, agent_id)


def remember(db: Database, swarm_id: int, name: str, binding: Binding) -> Agent:
    """The row for a name that appears in mail. One that has to be made is no member's."""
    if known := by_name(db, swarm_id, name):
        return known
    times = dict.fromkeys(("joined_at", "left_at", "heartbeat"), time.time())
    names = {"name": name, "key": name_key(name)}
    return reload(db, db.insert("agents", swarm_id=swarm_id, **names, **times, **_columns(binding)))


def rebind(db: Database, agent: Agent, binding: Binding) -> Agent:
    with db.write():
        db.update("agents", agent.id, **_columns(binding))
        markers.sync(db)
    return agent._replace(binding=binding)


def retire(db: Database, agent: Agent, why: str) -> None:
    with db.write():
        db.update("agents", agent.id, left_at=time.time(), due=False)
        events.record(db, agent.swarm_id, "leave", name=agent.name, why=why)
        markers.sync(db)


def set_status(db: Database, agent: Agent, status: str) -> None:
    with db.write():
        db.update("agents", agent.id, status=status, heartbeat=time.time())
        events.record(db, agent.swarm_id, "status", name=agent.name, status=status)


def set_detail(db: Database, agent: Agent, name: str, value: str) -> None:
    sql = "UPDATE agents SET details = json_set(details, '$.' || ?, ?) WHERE id = ?"
    db.run(sql, name, value, agent.id)


def due(db: Database) -> list[tuple[int, str]]:
    """The id and mode of each member for whom the router has work."""
    return db.rows("SELECT id, mode FROM agents WHERE due AND left_at IS NULL")


def set_due(db: Database, agent_id: int, due: bool) -> None:
    db.run("UPDATE agents SET due = ? AND left_at IS NULL WHERE id = ?", due, agent_id)


def beat(db: Database, agent: Agent) -> None:
    """Note a sign of life, without making every command pay for a write."""
    if abs(time.time() - agent.heartbeat) > _HEARTBEAT_GRAIN:
        db.update("agents", agent.id, heartbeat=time.time())


def _columns(binding: Binding) -> dict[str, object]:
    pane = json.dumps(binding.pane) if binding.pane else None
    return {**binding._asdict(), "pane": pane, "details": json.dumps(binding.details)}


def _agent(row: Any) -> Agent:
    *fields, mode, host, session, process, login, pane, details = row
    place = Pane(*json.loads(pane)) if pane else None
    binding = Binding(Mode(mode), host, session, process, login, place, json.loads(details))
    agent = Agent._make([*fields, binding])
    return agent._replace(activity=State(agent.activity)) if agent.activity else agent
