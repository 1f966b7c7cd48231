"""All that a state folder holds, as a user can get at it."""

from contextlib import suppress

from swarm_bus.errors import NotFound
from swarm_bus.model import to_json

# These depend on the time of reading, and on what is running.
PASSING = {"last_seen", "state"}


def contents(world):
    return {swarm.name: _of_swarm(world, swarm) for swarm in world.bus().swarms()}


def _of_swarm(world, swarm):
    bus = world.bus(swarm=swarm.name)
    events = list(bus.events(0, timeout=0))
    found = {
        "swarm": swarm,
        "events": events,
        "log": bus.log(),
        "search": [message.id for message in bus.log(search="cafe")],
        "tasks": [bus.tasks.show(task.id) for task in bus.tasks.list()],
        "leases": bus.leases(),
        "channels": bus.channels.list(),
        "notes": [bus.notes.get(note.key) for note in bus.notes.list()],
        "votes": bus.votes.list(),
        "alerts": bus.alerts.list(),
        "runs": bus.runs.list(),
        "links": [(link.url, link.machine, link.key, link.trust) for link in bus.links.list()],
        "backups": [backup[:2] + backup[3:] for backup in bus.cleanup.backups()],
        "attachments": [
            bus.attachment(message.id, file.name).hex()
            for message in bus.log()
            for file in message.attachments
        ],
    }
    members = [
        {key: value for key, value in to_json(member).items() if key not in PASSING}
        | {"inbox": _inbox(world, member)}
        for member in _members(bus, events)
    ]
    return {key: to_json(value) for key, value in found.items()} | {"members": members}


def _members(bus, events):
    """Asked for one by one, since `members` would clear away those that died long ago."""
    found = []
    for name in dict.fromkeys(event.data["name"] for event in events if event.type == "join"):
        with suppress(NotFound):  # it has left
            found.append(bus.member(name))
    return found


def _inbox(world, member):
    if member.transport == "link":
        return None
    return to_json(world.bus(member.name, member.swarm).inbox(peek=True))
