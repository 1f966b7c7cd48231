"""From starting the sender to the request of a real, idle agent's model. 200 bytes."""

import asyncio
import itertools
import json
import sys
import time

import mcp

from benchmarks.measure import medians, row, timed
from swarm_bus.hosts import HOSTS
from swarm_bus.store import Database
from swarm_bus.system.paths import Home
from tests.support import CACHE, acp_drivers, need, wait_for
from tests.support.agents import Hosts
from tests.support.runs import write_team
from tests.support.terminals import TmuxServer

ROUNDS = 21  # each takes seconds, as every agent has to come to rest
SERIAL = itertools.count()
STANDARD = "datetime, json, _socket, sqlite3, typing"  # what a send needs of the standard library
FLAGS = {"claude": [], "codex": ["--no-daemon"]}


def until_heard(agent, send):
    return until_requested(agent.model, send, agent.pane.screen)


def until_requested(model, send, explain):
    def measure():
        body, seen = f"message {next(SERIAL)} ".ljust(200, "x"), len(model.requests)
        start = time.time()
        send(body)
        heard = wait_for(
            lambda: [r for r in model.requests[seen:] if r.is_turn and body in str(r.fresh)],
            explain=explain,
        )
        return (heard[0].at - start) * 1000

    return measure


def set_up_hcom(world):
    (world.bin / "hcom").symlink_to(need("hcom", str(CACHE / "hcom/bin")))
    (flags := world.home / ".hcom/.tmp/flags").mkdir(parents=True)
    (flags / "update_check").touch()
    hosts = Hosts(world)
    # Codex takes hcom's quick keys for a paste, and so its Enter for a line break. hcom would
    # press Enter again after two seconds.
    config = hosts.drivers["codex"].folder / "config.toml"
    config.write_text(f"disable_paste_burst = true\n{config.read_text()}")
    return hosts


def launched_by_hcom(hosts, kind, pane):
    pane.run("hcom", kind)
    agent = hosts.running_in(kind, pane)
    agent.await_box()
    agent.say("hello")
    return agent


def with_hcom(world, kind):
    agent = launched_by_hcom(set_up_hcom(world), kind, TmuxServer(world).open())
    name = json.loads(world.run("hcom", "list", "--json").stdout)[0]["name"]
    return until_heard(
        agent, lambda body: world.run("hcom", "send", "--from", "alice", f"@{name}", "--", body)
    )


def bare(world, kind):
    agent = Hosts(world).start(kind, TmuxServer(world).open(), *FLAGS[kind])
    agent.say("hello")
    return until_heard(agent, lambda body: agent.pane.type(f"\x1b[200~{body}\x1b[201~\r"))


def rest(world, seconds=1.2):
    """Let the agent finish its turn, and give it its wake budget back."""
    time.sleep(seconds)
    with Database(Home(str(world.state))) as db:
        db.run("DELETE FROM wakes")


def joined(world, kind):
    hosts = Hosts(world)
    world.swarm("install")
    return hosts.start(kind, TmuxServer(world).open(), *FLAGS[kind]).join("Bob")


def with_swarm(world, kind, loop):
    agent, alice = joined(world, kind), world.member("Alice")
    server = mcp.StdioServerParameters(
        command="swarm", args=["mcp", "--as", "Alice"], env=world.env
    )
    connected = loop.create_future()

    async def stay_connected():
        async with mcp.Client(server) as client:
            connected.set_result(client)
            await asyncio.Future()

    session = loop.create_task(stay_connected())
    world.cleanup.callback(session.cancel)
    client = loop.run_until_complete(connected)
    senders = {
        "`swarm send`": lambda body: world.run("swarm", "--as", "Alice", "send", "Bob", body),
        "The Python API": lambda body: alice.send("Bob", body),
        "`swarm mcp`": lambda body: loop.run_until_complete(
            client.call_tool("send", {"to": "Bob", "text": body})
        ),
    }
    return {name: until_heard(agent, send) for name, send in senders.items()}


def compare(new_world, kind, targets):
    with asyncio.Runner() as runner:
        peers = {"hcom": with_hcom(new_world(), kind), "A bare tmux paste": bare(new_world(), kind)}
        ours = with_swarm(world := new_world(), kind, runner.get_loop())
        floor = {"floor": timed(world, sys.executable, "-c", f"import {STANDARD}")}
        times = medians(peers | ours | floor, ROUNDS, between=lambda: rest(world))
    for name, target in zip([*ours, "A bare tmux paste"], (*targets, None), strict=True):
        work = f"{name}, to an idle {HOSTS[kind].title}'s model"
        row(work, times[name], times["hcom"], "hcom", target)
    row(f"Python's start, with {STANDARD}", times["floor"], times["hcom"], "hcom")


def to_the_model(new_world):
    compare(new_world, "claude", (2.0, 0.9, 0.9))


def to_codex(new_world):
    compare(new_world, "codex", (2.0, 0.9, 0.9))


def over_acp(new_world):
    model = acp_drivers.set_up(world := new_world(), "qwen").model
    client = acp_drivers.BareClient(world, acp_drivers.COMMANDS["qwen"])
    client.prompt("hello")
    contenders = {"bare": until_requested(model, client.prompt, world.log)}
    model = acp_drivers.set_up(world := new_world(), "qwen").model
    write_team(world, {"name": "Bob", "agent": "qwen", "prompt": "hello"}, name="default")
    world.swarm("up", "--terminal", "none")
    wait_for(model.turns)
    alice = world.member("Alice")
    senders = {
        "The Python API": lambda body: alice.send("Bob", body),
        "`swarm send`": lambda body: world.run("swarm", "--as", "Alice", "send", "Bob", body),
    }
    for name, send in senders.items():
        contenders[name] = until_requested(model, send, world.log)
    times = medians(contenders, ROUNDS, between=lambda: rest(world))
    for name in senders:
        work = f"{name}, to an idle Qwen Code's model over ACP"
        row(work, times[name], times["bare"], "a bare prompt", 1.5)
