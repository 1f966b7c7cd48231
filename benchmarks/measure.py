"""Timing whole processes, and printing the results."""

import random
import statistics
import sys
import time
from collections import defaultdict

ROUNDS = 41
QUICK_ROUNDS = 151  # for single commands, where more rounds cost little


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


def row(work, value, base=None, base_name="", target=None, unit="ms"):
    """Print one line of the table. A target bounds the ratio or, with no base, the value."""
    score = value / base if base else value
    against = f"{score:.2f} × {base_name} ({base:.1f} {unit})" if base else ""
    bound = (
        f"{target} {'×' if base else unit}, {'met' if score <= target else 'MISSED'}"
        if target
        else ""
    )
    print(f"| {work} | {value:.1f} {unit} | {against} | {bound} |", flush=True)
