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


def use_warp(world):
    """Put a stand-in for Warp's opener on the PATH, and return the server of its panes."""
    engine = TmuxServer(world, "warp-engine")
    for opener in ("open", "xdg-open"):
        world.script(opener, f'exec {sys.executable} {SUPPORT}/warp_opener.py {engine.socket} "$@"')
    return engine
