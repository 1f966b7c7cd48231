"""The traps of the Cmux app, on its stand-in."""

import os
import socket
from itertools import cycle

import pytest

from swarm_bus import terminals
from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Pane
from tests.support.cmux_app import CmuxApp, Failure, too_busy
from tests.support.puppet import Puppet
from tests.support.terminals import TmuxServer

BUILDS = pytest.mark.parametrize("old", [False, True], ids=["new", "old"])


@pytest.fixture
def app(world):
    return CmuxApp(world)


def test_a_refusal_is_not_a_death(world, app, alice):
    bob = Puppet(world, app.open()).join("Bob")
    app.denying = True
    assert "Access denied" in alice.send("Bob", "later").deliveries[0].reason
    assert alice.member("Bob").state == "unknown"
    app.denying = False
    bob.hears("later")


def test_the_capability_admits_a_courier_and_is_never_stored(world, app):
    app.capability, app.denying = "s3cret-capability", True
    bob, carol = (Puppet(world, app.open()).join(name) for name in ("Bob", "Carol"))
    bob.set(mode="busy")
    carol.run("swarm", "send", "Bob", "by courier")
    bob.set(mode="idle")
    bob.hears("by courier")
    assert world.state not in [path.parent for path in world.state_files_with("s3cret")]


def test_password_mode(world, app, alice):
    Puppet(world, app.open()).join("Bob")
    app.password = "pw"
    env = {"CMUX_SOCKET_PASSWORD": "pw"}
    assert "Delivered" in world.swarm("--as", "Alice", "send", "Bob", "hi", env=env)


def test_unstyled_text_is_a_draft_unless_the_app_knows_better(world, app, alice):
    bob = Puppet(world, app.open()).join("Bob")
    bob.set(ghost="run the tests")
    assert alice.send("Bob", "hello").deliveries[0].reason == "draft in the input box"
    app.input_state = lambda _: "draft" if bob.keystrokes() and not bob.prompts() else "empty"
    bob.hears("hello")


def test_a_title_that_the_user_gave_stays(world, app):
    tab = app.open()
    app.tab_action(tab.id, "rename", "mine")
    bob = Puppet(world, tab).join("Bob")
    assert tab.title() == "mine"
    bob.run("swarm", "leave")
    assert tab.title() == "mine"


def test_a_spinner_does_not_pass_for_a_title_that_the_user_gave(world, app):
    tab = app.open()
    frames = cycle("⠋⠙⠹")
    app.automatic_title = lambda: f"{next(frames)} project"
    Puppet(world, tab).join("Bob")
    assert tab.title() == "default/Bob"


def test_members_lists_the_tabs_once(world, app, alice):
    for name in ("Bob", "Carol", "Dan"):
        Puppet(world, app.open()).join(name)
    app.requests.clear()
    alice.members()
    assert app.requests.count("system.tree") == 1


def test_the_stand_in_keeps_the_command_lines_traps(world, app):
    focused = Puppet(world, app.open())
    world.run("cmux", "send", r"C:\new", env={"CMUX_SOCKET_PATH": app.socket})
    focused.hears("C:")
    assert app.complaints.pop() == ("surface.send_text", "acted on the focused surface")


def leading_to(app):
    return app.outside | {"CMUX_SURFACE_ID": "a closed tab"}


def pane_for(app, tab):
    return Pane("cmux", app.socket, tab.id)


@BUILDS
def test_twenty_tabs_are_all_read(world, old):
    app = CmuxApp(world, old)
    tabs = [app.open("sh", "-c", f"echo tab {number}; exec cat") for number in range(20)]
    for tab in tabs:
        tab.shows("tab")
    panes = [pane_for(app, tab) for tab in tabs]
    screens = terminals.of(panes[0]).look(panes)
    assert [screens[pane].text for pane in panes] == [f"tab {number}" for number in range(20)]


@pytest.mark.parametrize("code", ["rate_limited", "overloaded"])
def test_a_busy_app_is_asked_again_and_never_taken_for_a_blank_screen(world, app, alice, code):
    Puppet(world, app.open()).join("Bob").set(mode="dialog")
    app.failures["surface.read_text"] = [too_busy(code)] * 2
    assert alice.member("Bob").state == "blocked"
    app.failures["surface.read_text"] = [too_busy(code)] * 100
    pane = world.pane_of("Bob")
    with pytest.raises(TransportError, match="too busy"):
        terminals.of(pane).look([pane])


def test_a_tab_that_cannot_be_read_is_held_and_the_others_are_not(app):
    first, second = (pane_for(app, app.open()) for _ in range(2))
    app.failures["surface.read_text"] = [Failure("timeout", "Request timed out")]
    screens = terminals.of(first).look([first, second])
    assert (screens[first].hold, screens[second].hold) == ("Cmux: timeout: Request timed out", None)


@BUILDS
def test_after_a_restore_the_trees_ttys_mislead_nobody(world, old, alice):
    app = CmuxApp(world, old)
    own, other = app.open(), app.open()
    ttys = {id: tab["tty"] for id, tab in app._living().items()}
    app.reported_ttys = {own.id: ttys[other.id], other.id: ttys[own.id]}
    bob = Puppet(world, own).join("Bob")
    assert world.pane_of("Bob") == pane_for(app, own)
    alice.send("Bob", "hello")
    bob.hears("hello")


def test_a_restored_tab_with_another_tabs_id_is_bound_by_its_tty(world, app):
    other = app.open()
    own = app.open("env", f"CMUX_SURFACE_ID={other.id}", "sh")
    Puppet(world, own).join("Bob")
    assert world.pane_of("Bob") == pane_for(app, own)


@pytest.mark.parametrize("denying", [False, True], ids=["no tty reported", "turned away"])
def test_leaked_variables_bind_nothing_when_the_app_cannot_tell(world, denying):
    app = CmuxApp(world, old=True)
    tab = app.open()
    app.reported_ttys, app.denying = {tab.id: None}, denying
    leak = [f"CMUX_SURFACE_ID={tab.id}", f"CMUX_SOCKET_PATH={app.socket}"]
    Puppet(world, TmuxServer(world).open("env", "-u", "TMUX", *leak, "sh")).join("Carol")
    Puppet(world, tab).join("Bob")
    assert (world.pane_of("Carol"), world.pane_of("Bob")) == (None, pane_for(app, tab))


@pytest.fixture
def state_folder(world):
    folder = world.home / ".local/state/cmux"
    folder.mkdir(parents=True)
    return folder


def test_the_saved_password_is_used(world, app, state_folder):
    app.open()
    app.password = "saved pw"
    assert "CMUX_SOCKET_PASSWORD" in world.swarm("workspaces", env=leading_to(app), code=1)
    (state_folder / "socket-control-password").write_text("saved pw\n")
    assert "Workspace" in world.swarm("workspaces", env=leading_to(app))
    wrong = leading_to(app) | {"CMUX_SOCKET_PASSWORD": "other"}
    assert "Invalid password" in world.swarm("workspaces", env=wrong, code=1)


def test_a_password_that_the_app_does_not_want_does_no_harm(world, app):
    app.open()
    env = leading_to(app) | {"CMUX_SOCKET_PASSWORD": "from last year"}
    assert "Workspace" in world.swarm("workspaces", env=env)


@pytest.mark.parametrize("name", [f"cmux-{os.getuid()}.sock", "named.sock"], ids=["uid", "named"])
def test_the_socket_is_found_beside_one_that_a_crash_left(world, state_folder, name):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(state_folder / "cmux.sock"))
    (state_folder / "last-socket-path").write_text(f"{state_folder / 'named.sock'}\n")
    assert terminals.kind("cmux").available({}) is None
    app = CmuxApp(world, socket=state_folder / name)
    assert terminals.kind("cmux").available({}) == app.socket


@pytest.mark.usefixtures("stub")
class TestDown:
    def spawn(self, world, app, *names):
        for name in names:
            world.swarm("spawn", "--terminal", "cmux", "--name", name, env=app.outside)

    def remains(self, app):
        """Each workspace's title, with the titles of its tabs."""
        return {
            workspace["title"]: [app.title(tab) for tab in app._tabs_in(id)]
            for id, workspace in app.workspaces.items()
        }

    def test_swarms_own_workspace_goes_with_its_last_tab(self, world, app):
        app.open()
        self.spawn(world, app, "One", "Two")
        world.swarm("down")
        assert self.remains(app) == {"Workspace": ["Terminal"]}

    def test_a_tab_that_the_user_added_keeps_it_open(self, world, app):
        app.open()
        self.spawn(world, app, "One")
        app.open(workspace=list(app.workspaces)[-1])
        world.swarm("down")
        assert self.remains(app) == {"Workspace": ["Terminal"], "swarm-default": ["Terminal"]}

    @pytest.mark.parametrize("change", [{"description": None}, {"pinned": True}], ids=str)
    def test_the_users_workspace_stays_whatever_its_title(self, world, app, change):
        app.open()
        self.spawn(world, app, "One")
        list(app.workspaces.values())[-1].update(change)
        world.swarm("down")
        assert self.remains(app) == {"Workspace": ["Terminal"], "swarm-default": ["Terminal"]}

    def test_a_windows_only_workspace_stays(self, world, app):
        self.spawn(world, app, "One")
        world.swarm("down")
        assert self.remains(app) == {"swarm-default": ["Terminal"]}
