"""What the real hosts say of a turn that fails."""

import time

import pytest

from swarm_bus.delivery import probes
from swarm_bus.hosts import HOSTS
from swarm_bus.store import agent_table
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.terminals import TmuxServer

DAY = 86400


@pytest.mark.parametrize(
    "kind", [kind for kind in HOST_DRIVERS if kind != "gemini"]
)  # see test_gemini
def test_each_kind_of_failure_is_told_apart_with_no_hooks(world, hosts, alice, kind):
    world.configure("retry_after = 3600")
    hosts.allow_swarm()
    driver = hosts.drivers[kind]
    driver.subscribe()
    if driver.needs_install:
        world.swarm("install", "--host", kind)
    bob = hosts.start(kind, TmuxServer(world).open(), *driver.pane_args).join("Bob")
    db = world.database()

    def facts():
        return probes.observe(db.home, agent_table.find(db, "default", "Bob")).facts

    def replied_at():
        return HOSTS[kind].sessions.replied_at(agent_table.find(db, "default", "Bob").binding)

    def failure_in(outage):
        began = time.time()
        bob.model.outage = outage
        bob.say(f"now, {began}")
        bob.until(lambda: (failure := facts().failure) and failure.at > began)
        return facts().failure

    def reset_in(seconds):
        return pytest.approx(time.time() + seconds, abs=90) if driver.tells_reset else None

    before = time.time()
    assert not failure_in("server").is_final
    assert not failure_in("rate").is_final
    limit = failure_in("limit")
    assert not limit.is_final
    assert limit.resets_at == reset_in(bob.model.resets_in)
    bob.await_state(alice, "failed")
    login = failure_in("login")
    assert login.is_final
    assert "401" in login.text
    bob.await_state(alice, "failed")
    assert before - 60 < replied_at() < before
    assert "401" in alice.send("Bob", "held back").deliveries[0].reason

    bob.model.outage = None
    bob.say("mended")
    bob.hears_once(alice, "held back")
    assert replied_at() > login.at

    bob.model.resets_in = 3 * DAY  # so that the time comes with a date
    assert failure_in("limit").resets_at == reset_in(3 * DAY)
