"""The contract, a class for each ability. Each runs against every terminal that has the ability."""

import sys

import pytest

from swarm_bus import terminals
from swarm_bus.errors import TransportError
from swarm_bus.members import panes
from swarm_bus.terminals.base import (
    Ability,
    ArrangesTabs,
    ArrangesWorkspaces,
    Focuses,
    Notifies,
    OpensTabs,
    ReadsAndTypes,
    Refused,
    Tab,
)
from tests.support import wait_for
from tests.support.drivers import DRIVERS, drivers_with
from tests.support.puppet import Puppet
from tests.support.terminals import TmuxServer

AWKWARD = r"""C:\new\table "it's" #{pane_id} ##[x] $(id) `id` {{x}} 李雷 -t;"""


def needs(*abilities):
    """Run a test, or a class of them, in each terminal that has these abilities."""
    return pytest.mark.parametrize("terminal", drivers_with(*abilities), indirect=True)


@pytest.fixture
def seated(world, terminal):
    return Puppet(world, terminal.open()).join("Bob")


def test_every_terminal_has_a_driver():
    assert {name for name, _ in DRIVERS.values()} == set(terminals.TERMINALS)


@pytest.mark.parametrize("ability", Ability.__subclasses__())
@pytest.mark.parametrize("name", terminals.TERMINALS)
def test_an_ability_is_handed_out_whole_or_refused_in_words(name, ability):
    server = terminals.kind(name)("unused")
    if isinstance(server, ability):
        assert server.require(ability) is server
        return
    own_methods = [method for method in ability.__abstractmethods__ if not hasattr(Ability, method)]
    assert not [method for method in own_methods if hasattr(server, method)]
    with pytest.raises(Refused, match=f"^{server.title}.* no way to {ability.purpose}"):
        server.require(ability)


def test_messages_list_the_terminals_that_can_help(world):
    assert "needs a pane in Cmux, kitty, tmux or Zellij to" in world.swarm(
        "join", "Pat", "--push", code=1
    )
    assert terminals.those_with(OpensTabs) == "Cmux, kitty, tmux, Warp or Zellij"


@needs(ReadsAndTypes)
class TestReadsAndTypes:
    def test_a_message_reaches_only_its_pane_unchanged(self, world, terminal, seated, alice):
        focused = Puppet(world, terminal.open())
        assert alice.send("Bob", AWKWARD).deliveries[0].state == "read"
        assert seated.prompts() == [f"[SWARM from Alice]: {AWKWARD} [#1]"]
        assert focused.keystrokes() == ""

    def test_escape_reaches_only_its_pane(self, world, terminal, seated):
        focused, pane = Puppet(world, terminal.open()), world.pane_of("Bob")
        terminals.of(pane).escape(pane)
        assert wait_for(seated.keystrokes) == "\x1b"
        assert focused.keystrokes() == ""

    def test_erasing_presses_backspace(self, world, seated):
        pane = world.pane_of("Bob")
        terminals.of(pane).erase(pane, 3)
        wait_for(lambda: len(seated.keystrokes()) >= 3)
        assert seated.keystrokes() == "\x7f" * 3

    def test_members_tells_the_states_apart(self, world, seated):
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
    def test_no_key_is_sent_until_the_way_is_clear(self, world, seated, alice, obstacle, reason):
        seated.set(**obstacle)
        for body in ("hey 1", "hey 2"):
            assert alice.send("Bob", body).deliveries[0][1:3] == ("queued", reason)
        assert seated.keystrokes() == ""
        seated.set(mode="idle", draft="")
        seated.hears("hey 2")
        assert seated.prompts() == ["[SWARM from Alice]: hey 1 [#1] [SWARM from Alice]: hey 2 [#2]"]
        wait_for(lambda: not world.processes("courier"))

    def test_reading_gives_the_last_lines_with_scrollback(self, world, terminal):
        pane = terminal.open()
        pane.type("swarm join Pat; seq 1000 1099\r")
        pane.shows("1098\n1099\n$")
        lines = world.swarm("read", "Pat", "--lines", "61").splitlines()
        assert lines == [*map(str, range(1040, 1100)), "$"]

    def test_the_innermost_multiplexer_wins(self, world, terminal, alice):
        outer, inner = terminal.open(), TmuxServer(world, "inner")
        outer.run("env", "-u", "TMUX", "tmux", "-S", inner.socket, "-f", "/dev/null", "new", "sh")
        wait_for(lambda: world.run("tmux", "-S", inner.socket, "has-session").returncode == 0)
        Puppet(world, inner.panes()[0]).join("Bob")
        assert world.pane_of("Bob").server == inner.socket

    def test_variables_leaked_from_another_pane_bind_nothing(self, world, terminal):
        dump = world.root / "leak"
        terminal.open().type(
            f"env | grep -E '^(TMUX|CMUX|KITTY_[LW]|ZELLIJ)' > {dump}.new; mv {dump}.new {dump}\r"
        )
        wait_for(dump.exists)
        elsewhere = TmuxServer(world, "other").open(
            "env", "-u", "TMUX", *dump.read_text().splitlines(), "sh"
        )
        Puppet(world, elsewhere).join("Bob")
        assert world.pane_of("Bob") is None


@needs(OpensTabs)
class TestOpensTabs:
    def test_a_titled_tab_runs_exactly_the_command(self, world, terminal):
        env = world.env | terminal.outside
        note = world.root / "argument"
        program = "import sys; print(sys.argv[2], file=open(sys.argv[1], 'w'), flush=True); input()"
        argv = [sys.executable, "-c", program, str(note), AWKWARD]
        server, _ = panes.terminal_for_new_tab(terminal.tag, env, None)
        server.open(Tab(argv, "team/Dev", None, "swarm-team", env))
        assert wait_for(lambda: note.exists() and note.read_text()) == f"{AWKWARD}\n"
        assert [pane.title() for pane in terminal.panes()] == ["team/Dev"]


@needs(ReadsAndTypes, ArrangesTabs)
class TestArrangesTabs:
    def test_joining_binds_and_titles_the_pane(self, world, terminal, seated):
        [member] = world.json("members")
        assert (member["transport"], member["state"]) == (terminal.tag, "idle")
        assert seated.pane.title() == "default/Bob"

    def test_titles_stay_text(self, world, seated):
        pane, title = world.pane_of("Bob"), AWKWARD.replace("\\", "/")
        terminals.of(pane).rename(pane, title)
        assert seated.pane.title() == title

    def test_a_closed_pane_is_gone_and_nothing_else_is_hit(self, world, terminal, seated):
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

    def test_closing_takes_only_that_pane(self, world, terminal, seated):
        other = Puppet(world, terminal.open()).join("Carol")
        pane = world.pane_of("Bob")
        terminals.of(pane).close(pane)
        wait_for(lambda: not world.processes(str(seated.control)))
        left = [each.id for each in terminal.panes()]
        assert seated.pane.id not in left
        assert other.pane.id in left


@needs(ReadsAndTypes, Focuses)
class TestFocuses:
    def test_a_focused_pane_is_the_one_that_is_watched(self, world, terminal, seated):
        Puppet(world, terminal.open()).join("Carol")
        bobs, carols = world.pane_of("Bob"), world.pane_of("Carol")
        server = terminals.of(bobs)
        assert server.is_watched(bobs) is False
        world.swarm("focus", "Bob")
        terminal.sit_down()
        assert world.json("focus", "bob")["attach"] is None
        assert (server.is_watched(bobs), server.is_watched(carols)) == (True, False)
        attach = world.json("focus", "Carol")["attach"]
        assert server.is_watched(carols) == (attach is None)
        assert seated.keystrokes() == ""


@needs(ReadsAndTypes, Notifies)
class TestNotifies:
    def test_a_notification_is_text_and_presses_no_key(self, world, terminal, seated):
        shown = terminal.watch_notifications()
        text = f"-x #(touch {world.root}/ran) #[fg=red] 100%d {AWKWARD}"
        terminals.of(world.pane_of("Bob")).notify("swarm ridge", text)
        wait_for(lambda: f"swarm ridge: {text}" in shown(), explain=shown)
        assert seated.keystrokes() == ""
        assert not (world.root / "ran").exists()


@needs(ReadsAndTypes, ArrangesWorkspaces)
class TestArrangesWorkspaces:
    def test_a_moved_pane_keeps_its_identity(self, world, terminal, seated):
        target = terminal.workspace_of(terminal.open().id)
        pane = world.pane_of("Bob")
        server = terminals.of(pane)
        server.move(pane, target)
        assert terminal.workspace_of(seated.pane.id) == target
        assert list(server.look([pane])) == [pane]

    def test_a_workspace_is_found_by_its_new_title(self, world, terminal, seated):
        target = terminal.workspace_of(terminal.open().id)
        server = terminals.of(world.pane_of("Bob"))
        assert server.workspace_titled("code review") is None
        server.rename_workspace(target, "code review")
        assert server.workspace_titled("code review") == target
