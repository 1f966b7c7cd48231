"""Add a release's samples to tests/store/formats: .venv/bin/python -m scripts.sample NAME

Every row comes about as it does for users: through the commands, the API, hooks and A2A.
"""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager
from unittest import mock

import httpx

from tests.support import wait_for
from tests.support.contents import contents
from tests.support.hooked import fire
from tests.support.peers import Echo, Served
from tests.support.puppet import Puppet
from tests.support.released import FORMATS, record_install
from tests.support.stubs import STUB
from tests.support.terminals import TmuxServer
from tests.support.world import World

DECADES = 90 * 365 * 86400
DIES_READING = """
import os, swarm_bus
with swarm_bus.Bus(name="Crash", swarm="ridge").reading():
    os._exit(0)
"""


def add_mail(world):
    alice, bob, gone = (world.member(name, "ridge") for name in ("Alice", "Bob", "李雷"))
    alice.create("ridge", root="/", description="a sample")
    alice.set_status("reviewing")
    first = alice.send("Bob", "read at the café", key="once").id
    bob.inbox()
    bob.reply(first, "unread,\r\n\twith C:\\new and \x1b[0m")
    alice.broadcast("to everyone", quiet=True)
    gone.leave()
    world.bus("Crash", "ridge").join(headless=True, description="dies while it reads")
    for body in ("half read", "half read too"):
        alice.send("Crash", body)
        world.run(sys.executable, "-c", DIES_READING)


def add_work(world):
    alice, bob = (world.bus(name, "ridge") for name in ("Alice", "Bob"))
    done = alice.tasks.add("Migrate", priority=2, deadline=DECADES)
    bob.tasks.done(bob.tasks.claim().id, note="passes")
    alice.tasks.add("Document", to="Bob", after=[done.id])
    alice.tasks.claim(alice.tasks.add("Review").id)
    alice.tasks.cancel(alice.tasks.add("Rewrite").id)
    bounced = alice.tasks.add("Benchmark", to="Bob")
    bob.tasks.reject(bounced.id, "no time")
    alice.tasks.release(alice.tasks.claim(bounced.id).id)
    bob.lease(["/srv/project/db/**", "/srv/project/setup.py"], seconds=DECADES, reason="refactor")
    bob.release("/srv/project/setup.py")


def add_calls_from_afar(world):
    """One that is answered, one that is withdrawn, and one that still waits."""
    bob = world.bus("Bob", "ridge")
    served = Served(world, "--token-env", "TOKEN", env={"TOKEN": "sample"}).start()
    url, auth = f"{served.url}/agents/ridge/Bob/", {"Authorization": "Bearer sample"}

    def call(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx.post(url, json=body, headers=auth).json()["result"]

    def send(text):
        message = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]}
        message["metadata"] = {"swarm": {"from": "Carol"}}
        return call("SendMessage", message=message, configuration={"returnImmediately": True})

    send("answer this")
    bob.reply(bob.log()[-1].id, "answered")
    call("CancelTask", id=send("never mind")["task"]["id"])
    send("from afar")
    served.kill()


def add_losses(world):
    world.member("Alice", "emptied").reset()
    pruned = world.member("Alice", "pruned")
    pruned.send("Alice", "old, but unread")
    pruned.prune(0)


def add_endpoint(world):
    """Calls that are done, that ask back and that are still followed, and mail that waits."""
    alice, echo = world.member("Alice", "wide"), Echo(world, "python").start()
    alice.register_a2a("Echo", echo.url)
    for text in ("task one", "ask back"):
        alice.ask("Echo", text)
    alice.send("Echo", "slow 3600")
    wait_for(lambda: world.database().value("SELECT polled_at FROM calls WHERE following"))
    echo.kill()
    alice.send("Echo", "for when it is back")


def add_panes(world):
    tmux, alice = TmuxServer(world), world.member("Alice", "tabs")
    world.env["SWARM_NAME"] = "tabs"
    world.script("claude", STUB)
    tmux.open().run("swarm", "join", "Person")
    tmux.open().run("sh", "-c", "swarm join Pushed --push; cat")
    world.swarm("spawn", "--name", "Spawned", env=tmux.outside)
    Puppet(world, tmux.open(), "codex").join("Codex")
    wait_for(lambda: len(alice.members()) == 5)
    alice.send("Person", "shown as a notice")

    stuck = Puppet(world, tmux.open()).join("Stuck")
    stuck.set(on_paste="dialog")
    alice.send("Stuck", "left in the box")

    drafting = Puppet(world, tmux.open()).join("Drafting")
    fire(drafting, "prompt")
    fire(drafting, "stop")
    drafting.set(draft="half typed")
    script = world.home / ".claude/swarm/hook.sh"
    pid = str(world.processes(str(drafting.control))[0].pid)
    waiter = world.start(script, "claude", "wait", env={"CLAUDE_PID": pid})
    waiter.stdin.write(json.dumps({"session_id": drafting.session}))
    waiter.stdin.close()
    wait_for(lambda: list(world.state.glob("sessions/waiter.*.pid")))
    alice.send("Drafting", "rung for")
    wait_for(lambda: world.database().value("SELECT max(rings) FROM agents"))


@contextmanager
def new_world():
    with closing(World()) as world, mock.patch.dict(os.environ, world.env, clear=True):
        yield world


def save(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def main(name):
    database = FORMATS / f"{name}.db"
    if database.exists():
        sys.exit(f"{database.name} exists, and may have been released.")
    with new_world() as world:
        installed = record_install(world)
        for add in (add_mail, add_work, add_calls_from_afar, add_losses, add_endpoint, add_panes):
            add(world)
        with (
            closing(sqlite3.connect(world.state / "swarm.db")) as live,
            closing(sqlite3.connect(database)) as copy,
        ):
            live.backup(copy)
    save(FORMATS / f"{name}-install.json", installed)
    with new_world() as world:
        world.state.mkdir()
        shutil.copy(database, world.state / "swarm.db")
        save(database.with_suffix(".json"), contents(world))


if __name__ == "__main__":
    main(*sys.argv[1:])
