"""One real terminal started from another, whose variables it inherits. The innermost counts."""

import json

import pytest

from tests.support import wait_for
from tests.support.kitty import KittyApp
from tests.support.puppet import Puppet
from tests.support.runs import write_team
from tests.support.terminals import SHELL, TmuxServer
from tests.support.zellij import ZellijSession

OUTER = {"tmux": TmuxServer, "kitty": KittyApp, "zellij": ZellijSession}
LEAKS = {"tmux": "TMUX_PANE", "kitty": "KITTY_WINDOW_ID", "zellij": "ZELLIJ_PANE_ID"}


def tmux_in(world, pane):
    inner = TmuxServer(world, "inner")
    pane.run("tmux", "-S", inner.socket, "-f", "/dev/null", "new", *SHELL)
    wait_for(lambda: world.run("tmux", "-S", inner.socket, "has-session").returncode == 0)
    return inner


INNER = {
    "tmux": tmux_in,
    "kitty": lambda world, pane: KittyApp(world, launch=pane.run),
    "zellij": ZellijSession,
}


@pytest.mark.parametrize(("inner", "outer"), [(a, b) for a in INNER for b in OUTER if a != b])
def test_joining_spawning_and_doctor_take_the_innermost(world, inner, outer):
    around = OUTER[outer](world).open()
    terminal = INNER[inner](world, around)
    bob = Puppet(world, terminal.open() if inner != "tmux" else terminal.panes()[0]).join("Bob")
    assert bob.run("printenv", LEAKS[outer])
    write_team(world, {"name": "Dev", "command": ["cat"]}, name="default")
    bob.run("swarm", "up")
    assert [world.pane_of(name).terminal for name in ("Bob", "Dev")] == [inner, inner]
    checks = json.loads(bob.run("sh", "-c", "swarm doctor --json || true"))
    [detail] = [check["detail"] for check in checks if check["name"] == "terminal"]
    assert detail.startswith(inner)


def test_zellijs_variables_in_a_terminal_that_swarm_does_not_know_bind_nothing(world):
    pane = ZellijSession(world).open()
    pane.run("python", "-c", "import pty; pty.spawn(['sh', '-c', 'stty rows 24 cols 80; sh'])")
    Puppet(world, pane).join("Bob")
    assert world.pane_of("Bob") is None
