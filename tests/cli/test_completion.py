"""Completing a name with TAB."""

from swarm_bus.members import life
from swarm_bus.model.agent import Binding, Mode
from swarm_bus.store import agent_table
from swarm_bus.system import processes


def test_completing_a_name_removes_nobody(world, alice):
    program = world.start("cat")
    binding = Binding(Mode.AGENT, process=processes.look(program.pid).key)
    program.communicate()
    db = world.database()
    with db.write():
        life.take_name(db, alice.swarm().id, "Al", binding, None)
        db.run("UPDATE agents SET heartbeat = 1 WHERE name = 'Al'")
    env = {"_SWARM_COMPLETE": "bash_complete", "COMP_WORDS": "swarm send A", "COMP_CWORD": "2"}
    offered = world.run("swarm", env=env).stdout.split()
    assert [each.name for each in agent_table.everyone(db)] == ["Alice", "Al"]
    assert sorted(offered) == ["plain,Al", "plain,Alice"]
    assert [each.name for each in alice.members()] == ["Alice"]  # so it was there to be removed
