import pytest

from tests.support import wait_for
from tests.support.hubs import Machine, Server


@pytest.fixture
def hub(world):
    return Server(world)


@pytest.fixture(autouse=True)
def no_link_has_crashed(world):
    yield
    for log in world.root.glob("state of */swarm.log"):
        assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture
def laptop(world, hub):
    return Machine(world, "laptop").link(hub)


@pytest.fixture
def server(world, hub):
    return Machine(world, "server").link(hub)


@pytest.fixture
def alice(laptop):
    return laptop.member("Alice")


@pytest.fixture
def bob(server, alice):
    """On the other machine, and known to Alice's."""
    bus = server.member("Bob")
    wait_for(lambda: "Bob" in [each.name for each in alice.members()])
    return bus
