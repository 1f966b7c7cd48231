"""Stand-ins for what `swarm spawn` starts."""

import json
import shlex
import sys

from tests.support import SUPPORT, wait_for
from tests.support.terminals import TmuxServer

# Notes how it was started, and then shows a busy agent's screen.
_PROGRAM = r"""
import json, os, sys
with open(os.environ["TEST_WORLD"] + "/" + os.environ["SWARM_AGENT_NAME"], "w") as file:
    json.dump({"argv": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ)}, file)
mark = "›" if "--no-daemon" in sys.argv else "❯"
print("• Working (1s • esc)", "─" * 40, mark, "─" * 40, "  esc to interrupt", sep="\n", flush=True)
sys.stdin.read()
"""
STUB = f'{sys.executable} -c {shlex.quote(_PROGRAM)} "$@"'


def started(world, name):
    """The arguments, folder and environment that a member's stub got."""
    note = world.root / name
    return json.loads(wait_for(lambda: note.exists() and note.read_text()))


WARP_FOLDERS = {
    "warp": (".warp", "warp-terminal"),
    "warppreview": (".warp-preview", "warp-terminal-preview"),
    "warposs": (".warp-oss", "warp-oss"),
    "warpdev": (".warp-dev", "warp-terminal-dev"),
}


def warp_folder(world, scheme="warp"):
    on_macos, on_linux = WARP_FOLDERS[scheme]
    return world.home / (on_macos if sys.platform == "darwin" else f".local/share/{on_linux}")


def use_warp(world, scheme="warp"):
    """Install a stand-in for one build of Warp, and return the server of its panes."""
    engine = TmuxServer(world, "warp-engine")
    folder = warp_folder(world, scheme)
    folder.mkdir(parents=True)
    command = f"{sys.executable} {SUPPORT}/warp_opener.py {engine.socket} {scheme} {folder}"
    for opener in ("open", "xdg-open"):
        world.script(opener, f'exec {command} "$@"')
    return engine
