"""Teams and runs in a linked swarm."""

import os
import signal
from contextlib import suppress
from types import SimpleNamespace

import pytest

from swarm_bus.delivery import dispatch
from swarm_bus.errors import NotFound
from swarm_bus.model import AlertKind, State
from swarm_bus.runs import loop, rules
from swarm_bus.store import alert_table
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.run_table import Place
from swarm_bus.system.background import Worker
from swarm_bus.system.paths import Home
from tests.support import wait_for
from tests.support.hubs import Machine
from tests.support.stubs import started


@pytest.mark.usefixtures("stub")
def test_a_member_that_is_started_again_is_told_of_the_tasks_that_it_gets_back(
    world, laptop, alice
):
    (world.project / "swarm.toml").write_text('name = "default"\n[[agents]]\nname = "Dev"')
    laptop.swarm("up")
    alice.tasks.add("Job", to="Dev")
    started(world, "Dev")
    laptop.swarm("down")
    wait_for(lambda: alice.tasks.show(1).state == "open")
    (world.root / "Dev").unlink()
    laptop.swarm("up")
    assert "Unfinished tasks came with the name: 1" in started(world, "Dev")["argv"][-1]
    wait_for(lambda: alice.tasks.show(1).owner == "Dev")


@pytest.mark.usefixtures("stub")
def test_a_dead_members_task_is_taken_only_once_it_is_not_to_be_restarted(world, hub, server):
    def claim(bus):
        with suppress(NotFound):
            return bus.tasks.claim()

    laptop = Machine(world, "laptop")
    supervisor = Worker.begin(Home(str(laptop.state)), dispatch.supervisor_for(1))
    alice, bob = laptop.link(hub).member("Alice"), server.member("Bob")
    laptop.swarm("spawn", "--name", "Dev")
    started(world, "Dev")
    alice.tasks.add("Job", to="Dev")
    os.kill(wait_for(lambda: alice.member("Dev").pid), signal.SIGKILL)
    wait_for(lambda: ("Dev", State.GONE) in [(each.name, each.state) for each in bob.members()], 60)
    assert (claim(alice), claim(bob), alice.tasks.show(1).owner) == (None, None, "Dev")
    supervisor.end()
    laptop.swarm("members")
    assert wait_for(lambda: claim(bob), 60).id == 1


def test_a_run_waits_for_work_on_another_machine_whatever_its_budget(alice, bob):
    def verdict():
        request = SimpleNamespace(place=Place.FOREGROUND)
        run = SimpleNamespace(swarm_id=swarm_id, entry="Alice", request=request)
        idle = [rules.RunMember("Alice", State.IDLE)]
        return rules.judge(loop.situation(alice._db, run, [])._replace(members=idle))

    swarm_id = alice.swarm().id
    alice.tasks.add("Job", to="Bob")
    spent = Concern(AlertKind.BUDGET, "other 1", "It has used its tokens.", machine="other")
    alert_table.raise_once(alice._db, swarm_id, spent)
    assert verdict() == rules.NextStep()
    bob.leave()
    assert wait_for(lambda: verdict().reminders)[0].name == "Alice"
