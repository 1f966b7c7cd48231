"""Every host's own records give what its model was really asked for."""

import pytest

from tests.support import wait_for
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.model import USAGE
from tests.support.terminals import TmuxServer

pytestmark = pytest.mark.parametrize("kind", HOST_DRIVERS)


def tokens_of(bus, name):
    usage = bus.member(name).usage
    return usage and (usage.input, usage.output)


def test_usage_adds_up_over_a_subagent_and_a_clear(world, hosts, kind, alice):
    def served():
        turns = len(bob.model.turns())
        return turns * USAGE["input_tokens"], turns * USAGE["output_tokens"]

    def await_count():
        bob.until(lambda: alice.member("Bob").state == "idle")
        bob.until(lambda: tokens_of(alice, "Bob") == served())

    world.swarm("install", "--host", kind)
    bob = hosts.start(kind, TmuxServer(world).open()).join("Bob")
    await_count()
    bob.run(bob.driver.call_to_delegate("look around"), "TOOL")
    bob.until(lambda: len(bob.model.turns()) >= 5)
    await_count()
    bob.submit("/clear")
    bob.await_forgetting("/clear")
    bob.say("hello again")
    bob.run("swarm whoami")
    await_count()
    member = alice.member("Bob")
    assert (member.cwd, member.since > member.joined_at) == (str(world.project), True)


def test_max_tokens_holds_mail_and_the_count_runs_until_a_fresh_start(world, hosts, kind):
    def up(max_tokens, *options):
        team = f'max_tokens = {max_tokens}\n[[agents]]\nname = "Dev"\nagent = "{kind}"\n'
        team += 'prompt = "hello"'
        (world.project / "swarm.toml").write_text(team)
        world.swarm("up", *options, env=tmux.outside)

    world.swarm("install", "--host", kind)
    tmux = TmuxServer(world)
    tmux.open()
    up(max_tokens=sum(USAGE.values()) + 1)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "default/Dev"]
    dev = hosts.running_in(kind, pane)
    dev.review_hooks()
    dev.await_rest()
    alice = world.member("Alice")
    dev.until(lambda: tokens_of(alice, "Dev") == (100, 7))
    alice.send("Dev", "within the budget")
    dev.hears("within the budget")
    dev.until(lambda: tokens_of(alice, "Dev") == (200, 14))
    assert "max_tokens" in world.swarm("--as", "Alice", "send", "Dev", "over the budget")
    assert len(dev.model.turns()) == 2
    up(max_tokens=1_000_000)
    dev.hears("over the budget")
    dev.until(lambda: tokens_of(alice, "Dev") == (300, 21))

    world.swarm("down")
    up(1_000_000)
    alice.send("Dev", "resumed")
    dev.hears("resumed [#")
    wait_for(lambda: alice.member("Dev").usage.input == 100 * len(dev.model.turns()))
    world.swarm("down")
    up(1_000_000, "--fresh")
    wait_for(lambda: tokens_of(alice, "Dev") == (100, 7))
