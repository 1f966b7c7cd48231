"""`swarm demo`: Alice asks Bob for a review, on state and panes that are thrown away afterwards."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from textwrap import indent

from swarm_bus.bus import Bus
from swarm_bus.system import programs
from swarm_bus.terminals import scratch

Say = Callable[[str], None]

SWARM = "demo"
REQUEST = "please review the auth PR"
ANSWER = "reviewed: two small comments, otherwise good to merge"
PATIENCE = 30


def run(say: Say) -> None:
    # Directly under /tmp, because a socket's path has to be short.
    with tempfile.TemporaryDirectory(prefix="swarm-demo-", dir="/tmp") as folder:
        if scratch.is_installed():
            where = f"a private {scratch.PROGRAM} pane"
            say(f"Alice and Bob are small stand-in agents, each in {where}.\n")
            _in_panes(folder, say)
        else:
            say(f"{scratch.PROGRAM} is not installed, so Alice and Bob are headless members.\n")
            _headless(folder, say)
    say("That was real delivery, on state that is now deleted. `swarm help` lists the commands.")


def _in_panes(folder: str, say: Say) -> None:
    with Bus(home=folder, swarm=SWARM, env={}, name="Director") as director:
        director.join(headless=True)
        with closing(scratch.Server(folder)) as server:
            for name in ("Bob", "Alice"):
                server.start(programs.own(__name__, folder, name))
                director.inbox(wait=PATIENCE)  # Bob says when he is ready, Alice when she is done
            for name in ("Alice", "Bob"):
                framed = indent(director.read(name), "  │ ", lambda _: True)
                say(f"{name}'s pane:\n{framed}\n")


def _headless(folder: str, say: Say) -> None:
    with (
        Bus(home=folder, swarm=SWARM, env={}, name="Alice") as alice,
        Bus(home=folder, swarm=SWARM, env={}, name="Bob") as bob,
    ):
        alice.join(headless=True)
        bob.join(headless=True)
        for sender, reader, to, text in (
            (alice, bob, "Bob", REQUEST),
            (bob, alice, "Alice", ANSWER),
        ):
            say(f"{sender.whoami().name}$ swarm send {to} '{text}'")
            sender.send(to, text)
            say(f"{to}$ swarm inbox")
            for message in reader.inbox():
                say(f"[SWARM from {message.sender}]: {message.body} [#{message.id}]\n")


def _act(folder: str, name: str) -> None:
    """Play one part. What `input` reads was typed into this pane by the other's `send`."""
    with Bus(home=folder, swarm=SWARM) as bus:
        bus.join(name, push=True)
        print(f'$ swarm join {name} --push\nJoined swarm "{SWARM}" as "{name}"')
        if name == "Bob":
            bus.send("Director", "ready")
            input()
            print(f"$ swarm send Alice '{ANSWER}'", flush=True)
            bus.send("Alice", ANSWER)
        else:
            print(f"$ swarm send Bob '{REQUEST}'", flush=True)
            bus.send("Bob", REQUEST)
            input()
            bus.send("Director", "done")
    sys.stdin.read()


if __name__ == "__main__":
    _act(*sys.argv[1:])
