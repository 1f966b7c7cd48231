"""What `swarm read` shows of a program that fills the screen."""

from tests.support.terminals import TmuxServer


def test_the_gap_above_codexs_input_box_uses_up_no_lines(world, hosts):
    hosts.allow_swarm()
    pane = TmuxServer(world).open(size=(160, 48))
    hosts.start("codex", pane, "--no-daemon").join("Bob")
    lines = world.person("read", "Bob", "--lines", "14").splitlines()
    assert len(lines) == 14
    assert any("Worked for" in line for line in lines)


def test_only_a_gap_is_closed_up(world, terminal):
    pane = terminal.open()
    pane.type("swarm join Pat; printf 'a\\n\\n\\nb\\n\\n\\n\\n\\n\\n\\n\\n\\n\\nc\\n'\r")
    pane.shows("\nc\n$")
    lines = world.person("read", "Pat", "--lines", "7").splitlines()
    assert lines == ["a", "", "", "b", "", "c", "$"]
