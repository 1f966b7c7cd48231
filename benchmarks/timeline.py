"""Where the time goes inside a call of the Python API, which leaves Python's start out."""

import statistics
import time
from collections import defaultdict
from unittest import mock

from benchmarks.commands import twenty_panes
from benchmarks.latency import joined, rest, until_heard
from benchmarks.measure import ROUNDS, row
from swarm_bus.system import programs
from swarm_bus.terminals.tmux import Tmux


def one_push(new_world):
    """From the call of `Bus.send` to a real Claude Code's request, for mail that is typed."""
    world = new_world()
    agent, alice = joined(world, "claude"), world.person_bus()  # whose mail is typed
    marks, steps = {}, defaultdict(list)

    def noted(method):
        real = getattr(Tmux, method)

        def call(*args):
            marks.setdefault(f"before {method}", time.time())
            result = real(*args)
            marks.setdefault(f"after {method}", time.time())
            return result

        return mock.patch.object(Tmux, method, call)

    def send(body):
        marks["start"] = time.time()
        alice.send("Bob", body)

    spans = {
        "store the message": ("start", "before look"),
        "look at the pane": ("before look", "after look"),
        "decide, and claim the message": ("after look", "before paste"),
        "paste": ("before paste", "after paste"),
        "look until Claude Code has drawn the line": ("after paste", "before enter"),
        "Enter, the prompt hook, and Claude Code's own work": ("before enter", "heard"),
    }
    with noted("look"), noted("paste"), noted("enter"):
        for _ in range(ROUNDS):
            rest(world)
            marks.clear()
            elapsed = until_heard(agent, send)()
            marks["heard"] = marks["start"] + elapsed / 1000
            for name, (start, end) in spans.items():
                steps[name].append((marks[end] - marks[start]) * 1000)
    for name, values in steps.items():
        row(f"One push: {name}", statistics.median(values))


def many_looks(new_world):
    """The parts overlap in a broadcast, whose threads work while one of them waits for tmux."""
    world = new_world()
    twenty_panes(world)
    alice, db = world.member("Alice"), world.database()
    calls = {"`broadcast`": lambda: alice.broadcast("hello"), "`members`": alice.members}
    waits, parts, real = [], defaultdict(list), programs.run

    def run(*args, **options):
        start = time.perf_counter()
        done = real(*args, **options)
        waits.append(time.perf_counter() - start)
        return done

    with mock.patch.object(programs, "run", run):
        for name, call in list(calls.items()) * ROUNDS:
            db.run("DELETE FROM wakes")
            waits.clear()
            start = time.process_time()
            call()
            parts[f"{name}, 20 panes: swarm's own processor time"].append(
                time.process_time() - start
            )
            parts[f"{name}, 20 panes: waiting for tmux"].append(sum(waits))
    for name, values in parts.items():
        row(name, statistics.median(values) * 1000)
