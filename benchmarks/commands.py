"""What commands and hooks cost: at the start, with many panes, and with a long history."""

import sys
import time

import psutil

from benchmarks.measure import ROUNDS, medians, peak_memory, row, timed
from tests.support import wait_for
from tests.support.hooked import hook_call
from tests.support.puppet import Puppet
from tests.support.terminals import TmuxServer

SEND = ["swarm", "--as", "Alice", "send", "Bob", "x" * 200]
INBOX = ["swarm", "--as", "Bob", "inbox"]
NO_BUDGET = "wakes = 1000000"


def prepared(world):
    world.configure(NO_BUDGET)
    world.swarm("install", "--host", "claude")
    world.member("Alice"), world.member("Bob")
    return Puppet(world, TmuxServer(world).open()).join("Agent")


def start_up(new_world):
    world = new_world()
    agent = prepared(world)
    agent.set(mode="busy")
    busy = Puppet(world, agent.pane.terminal.open()).join("Busy")
    busy.set(mode="busy")
    stranger = hook_call(agent, "prompt", session_id="other")
    hooks = {
        "Hook in a session that has not joined": (stranger, 0.5),
        "Hook after a tool call, with no mail": (hook_call(agent, "tool"), 0.5),
        "Hook that runs Python (a prompt)": (hook_call(agent, "prompt"), 2.5),
    }
    commands = {
        "`inbox`": INBOX,
        "Queued `send`, to a headless member": SEND,
        "Queued `send`, to a busy pane": [*SEND[:4], "Busy", SEND[-1]],
    }
    floor = [sys.executable, "-ISc", "import json, os, sqlite3, typing; os._exit(0)"]
    hooks["The hook's Python, with only json, sqlite3, typing"] = ((floor, ""), None)
    times = medians(
        {name: timed(world, *argv, input=data) for name, ((argv, data), _) in hooks.items()}
        | {name: timed(world, *argv) for name, argv in commands.items()}
        | {"pass": timed(world, sys.executable, "-c", "pass")}
        | {"imports": timed(world, sys.executable, "-c", "import click, sqlite3, json")}
    )
    for name, (_, target) in hooks.items():
        row(name, times[name], times["pass"], "`python -c pass`", target)
    for name in commands:
        row(name, times[name], times["imports"], "importing click, sqlite3, json", 1.4)
    row("Memory of `send`", peak_memory(world, *SEND), target=40, unit="MB")


def twenty_panes(world):
    world.configure(NO_BUDGET)
    tmux = TmuxServer(world)
    return [Puppet(world, tmux.open()).join(f"A{n}") for n in range(20)]


def many_panes(new_world):
    world = new_world()
    world.member("Alice")
    puppets, db = twenty_panes(world), world.database()
    me = ["swarm", "--as", "Alice"]
    commands = {"send": ["send", "A0", "hello"], "broadcast": ["broadcast", "hello"]}
    commands |= {"members": ["members"], "inbox": ["inbox"]}
    contenders = {name: timed(world, *me, *args) for name, args in commands.items()}
    times = medians(contenders, ROUNDS, between=lambda: db.run("DELETE FROM wakes"))
    assert all(len(puppet.prompts()) > ROUNDS for puppet in puppets)
    row("`broadcast` to 20 idle panes", times["broadcast"], times["send"], "one `send`", 2)
    row("`members` with 20 panes", times["members"], times["inbox"], "`inbox`", 1.5)


def fill(world, messages, members):
    for number in range(members):
        world.member(f"M{number}")
    db = world.database()
    with db.write():
        db.run(
            """WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
               INSERT INTO messages (uuid, swarm_id, sender, sender_id, kind, created_at, body)
               SELECT hex(randomblob(16)), 1, 'Alice', 1, 'message', ?,
                      'please review change ' || i || ' and say what you find' FROM n""",
            messages,
            time.time(),
        )
        db.run(
            """INSERT INTO deliveries (message_id, agent_id, state)
               SELECT id, 1 + id % ?, 'read' FROM messages WHERE channel IS NULL""",
            members,
        )
        db.run(
            """INSERT INTO events (swarm_id, type, at, data)
               SELECT 1, 'message', created_at, json_object('message', id) FROM messages"""
        )
    db.rows("PRAGMA wal_checkpoint(TRUNCATE)")


def long_history(new_world):
    worlds, work = {"empty": new_world(), "full": new_world()}, {}
    for size, world in worlds.items():
        argv, data = hook_call(prepared(world), "prompt")
        work |= {(size, "`send`"): (SEND, ""), (size, "`inbox`"): (INBOX, "")}
        work[size, "Prompt hook"] = (argv, data)
        world.bus("Alice").notes.set("api", "x" * 200)
        work[size, "`note get`"] = (["swarm", "note", "get", "api"], "")
    fill(worlds["full"], 1_000_000, 197)
    times = medians({k: timed(worlds[k[0]], *argv, input=data) for k, (argv, data) in work.items()})
    memory = {k: peak_memory(worlds[k[0]], *argv, input=data) for k, (argv, data) in work.items()}
    for figures, unit in ((times, "ms"), (memory, "MB")):
        for name in ("`send`", "`inbox`", "Prompt hook", "`note get`"):
            label = f"{name}, 1,000,000 messages and 200 members"
            row(label, figures["full", name], figures["empty", name], "empty", 1.2, unit)


def channel_history(new_world):
    """Both stores have 50 posts in #old. The full one then gets a million, half in #busy."""
    worlds = {"empty": new_world(), "full": new_world()}
    for world in worlds.values():
        alice = world.member("Alice")
        for number in range(100):
            alice.channels.post("old" if number % 2 else "busy", f"please review change {number}")
    fill(worlds["full"], 1_000_000, 199)
    db = worlds["full"].database()
    db.run("UPDATE messages SET channel = 'busy' WHERE id > 100 AND id % 2")
    db.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    work = {
        "`log --channel`, 50 posts older than 1,000,000 messages": ["log", "--channel", "old"],
        "`log --channel`, the last 50 of 500,000 posts": ["log", "--channel", "busy"],
        "`channels`, 1,000,000 messages": ["channels"],
    }
    for label, args in work.items():
        times = medians({size: timed(world, "swarm", *args) for size, world in worlds.items()}, 41)
        row(label, times["full"], times["empty"], "100 messages", 1.2)


def idle_share(process, seconds=15):
    """The percentage of a core that a process and its children use."""
    before = sum(process.cpu_times()[:4])
    time.sleep(seconds)
    return (sum(process.cpu_times()[:4]) - before) / seconds * 100


def waiting(new_world):
    world = new_world()
    agent, alice = prepared(world), world.bus("Alice")
    fill(world, 100_000, 3)

    def wake():
        waiter = world.start(*INBOX, "--wait", "1m")
        time.sleep(0.5)
        start = time.perf_counter()
        alice.send("Bob", "now")
        waiter.stdout.readline()
        return (time.perf_counter() - start) * 1000

    def open_dashboard():
        start = time.perf_counter()
        pane = agent.pane.terminal.open("swarm", "watch")
        pane.shows("change 100000")
        elapsed = (time.perf_counter() - start) * 1000
        pane.kill()
        return elapsed

    row("`watch` opens on 100,000 messages", medians({0: open_dashboard}, 7)[0], target=1000)
    row("`inbox --wait` wakes", medians({0: wake}, 9)[0], target=100)
    wait_for(lambda: not world.processes("watch"))
    agent.pane.terminal.open("swarm", "watch").shows("Alice")
    waiter = psutil.Process(world.start(*INBOX, "--wait", "1m").pid)
    time.sleep(2)
    row("`inbox --wait` idles", idle_share(waiter), target=1, unit="%")
    row("`watch` idles", idle_share(world.processes("bin/swarm watch")[0]), target=2, unit="%")
