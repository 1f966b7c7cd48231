"""Timing whole processes, and printing the results."""

import os
import random
import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack

from tests.support.world import World

ROUNDS = 41
QUICK_ROUNDS = 151  # for single commands, where more rounds cost little


def run(group):
    """Run a group of benchmarks. It is given a function that makes a world."""
    with ExitStack() as worlds:

        def new_world():
            worlds.callback((world := World()).close)
            os.environ.clear()
            os.environ.update(world.env)
            return world

        group(new_world)


def timed(world, *argv, input=""):
    """A function that runs the command, and returns how many milliseconds it took."""

    def run():
        start = time.perf_counter()
        done = world.run(*argv, input=input, timeout=None)  # a timeout would make Python poll
        elapsed = (time.perf_counter() - start) * 1000
        assert done.returncode == 0, done.stderr
        return elapsed

    return run


def peak_memory(world, *argv, input=""):
    """In megabytes. Measured from a small parent, as a child's peak starts at its parent's."""
    spawn = "os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)"
    parent = f"import os, sys; print(os.wait4({spawn}, 0)[2].ru_maxrss, file=sys.stderr)"
    peak = int(world.run("python", "-ISc", parent, *argv, input=input).stderr)
    return peak / (1024 if sys.platform == "linux" else 1024**2)


def medians(contenders, rounds=QUICK_ROUNDS, between=lambda: None):
    """Each contender's median. They take turns in shuffled order, so drift hits all alike."""
    samples, order = defaultdict(list), list(contenders)
    shuffle = random.Random(1).shuffle
    for _ in range(rounds + 1):
        shuffle(order)
        for name in order:
            between()
            samples[name].append(contenders[name]())
    return {name: statistics.median(values[1:]) for name, values in samples.items()}


def row(work, value, base=None, base_name="", target=None, unit="ms", **more):
    """Print one line of the table. A target bounds the ratio or, with no base, the value.

    `cut_short` says why the work was not finished, and then no target is met. `gain` is how many
    times another commit's value it should reach, and `share` the part of that value which it
    should not pass. Those two count only beside that commit.
    """
    against = f"{value / base:.2f} × {base_name} ({base:.1f} {unit})" if base else ""
    shown, bound = figure(value, unit, **more), judged(value, base, target, unit, **more)
    print(f"| {work} | {shown} | {against} | {bound} |", flush=True)


def figure(value, unit, cut_short="", **_):
    return f"{value:.1f} {unit}" + (f" ({cut_short})" if cut_short else "")


def judged(value, base, target, unit, cut_short="", **_):
    if target is None:
        return ""
    is_met = not cut_short and (value / base if base else value) <= target
    return f"{target} {'×' if base else unit}, {'met' if is_met else 'MISSED'}"
