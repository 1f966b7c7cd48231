"""All that a state folder holds, as a user can get at it."""

from swarm_bus.model import to_json

# These depend on the time of reading, and on what is running.
PASSING = {"last_seen", "state"}


def contents(world):
    return {swarm.name: _of_swarm(world, swarm) for swarm in world.bus().swarms()}


def _of_swarm(world, swarm):
    bus = world.bus(swarm=swarm.name)
    found = {
        "swarm": swarm,
        "events": list(bus.events(0, timeout=0)),
        "log": bus.log(),
        "search": [message.id for message in bus.log(search="cafe")],
        "tasks": [bus.tasks.show(task.id) for task in bus.tasks.list()],
        "leases": bus.leases(),
    }
    members = [
        {key: value for key, value in to_json(member).items() if key not in PASSING}
        | {"inbox": to_json(world.bus(member.name, swarm.name).inbox(peek=True))}
        for member in bus.members()
    ]
    return {key: to_json(value) for key, value in found.items()} | {"members": members}
