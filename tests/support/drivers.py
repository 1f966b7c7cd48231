"""Each terminal's driver, and the choice of drivers by what their terminals can do."""

from functools import partial

from swarm_bus import terminals
from swarm_bus.terminals.zellij import BasicZellij
from tests.support.cmux_app import CmuxApp
from tests.support.kitty import KittyApp
from tests.support.new_zellij import NewZellijSession
from tests.support.stubs import use_warp
from tests.support.terminals import CmuxTuiServer, NewTmuxServer, TmuxServer
from tests.support.zellij import ZellijSession


class WarpApp:
    tag = "warp"

    def __init__(self, world):
        self.outside = {}
        self.panes = use_warp(world).panes


# A test's id -> the key in `terminals.TERMINALS`, and what starts the terminal in a world.
DRIVERS = {
    "tmux": ("tmux", TmuxServer),
    "new-tmux": ("tmux", NewTmuxServer),
    "cmux-tui": ("cmux_tui", CmuxTuiServer),
    "cmux-app": ("cmux", CmuxApp),
    "old-cmux-app": ("cmux", partial(CmuxApp, old=True)),
    "kitty": ("kitty", KittyApp),
    "zellij": ("zellij", ZellijSession),
    "new-zellij": ("zellij", NewZellijSession),
    "warp": ("warp", WarpApp),
}
# The drivers of versions that can do less than their terminal's class.
LESSER = {"zellij": BasicZellij}


def drivers_with(*abilities):
    """The ids of the drivers whose terminals have all of these abilities."""
    return [
        driver
        for driver, (name, _) in DRIVERS.items()
        if all(
            issubclass(LESSER.get(driver, terminals.kind(name)), ability) for ability in abilities
        )
    ]
