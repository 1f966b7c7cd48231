"""Where the time of one push goes, from the call of `Bus.send` to a real Claude Code's request."""

import statistics
import time
from collections import defaultdict
from unittest import mock

from benchmarks.latency import joined_claude, rest, until_heard
from benchmarks.measure import ROUNDS, row
from swarm_bus.transports.tmux import Tmux


def one_push(new_world):
    world = new_world()
    agent, alice = joined_claude(world), world.member("Alice")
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
        "Store the message": ("start", "before look"),
        "Look at the pane": ("before look", "after look"),
        "Decide, and claim the message": ("after look", "before paste"),
        "Paste": ("before paste", "after paste"),
        "Look until Claude Code has drawn the line": ("after paste", "before enter"),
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
        row(name, statistics.median(values))
