"""A team's `max_tokens` stops a turn that is under way, on every real host."""

import pytest

from tests.support import wait_for
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.model import USAGE
from tests.support.runs import report, write_team
from tests.support.terminals import TmuxServer

LIMIT = 3 * sum(USAGE.values())
MOST_REPLIES = 5  # a host may record a reply's tokens only after its tool call
each_host = pytest.mark.parametrize("kind", HOST_DRIVERS)
each_outcome = pytest.mark.parametrize("command", ["swarm whoami", "swarm show 999"])


@each_host
@each_outcome
def test_a_long_turn_in_a_run_is_stopped(world, hosts, kind, command):
    write_team(world, {"name": "Dev", "agent": kind}, max_tokens=LIMIT)
    model = hosts.models[kind]
    model.react = lambda _: keep_calling(model, command)
    assert "max_tokens" in report(world, "--prompt", "go", code=1)["error"]
    assert 3 <= len(model.turns()) <= MOST_REPLIES


@each_host
@each_outcome
def test_a_long_turn_in_a_tab_is_stopped_until_the_limit_is_raised(world, hosts, kind, command):
    world.swarm("install", "--host", kind)
    write_team(world, {"name": "Dev", "agent": kind, "prompt": "go"}, max_tokens=LIMIT)
    model = hosts.models[kind]
    model.react = lambda _: keep_calling(model, command)
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("up", env=tmux.outside)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "t/Dev"]
    dev = hosts.running_in(kind, pane)
    dev.review_hooks()
    bus = world.bus(swarm="t")
    wait_for(lambda: [alert for alert in bus.alerts.list() if alert.kind == "budget"], 60)
    dev.until(lambda: bus.member("Dev").state == "idle")
    assert 3 <= len(model.turns()) <= MOST_REPLIES

    model.react = lambda _: None
    bus.control.set_max_tokens(1_000_000)
    dev.hears("Your last turn was stopped")


def keep_calling(model, command):
    """Each call differs from the last, or a host would take them for a loop."""
    calls = len(model.turns())
    return {"RUN": f"{command} --swarm{' ' * calls}t"} if calls < 20 else None


def test_a_subagents_calls_are_stopped_too(world, hosts):
    write_team(world, {"name": "Dev"}, max_tokens=LIMIT)
    driver = hosts.drivers["claude"]
    driver.model.react = lambda _: keep_calling(driver.model, "ls -d . #")
    job = f"TOOL{{{{{driver.call_to_delegate('look around')} }}}}"
    assert "max_tokens" in report(world, "--prompt", job, code=1)["error"]
    assert len(driver.model.turns()) <= 2 * MOST_REPLIES  # it may work beside its parent


@pytest.mark.thorough
def test_a_turn_is_stopped_though_the_user_has_switched_hooks_off(world, hosts):
    hosts.claude_settings({"disableAllHooks": True})
    write_team(world, {"name": "Dev"}, max_tokens=LIMIT)
    model = hosts.models["claude"]
    model.delay = 1
    model.react = lambda _: keep_calling(model, "swarm whoami")
    assert "max_tokens" in report(world, "--prompt", "go", code=1)["error"]
    assert len(model.turns()) < 15
