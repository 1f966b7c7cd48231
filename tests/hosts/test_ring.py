"""Every host, spread over every real terminal."""

import re

from tests.support import wait_for
from tests.support.drivers import DRIVERS
from tests.support.host_drivers import HOST_DRIVERS

SEATS = {
    "claude": "zellij",
    "codex": "cmux-tui",
    "gemini": "tmux",
    "opencode": "kitty",
    "copilot": "kitty",
}


def passing_on(to):
    """A model that hands the baton on as soon as it has it, one number higher."""

    def react(request):
        heard = " ".join(text for role, text in request.fresh if role != "tool")
        baton = re.search(r"\]: baton (\d+)", heard)
        return baton and {"RUN": f"swarm send {to} 'baton {int(baton[1]) + 1}'"}

    return react


def test_one_message_goes_round_a_ring(world, hosts, alice):
    assert list(SEATS) == list(HOST_DRIVERS)
    world.swarm("install")
    terminals = {name: DRIVERS[name][1](world) for name in dict.fromkeys(SEATS.values())}
    agents = [
        hosts.start(kind, terminals[name].open(), *hosts.drivers[kind].pane_args).join(kind)
        for kind, name in SEATS.items()
    ]
    names = ["Alice", *SEATS, "Alice"]
    for agent, following in zip(agents, names[2:], strict=True):
        agent.model.react = passing_on(following)

    alice.send("claude", "baton 0")
    wait_for(alice.unread, 120, lambda: str(alice.log()))

    hops = [(each.sender, each.deliveries[0].to, each.body) for each in alice.log()]
    assert hops == [(names[n], names[n + 1], f"baton {n}") for n in range(len(SEATS) + 1)]
    for number, agent in enumerate(agents):
        assert agent.heard().count(f"]: baton {number}") == 1
    transports = [member.transport for member in alice.members()[1:]]
    assert transports == ["zellij", "cmux", "tmux", "kitty", "kitty"]
