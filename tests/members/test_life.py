"""Whichever command moves a name, its mail, tasks and leases are treated alike."""

import pytest

from tests.support.peers import Echo


@pytest.fixture
def dead_bob(world, puppet, alice):
    """Bob's program has ended while he held a task and a lease."""
    task = alice.tasks.add("Write it")
    puppet.run("swarm", "task", "claim", str(task.id))
    puppet.run("swarm", "lease", "a.py")
    puppet.quit()
    return task


def rejoin(world):
    world.member("Bob")


def register(world):
    world.swarm("register-a2a", "Bob", "--endpoint", Echo(world, "python").start().url)


@pytest.mark.parametrize("take_over", [rejoin, register])
def test_a_new_holder_gets_the_tasks_and_not_the_leases(world, alice, dead_bob, take_over):
    take_over(world)
    assert alice.tasks.show(dead_bob.id).owner == "Bob"
    assert alice.leases() == []


def test_a_removed_member_keeps_only_its_mail(world, alice, dead_bob):
    alice.send("Bob", "for later")
    assert [member.name for member in alice.reap()] == ["Bob"]
    bob = world.member("Bob")
    assert alice.tasks.show(dead_bob.id).state == "open"
    assert alice.leases() == []
    assert [message.body for message in bob.inbox()] == ["for later"]
