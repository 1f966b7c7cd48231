"""The `agents` table, which has a row for each name that a swarm has used, with `profiles` and
`wakes`.

A row outlives its member. What else happens when one comes or goes is in `members/life.py`.
"""

import json
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from swarm_bus.errors import NotFound, suggest
from swarm_bus.model import Availability, State, Swarm
from swarm_bus.model.agent import (
    HUMAN,
    Agent,
    Binding,
    Failure,
    LineStage,
    Mode,
    OwedBriefing,
    Pane,
    Profile,
    names_human,
)
from swarm_bus.store import Database, event_table, markers, slots
from swarm_bus.util.limits import name_key

_SELECT = f"""
    SELECT a.id, swarm_id, s.name, a.name, a.description, status, joined_at, left_at, heartbeat,
           activity, activity_at, rings, typed, cwd, activity_since,
           {", ".join(Binding._fields)}
    FROM agents a JOIN swarms s ON s.id = swarm_id
"""
_BINDING_STARTS = Agent._fields.index("binding")
_FLAGS = [name for name, default in Binding._field_defaults.items() if default is False]
_HEARTBEAT_GRAIN = 60


# Current members, in the order in which they joined


def everyone(db: Database) -> list[Agent]:
    """The members of all swarms."""
    return _present(db, "1")


def members(db: Database, swarm_id: int) -> list[Agent]:
    return _present(db, "swarm_id = ?", swarm_id)


def members_here(db: Database, swarm_id: int) -> list[Agent]:
    """Without those on other machines."""
    return _present(db, "swarm_id = ? AND machine IS NULL", swarm_id)


def with_ids(db: Database, agent_ids: Collection[int]) -> list[Agent]:
    return _present(db, f"a.id IN ({slots(agent_ids)})", *agent_ids) if agent_ids else []


def named(db: Database, name: str) -> list[Agent]:
    """The members that have this name, at most one per swarm, and none on another machine."""
    return _present(db, "a.key = ? AND mode != 'linked'", name_key(name))


def in_session(db: Database, host: str | None, session: str | None) -> list[Agent]:
    """The members that one agent session is, at most one per swarm."""
    return _present(db, "host = ? AND session = ?", host, session)


def in_process(db: Database, host: str, process: str) -> list[Agent]:
    """The members that one running agent program is, whatever its session is now."""
    return _present(db, "host = ? AND process = ?", host, process)


def without_process(db: Database, host: str) -> list[Agent]:
    """A host's members that have no process to themselves."""
    return _present(db, "host = ? AND process IS NULL", host)


def with_login(db: Database, login: str) -> list[Agent]:
    """The members on the tty whose session this process leads."""
    return _present(db, "login = ?", login)


def in_pane(db: Database, pane: Pane | None) -> list[Agent]:
    """The members that are bound to a pane, in any swarm, alive or not."""
    return _present(db, "pane = ?", pane_to_json(pane)) if pane else []


def get(db: Database, swarm: Swarm, name: str, *, is_elsewhere: bool = False) -> Agent:
    """The member with this name, or an error that says why there is none."""
    agent = by_name(db, swarm.id, name)
    if agent and agent.left_at is None:
        return agent
    if agent and agent.binding.mode is Mode.CALLER:
        raise NotFound(f'"{agent.name}" is a caller, not a member. Use `swarm reply ID`.')
    if name.startswith("#"):
        raise NotFound(f'"{name[:80]}" is a channel, not a member. Use `swarm post`.')
    if names_human(name):
        raise NotFound(f'"{HUMAN}" is the user, and no member. Use `swarm send` or `swarm ask`.')
    if agent:
        problem = f'"{agent.name}" has left swarm "{swarm.name}".'
    else:
        near = suggest(name, [HUMAN, *(member.name for member in members(db, swarm.id))])
        problem = f'There is no "{name[:80]}" in swarm "{swarm.name}".{near}'
    where = f" --swarm {swarm.name}" if is_elsewhere else ""
    raise NotFound(f"{problem} `swarm members{where}` lists who is there.")


def recipient(db: Database, swarm: Swarm, name: str) -> Agent:
    """Like `get`, but Human needs no joining."""
    return human(db, swarm.id) if names_human(name) else get(db, swarm, name)


# Rows, whether or not their members have left


def past_and_present(db: Database, swarm_id: int) -> list[Agent]:
    return [_agent(row) for row in db.rows(f"{_SELECT} WHERE swarm_id = ? ORDER BY a.id", swarm_id)]


def left_by(db: Database, host: str, session: str | None, process: str | None) -> list[Agent]:
    """The names that one agent session or program was the last to hold, in any swarm."""
    sql = f"{_SELECT} WHERE left_at IS NOT NULL AND host = ? AND (session = ? OR process = ?)"
    return [_agent(row) for row in db.rows(sql, host, session, process)]


def started(db: Database) -> dict[str, int]:
    """The latest process that swarm started for each member, with the member's id."""
    return dict(db.rows("SELECT process, agent_id FROM launches WHERE process IS NOT NULL"))


def by_id(db: Database, agent_id: int) -> Agent | None:
    row = db.row(f"{_SELECT} WHERE a.id = ?", agent_id)
    return _agent(row) if row else None


def by_name(db: Database, swarm_id: int, name: str) -> Agent | None:
    row = db.row(f"{_SELECT} WHERE swarm_id = ? AND a.key = ?", swarm_id, name_key(name))
    return _agent(row) if row else None


def find(db: Database, swarm_name: str, name: str) -> Agent | None:
    """Like `by_name`, in a swarm that may not exist."""
    row = db.row(f"{_SELECT} WHERE s.key = ? AND a.key = ?", name_key(swarm_name), name_key(name))
    return _agent(row) if row else None


def reload(db: Database, agent_id: int) -> Agent:
    """A row that was read before, as it stands now."""
    agent = by_id(db, agent_id)
    if not agent:
        raise NotFound("The swarm was reset or deleted meanwhile. Join it again.")
    return agent


def name_keys(db: Database, swarm_id: int) -> set[str]:
    """The key of every name that the swarm has used."""
    return {key for (key,) in db.rows("SELECT key FROM agents WHERE swarm_id = ?", swarm_id)}


def channels_of(db: Database, agent: Agent) -> list[str]:
    """The names of those to which it subscribes."""
    sql = """SELECT name FROM subscriptions JOIN channels ON id = channel_id
             WHERE agent_id = ? ORDER BY key"""
    return [name for (name,) in db.rows(sql, agent.id)]


def last_join(db: Database, swarm_id: int) -> float:
    """When the swarm was last joined, or 0."""
    sql = "SELECT max(joined_at) FROM agents WHERE swarm_id = ? AND left_at IS NOT joined_at"
    return float(db.value(sql, swarm_id) or 0)


# Coming and going


def enrol(
    db: Database, swarm_id: int, name: str, binding: Binding, description: str | None
) -> Agent:
    """Make the name's row a member's, with this binding. A name that has none gets one."""
    from swarm_bus.store import conversation_table

    now = time.time()
    with db.write():
        fresh = {"name": name, "joined_at": now, "heartbeat": now, **_columns(binding)}
        known = by_name(db, swarm_id, name)
        if known:
            agent_id = known.id
            db.update("agents", agent_id, left_at=None, typed=None, briefed=None, rings=0, **fresh)
            db.update("agents", agent_id, cwd=None)
            if known.binding.session != binding.session or known.left_at:
                db.update("agents", agent_id, activity=None, status="")
        else:
            agent_id = db.insert("agents", swarm_id=swarm_id, key=name_key(name), **fresh)
        if description is not None:
            db.update("agents", agent_id, description=description)
        event_table.record(db, swarm_id, "join", name=name)
        markers.sync(db)
        agent = reload(db, agent_id)
        conversation_table.follow(db, agent)
        return agent


def remember(db: Database, swarm_id: int, name: str, binding: Binding) -> Agent:
    """The row for a name that appears in mail. One that has to be made is no member's."""
    known = by_name(db, swarm_id, name)
    if known:
        return known
    now = time.time()
    agent_id = db.insert(
        "agents",
        swarm_id=swarm_id,
        name=name,
        key=name_key(name),
        joined_at=now,
        left_at=now,
        heartbeat=now,
        **_columns(binding),
    )
    return reload(db, agent_id)


def human(db: Database, swarm_id: int) -> Agent:
    """The row of the name `Human`, which is made on first use."""
    known = by_name(db, swarm_id, HUMAN)
    if known:
        return known
    with db.write():
        return remember(db, swarm_id, HUMAN, Binding(Mode.HEADLESS))


def rebind(db: Database, agent: Agent, binding: Binding) -> Agent:
    """Change where a member runs, and nothing else of it."""
    from swarm_bus.store import conversation_table

    moved = agent._replace(binding=binding)
    with db.write():
        db.update("agents", agent.id, **_columns(binding))
        conversation_table.follow(db, moved)
        markers.sync(db)
    return moved


def clear_activity(db: Database, agent: Agent) -> None:
    """Forget what the member's last program was doing, and what was typed to it."""
    db.update("agents", agent.id, activity=None, typed=None, rings=0, heartbeat=time.time())


def retire(db: Database, agent: Agent, why: str) -> None:
    """Mark the row as no longer a member's."""
    from swarm_bus.store import conversation_table

    with db.write():
        db.update("agents", agent.id, left_at=time.time(), due=False)
        conversation_table.end(db, agent)
        event_table.record(db, agent.swarm_id, "leave", name=agent.name, why=why)
        markers.sync(db)


# What a member is doing


def set_status(db: Database, agent: Agent, status: str) -> None:
    with db.write():
        db.update("agents", agent.id, status=status, heartbeat=time.time())
        event_table.record(db, agent.swarm_id, "status", name=agent.name, status=status)


def set_activity(db: Database, agent: Agent, activity: State) -> None:
    """Store what a hook reports. That is also a sign of life, and the answer to any wake."""
    now = time.time()
    with db.write():
        db.update("agents", agent.id, activity=activity, activity_at=now, heartbeat=now, rings=0)
        if activity is not agent.activity:
            db.update("agents", agent.id, activity_since=now)
            event_table.record(db, agent.swarm_id, "state", name=agent.name, state=activity)


def set_cwd(db: Database, agent: Agent, cwd: str) -> None:
    if cwd != agent.cwd:
        db.update("agents", agent.id, cwd=cwd.encode(errors="replace").decode())


def set_permissions(db: Database, agent: Agent, permissions: str) -> None:
    if permissions != agent.binding.permissions:
        db.update("agents", agent.id, permissions=permissions)


def set_continuations(db: Database, agent: Agent, count: int) -> None:
    if count != agent.binding.continuations:
        db.update("agents", agent.id, continuations=count)


def set_failure(db: Database, agent: Agent, failure: Failure) -> None:
    db.update("agents", agent.id, failure=json.dumps(failure))


def set_began_on_dialog(db: Database, agent: Agent) -> None:
    db.update("agents", agent.id, began_on_dialog=True)


def beat(db: Database, agent: Agent) -> None:
    """Note a sign of life, without making every command pay for a write."""
    if abs(time.time() - agent.heartbeat) > _HEARTBEAT_GRAIN:
        db.update("agents", agent.id, heartbeat=time.time())


def lately_reported(db: Database, swarm_id: int, machine: str) -> set[tuple[str, str, str]]:
    """The name, status and activity of each of a machine's members that needs no `beat` yet."""
    sql = """SELECT name, status, activity FROM agents
             WHERE swarm_id = ? AND machine = ? AND abs(heartbeat - ?) <= ?"""
    return set(db.rows(sql, swarm_id, machine, time.time(), _HEARTBEAT_GRAIN))


# How far delivery has got with a member


def due(db: Database) -> list[tuple[int, str]]:
    """The id and mode of each member for whom the router has work."""
    return db.rows("SELECT id, mode FROM agents WHERE due AND left_at IS NULL")


def set_due(db: Database, agent_id: int, due: bool) -> None:
    """Say whether the router has work for a member. It has none for one that is not here."""
    sql = """UPDATE agents SET due = ?1 AND left_at IS NULL AND mode != 'linked'
             WHERE id = ?2 AND due != ?1"""
    db.rows(sql, due, agent_id)


def set_line(db: Database, agent: Agent, line: str | None, stage: LineStage) -> None:
    """Store the last line of mail, how far it has got, and by which way it set out."""
    db.update("agents", agent.id, typed=line, line_stage=stage)
    if stage in (LineStage.PASTED, LineStage.ON_SOCKET):
        db.update("agents", agent.id, was_posted=stage is LineStage.ON_SOCKET)


def set_deaf(db: Database, agent: Agent) -> None:
    db.update("agents", agent.id, deaf_process=agent.binding.process)


def set_typing_paused(db: Database, agent: Agent, until: float) -> None:
    db.update("agents", agent.id, typing_paused_until=until)


def set_attached_at(db: Database, agent: Agent, at: float) -> None:
    db.update("agents", agent.id, attached_at=at)


def begin_outage(db: Database, agent: Agent, at: float) -> None:
    db.update("agents", agent.id, outage_at=at, outage_session=agent.binding.session, retry_id=None)


def set_retry(db: Database, agent: Agent, notice_id: int) -> None:
    db.update("agents", agent.id, retry_id=notice_id)


def end_outage(db: Database, agent: Agent) -> None:
    db.update("agents", agent.id, outage_at=None, outage_session=None, retry_id=None)


def set_owed_briefing(db: Database, agent: Agent, owed: OwedBriefing | None) -> None:
    db.update("agents", agent.id, owed_briefing=owed)


def set_wakers_tried(db: Database, agent: Agent, count: int) -> None:
    db.update("agents", agent.id, rings=count)


def briefed(db: Database, agent: Agent) -> int | None:
    """The id of the last join or leave event that the member was told of."""
    event_id: int | None = db.value("SELECT briefed FROM agents WHERE id = ?", agent.id)
    return event_id


def set_briefed(db: Database, agent: Agent, event_id: int) -> bool:
    """Note that the member is told of this event, and return whether it is news."""
    sql = "UPDATE agents SET briefed = ?1 WHERE id = ?2 AND briefed IS NOT ?1"
    return bool(db.run(sql, event_id, agent.id))


# The `profiles` table: what work each member takes


def profiles_in(db: Database, swarm_id: int) -> defaultdict[int, Profile]:
    """By the member's id. One that has set nothing has the default."""
    sql = """SELECT agent_id, skills, capacity, profiles.mode
             FROM profiles JOIN agents ON id = agent_id WHERE swarm_id = ?"""
    stored = {agent_id: _profile(*rest) for agent_id, *rest in db.rows(sql, swarm_id)}
    return defaultdict(Profile, stored)


def profile_of(db: Database, agent: Agent) -> Profile:
    rows = db.rows("SELECT skills, capacity, mode FROM profiles WHERE agent_id = ?", agent.id)
    return _profile(*rows[0]) if rows else Profile()


def save_profile(db: Database, agent: Agent, profile: Profile) -> None:
    with db.write():
        if profile == profile_of(db, agent):
            return
        sql = "INSERT OR REPLACE INTO profiles VALUES (?, ?, ?, ?)"
        db.run(sql, agent.id, json.dumps(profile.skills), profile.capacity, profile.mode)
        event_table.record(db, agent.swarm_id, "profile", name=agent.name, **profile._asdict())


def _profile(skills: str, capacity: int | None, mode: str) -> Profile:
    return Profile(tuple(json.loads(skills)), capacity, Availability(mode))


# The `wakes` table: when each member was lately made to start a turn


def wakes_between(db: Database, agent: Agent, start: float, end: float) -> tuple[int, float | None]:
    """How often the agent was woken in this time, and when last."""
    sql = "SELECT count(*), max(at) FROM wakes WHERE agent_id = ? AND at BETWEEN ? AND ?"
    count, last = db.row(sql, agent.id, start, end)
    return count, last


def add_wake(db: Database, agent: Agent, at: float) -> None:
    db.insert("wakes", agent_id=agent.id, at=at)


def forget_wakes_before(db: Database, agent: Agent, oldest: float) -> None:
    db.run("DELETE FROM wakes WHERE agent_id = ? AND at < ?", agent.id, oldest)


def wakes_in(db: Database, swarm_id: int) -> dict[int, list[float]]:
    """The times of each member's wakes, oldest first, by its id."""
    sql = """SELECT agent_id, at FROM agents JOIN wakes ON agent_id = agents.id
             WHERE swarm_id = ? AND left_at IS NULL ORDER BY at"""
    times: dict[int, list[float]] = {}
    for agent_id, at in db.rows(sql, swarm_id):
        times.setdefault(agent_id, []).append(at)
    return times


# Between rows and records


def pane_to_json(pane: Pane | None) -> str | None:
    return json.dumps(pane) if pane else None


def pane_from_json(text: str | None) -> Pane | None:
    return Pane(*json.loads(text)) if text else None


def _present(db: Database, where: str, *params: object) -> list[Agent]:
    sql = f"{_SELECT} WHERE left_at IS NULL AND {where} ORDER BY joined_at, a.id"
    return [_agent(row) for row in db.rows(sql, *params)]


def _columns(binding: Binding) -> dict[str, object]:
    return binding._asdict() | {
        "pane": pane_to_json(binding.pane),
        "details": json.dumps(binding.details),
        "failure": binding.failure and json.dumps(binding.failure),
    }


def _binding(columns: Any) -> Binding:
    values = dict(zip(Binding._fields, columns, strict=True))
    for flag in _FLAGS:
        values[flag] = bool(values[flag])
    values.update(
        mode=Mode(values["mode"]),
        pane=pane_from_json(values["pane"]),
        details=json.loads(values["details"]),
        failure=values["failure"] and Failure(*json.loads(values["failure"])),
        line_stage=LineStage(values["line_stage"]),
    )
    return Binding._make(values.values())


def _agent(row: Any) -> Agent:
    agent = Agent._make([*row[:_BINDING_STARTS], _binding(row[_BINDING_STARTS:])])
    return agent._replace(activity=State(agent.activity)) if agent.activity else agent
