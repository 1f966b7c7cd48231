"""Warp's builds and its folders, on its stand-in."""

import os

import pytest

from swarm_bus import terminals
from swarm_bus.terminals.base import Tab
from tests.support.puppet import Puppet
from tests.support.stubs import WARP_FOLDERS, use_warp, warp_folder
from tests.support.terminals import SHELL


def open_tab(world, scheme, title):
    """Open a tab and, like an interrupted spawn, leave its config. Returns the config's path."""
    tab = Tab(["sh", "-c", "exec cat", title], title, None, "", world.env)
    return terminals.kind("warp")(scheme).open(tab).temporary_file


@pytest.mark.parametrize("scheme", WARP_FOLDERS)
def test_each_build_is_found_from_inside_and_outside(world, scheme):
    engine = use_warp(world, scheme)
    inside = {"TERM_PROGRAM": "WarpTerminal", "WARP_FOCUS_URL": f"{scheme}://session/{'ab' * 16}"}
    assert [pane.server for pane in terminals.claimed_by(inside)] == [scheme]
    assert terminals.kind("warp").available(world.env) == scheme
    open_tab(world, scheme, "hello")
    assert engine.panes()[0].title() == "hello"


def test_only_swarms_own_stale_and_unchanged_configs_are_swept(world):
    use_warp(world)
    folder = warp_folder(world) / "tab_configs"
    stale, edited = (folder / open_tab(world, "warp", title) for title in ("stale", "edited"))
    edited.write_text(edited.read_text() + "# mine now\n")
    copy, lookalike = folder / f"{stale.name}.bak", folder / "swarm-0123456789ab.toml"
    copy.write_text(stale.read_text())
    lookalike.write_text('name = "mine"\n')
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    fresh = [folder / open_tab(world, "warp", title) for title in ("first", "second")]
    assert set(folder.iterdir()) == {edited, copy, lookalike, *fresh}


def test_a_tab_is_brought_to_the_front_by_its_session(world):
    engine = use_warp(world, "warppreview")
    session = "ab" * 16
    old = ["TERM_PROGRAM=WarpTerminal"]
    new = [*old, f"WARP_TERMINAL_SESSION_UUID={session}"]
    new.append(f"WARP_FOCUS_URL=warppreview://session/{session}")
    for name, variables in {"Old": old, "New": new}.items():
        Puppet(world, engine.open("env", "-u", "TMUX_PANE", *variables, *SHELL)).join(name)
    world.swarm("focus", "New")
    assert (warp_folder(world, "warppreview") / "focused").read_text() == session
    assert "version of Warp" in world.swarm("focus", "Old", code=1)
