"""The `channels` and `subscriptions` tables. A post is a message that bears its channel's name."""

from swarm_bus.model import moment
from swarm_bus.model.agent import Agent
from swarm_bus.model.members import Channel
from swarm_bus.store import Database, agent_table, event_table
from swarm_bus.util.limits import name_key

_ID = "(SELECT id FROM channels WHERE swarm_id = ? AND key = ?)"


def find(db: Database, swarm_id: int, name: str) -> str | None:
    """The channel's name, as it was first spelt."""
    sql = "SELECT name FROM channels WHERE swarm_id = ? AND key = ?"
    spelt: str | None = db.value(sql, swarm_id, name_key(name))
    return spelt


def ensure(db: Database, swarm_id: int, name: str) -> str:
    """Like `find`, and a channel that is not there is made. The caller holds the write lock."""
    known = find(db, swarm_id, name)
    if not known:
        db.insert("channels", swarm_id=swarm_id, name=name, key=name_key(name))
    return known or name


def every(db: Database, swarm_id: int) -> list[Channel]:
    """By name, each with those of its subscribers who are there."""
    rows = db.rows(
        """SELECT name, (SELECT created_at FROM messages
                         WHERE swarm_id = ?1 AND channel = channels.name ORDER BY id DESC LIMIT 1)
           FROM channels WHERE swarm_id = ?1 ORDER BY key""",
        swarm_id,
    )
    return [
        Channel(name, tuple(subscribers(db, swarm_id, name).values()), last and moment(last))
        for name, last in rows
    ]


def subscribers(db: Database, swarm_id: int, name: str) -> dict[int, str]:
    """The names, by id, of those who are there. The person always is."""
    sql = f"""SELECT id, name FROM subscriptions JOIN agents ON id = agent_id
              WHERE channel_id = {_ID} AND (left_at IS NULL OR key = 'human') ORDER BY id"""
    return dict(db.rows(sql, swarm_id, name_key(name)))


def subscribe(db: Database, agent: Agent, name: str) -> None:
    with db.write():
        name = ensure(db, agent.swarm_id, name)
        sql = f"INSERT INTO subscriptions VALUES ({_ID}, ?) ON CONFLICT DO NOTHING"
        if db.run(sql, agent.swarm_id, name_key(name), agent.id):
            event_table.record(db, agent.swarm_id, "subscribe", name=agent.name, channel=name)


def set_subscriptions(db: Database, agent: Agent, names: list[str]) -> None:
    """Make these a member's only channels."""
    wanted = set(map(name_key, names))
    for name in agent_table.channels_of(db, agent):
        if name_key(name) not in wanted:
            unsubscribe(db, agent, name)
    for name in names:
        subscribe(db, agent, name)


def unsubscribe(db: Database, agent: Agent, name: str) -> None:
    with db.write():
        sql = f"DELETE FROM subscriptions WHERE channel_id = {_ID} AND agent_id = ?"
        if db.run(sql, agent.swarm_id, name_key(name), agent.id):
            event_table.record(db, agent.swarm_id, "unsubscribe", name=agent.name, channel=name)
