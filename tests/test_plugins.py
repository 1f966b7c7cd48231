"""A swarm with no endpoint and no link loads nothing of A2A or the cluster."""

import re
import sys

import pytest

from swarm_bus import plugins
from swarm_bus.model.agent import Binding, Mode


@pytest.mark.parametrize(
    "command", ["send Bob hello", "inbox", "members", "task claim", "note set api v1", "leave"]
)
def test_a_plain_command_loads_no_plugin(world, alice, bob, command):
    alice.tasks.add("Write it")
    env = {"SWARM_AGENT_NAME": "Alice"}
    result = world.run(sys.executable, "-v", "-m", "swarm_bus", *command.split(), env=env)
    assert result.returncode == 0, result.stderr[-2000:]
    loaded = set(re.findall(r"(?m)^import 'swarm_bus\.(\w+)", result.stderr))
    assert "plugins" in loaded
    assert loaded & {"a2a", "cluster", "phone"} == set()


@pytest.mark.parametrize("mode", Mode)
def test_every_member_that_is_not_local_has_a_transport(mode):
    assert (plugins.transport(mode) is None) == Binding(mode).is_local


def test_links_are_listed_without_the_extra(world):
    program = "import sys; sys.modules['nats'] = None; import swarm_bus.__main__"
    result = world.run(sys.executable, "-c", program, "links", "--json")
    assert (result.returncode, result.stdout.strip()) == (0, "[]"), result.stderr
