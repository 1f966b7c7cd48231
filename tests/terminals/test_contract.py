"""The contract that every terminal keeps."""

import pytest

from swarm_bus import terminals
from swarm_bus.errors import TransportError
from tests.support import wait_for
from tests.support.puppet import Puppet
from tests.support.terminals import TmuxServer

AWKWARD = r"""C:\new\table "it's" #{pane_id} ##[x] $(id) `id` {{x}} 李雷 -t;"""


@pytest.fixture
def seated(world, terminal):
    return Puppet(world, terminal.open()).join("Bob")


def test_joining_binds_and_titles_the_pane(world, terminal, seated):
    [member] = world.json("members")
    assert (member["transport"], member["state"]) == (terminal.tag, "idle")
    assert seated.pane.title() == "default/Bob"


def test_a_message_reaches_only_its_pane_unchanged(world, terminal, seated, alice):
    focused = Puppet(world, terminal.open())
    assert alice.send("Bob", AWKWARD).deliveries[0].state == "read"
    assert seated.prompts() == [f"[SWARM from Alice]: {AWKWARD} [#1]"]
    assert focused.keystrokes() == ""


def test_members_tells_the_states_apart(world, seated):
    for mode, state in {"busy": "busy", "dialog": "blocked", "strange": "unknown"}.items():
        seated.set(mode=mode)
        assert world.json("members")[0]["state"] == state
    seated.quit()
    assert world.json("members")[0]["state"] == "gone"


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        ({"draft": "my half typed"}, "draft in the input box"),
        ({"mode": "dialog"}, "dialog open"),
        ({"mode": "busy"}, "busy"),
        ({"mode": "strange"}, "screen not recognised"),
    ],
)
def test_no_key_is_sent_until_the_way_is_clear(world, seated, alice, obstacle, reason):
    seated.set(**obstacle)
    for body in ("hey 1", "hey 2"):
        assert alice.send("Bob", body).deliveries[0][1:3] == ("queued", reason)
    assert seated.keystrokes() == ""
    seated.set(mode="idle", draft="")
    seated.hears("hey 2")
    assert seated.prompts() == ["[SWARM from Alice]: hey 1 [#1] [SWARM from Alice]: hey 2 [#2]"]
    wait_for(lambda: not world.processes("courier"))


def test_reading_gives_the_last_lines_with_scrollback(world, terminal):
    pane = terminal.open()
    pane.type("swarm join Pat; seq 1000 1099\r")
    pane.shows("1098\n1099\n$")
    lines = world.swarm("read", "Pat", "--lines", "61").splitlines()
    assert lines == [*map(str, range(1040, 1100)), "$"]


def test_titles_stay_text(world, seated):
    pane, title = world.pane_of("Bob"), AWKWARD.replace("\\", "/")
    terminals.of(pane).rename(pane, title)
    assert seated.pane.title() == title


def test_a_closed_pane_is_gone_and_nothing_else_is_hit(world, terminal, seated):
    other = Puppet(world, terminal.open()).join("Carol")
    closed, open_ = world.pane_of("Bob"), world.pane_of("Carol")
    seated.pane.kill()
    server = terminals.of(closed)
    assert list(server.look([closed, open_])) == [open_]
    for act in (server.paste, server.rename):
        with pytest.raises(TransportError):
            act(closed, "stray")
    with pytest.raises(TransportError):
        server.enter(closed)
    assert (other.keystrokes(), other.pane.title()) == ("", "default/Carol")


def test_the_innermost_multiplexer_wins(world, terminal, alice):
    outer, inner = terminal.open(), TmuxServer(world, "inner")
    outer.run("env", "-u", "TMUX", "tmux", "-S", inner.socket, "-f", "/dev/null", "new", "sh")
    wait_for(lambda: world.run("tmux", "-S", inner.socket, "has-session").returncode == 0)
    Puppet(world, inner.panes()[0]).join("Bob")
    assert world.pane_of("Bob").server == inner.socket


def test_variables_leaked_from_another_pane_bind_nothing(world, terminal):
    dump = world.root / "leak"
    terminal.open().type(f"env | grep -E '^(TMUX|CMUX)' > {dump}.new; mv {dump}.new {dump}\r")
    wait_for(dump.exists)
    elsewhere = TmuxServer(world, "other").open(
        "env", "-u", "TMUX", *dump.read_text().split(), "sh"
    )
    Puppet(world, elsewhere).join("Bob")
    assert world.pane_of("Bob") is None
