"""Run the benchmarks of this checkout and of another side by side, and compare every row.

Each checkout runs its own benchmarks, in a process of its own. The two take turns for every
timed sample, so that drift hits both alike. Whatever is not sampled runs in both at once.

The groups in `SAME_CODE` load the whole machine, or are newer than the commit that they are judged
by. So there the sides run one after the other, and both run this checkout's benchmark, each on its
own package.
"""

import importlib
import json
import os
import random
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parents[1]
TOLERANCE = 1.05
SAME_CODE = {  # each with its module
    **dict.fromkeys(["many_machines", "racing_machines", "large_join", "hubs_disk"], "machines"),
    "dev_tokens": "tokens",
}


class Side:
    def __init__(self, checkout, group):
        self.rows = []
        self.process = subprocess.Popen(
            [checkout / ".venv/bin/python", "-P", __file__, group],
            cwd=checkout,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def reaches(self, word):
        """Note its rows until it says the word. False if it has ended instead."""
        for line in self.process.stdout:
            if line == f"{word}\n":
                return True
            if line.startswith("["):
                self.rows.append(json.loads(line))
        return False

    def take_sample(self):
        print(file=self.process.stdin, flush=True)
        self.reaches("sampled")

    def go_on(self):
        print(file=self.process.stdin, flush=True)


def compare(other, name, groups):
    print(f"| Work | Now | At {name} | Ratio | |\n|---|---|---|---|---|", flush=True)
    shuffle = random.Random(1).shuffle
    for group in groups:
        if group in SAME_CODE:
            compare_in_turn(Path(other), group)
            continue
        now, then = sides = Side(HERE, group), Side(Path(other), group)
        while ready := [side for side in sides if side.reaches("ready")]:
            shuffle(ready)
            for side in ready:
                side.take_sample()
            for side in ready:
                side.go_on()
        if any(side.process.wait() for side in sides):
            sys.exit(f"{group} failed")
        for (work, new, unit), (_, old, _) in zip(now.rows, then.rows, strict=False):
            ratio = new / old if old else float("nan")
            cost = 1 / ratio if unit == "a second" else ratio
            figures = f"{new:.1f} {unit} | {old:.1f} {unit} | {ratio:.2f} ×"
            print(f"| {work} | {figures} | {'WORSE' * (cost > TOLERANCE)} |", flush=True)


def compare_in_turn(other, group):
    sides = []
    for checkout in (HERE, other):
        sides.append(side := Side(checkout, group))
        side.reaches("the end")
        if side.process.wait():
            sys.exit(f"{group} failed in {checkout}")
    for new_row, old_row in zip(*(side.rows for side in sides), strict=True):
        (work, new, shown, target, gain, share), (_, old, shown_then, *_) = new_row, old_row
        ratio = new / old if old else float("nan")
        if gain:
            target = f"at least {gain} ×, {'met' if ratio >= gain else 'MISSED'}"
        if share:
            target = f"at most {share} ×, {'met' if ratio <= share else 'MISSED'}"
        times = f"{ratio:.2f} ×" if old else ""
        print(f"| {work} | {shown} | {shown_then} | {times} | {target} |", flush=True)


def be_a_side_with_this_code(group):
    """Run a group of this checkout, on the package of the Python that runs this."""
    import swarm_bus  # noqa: F401 (before this checkout's can be found)

    sys.path.insert(0, str(HERE))
    from benchmarks import measure

    def row(work, value, base=None, base_name="", target=None, unit="ms", gain=None, **more):
        shown = measure.figure(value, unit, **more)
        shown += f", {value / base:.1f} × {base_name}" if base else ""
        bound = measure.judged(value, base, target, unit, **more)
        print(json.dumps([work, value, shown, bound, gain, more.get("share")]), flush=True)

    measure.row = row
    module = importlib.import_module(f"benchmarks.{SAME_CODE[group]}")
    measure.run(getattr(module, group))


def be_a_side():
    """Run a group of the checkout that is the current folder, sampling only when told to."""
    import runpy

    sys.path.insert(0, os.getcwd())
    from benchmarks import measure

    # Programs that a benchmark starts must not read what is meant for us.
    orders = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait_after(word):
        print(word, flush=True)
        orders.readline()

    def in_turn(contender):
        def sample():
            wait_after("ready")
            value = contender()
            wait_after("sampled")
            return value

        return sample

    def medians(contenders, *args, alone=measure.medians, **options):
        return alone({name: in_turn(each) for name, each in contenders.items()}, *args, **options)

    def row(work, value, base=None, base_name="", target=None, unit="ms"):
        print(json.dumps([work, value, unit]), flush=True)

    measure.medians, measure.row = medians, row
    runpy.run_module("benchmarks", run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1] in SAME_CODE:
        be_a_side_with_this_code(sys.argv[1])
    else:
        be_a_side()
