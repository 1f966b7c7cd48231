"""What `swarm run` adds to the hosts' own time, with three members who each take one turn."""

import time

from benchmarks.measure import medians, row, timed
from tests.support.agents import Hosts
from tests.support.runs import write_team

DIRECTLY = {
    "claude": ["claude", "--print", "--output-format=stream-json", "--verbose"],
    "codex": ["codex", "exec", "--json"],
}
TEAM = ["claude", "codex", "claude"]
PROMPT = "RUN{{git log}}"  # so a turn is two replies, with a tool call between them
ROUNDS_BY_SECONDS = {0: 15, 5: 3}


def side_by_side(world):
    def run():
        start = time.perf_counter()
        started = [world.start(*DIRECTLY[kind], PROMPT) for kind in TEAM]
        for process in started:
            process.stdin.close()
        for process in started:
            process.stdout.read()
            assert process.wait() == 0
        return (time.perf_counter() - start) * 1000

    return run


def overhead(new_world):
    world = new_world()
    hosts = Hosts(world)
    world.commit({"a": "a"})
    members = ({"name": f"M{n}", "agent": kind, "prompt": PROMPT} for n, kind in enumerate(TEAM))
    write_team(world, *members)
    for seconds, rounds in ROUNDS_BY_SECONDS.items():
        for model in hosts.models.values():
            model.delay = seconds
        times = medians({"run": timed(world, "swarm", "run"), "own": side_by_side(world)}, rounds)
        work = f"`run` with three members, and a model that takes {seconds} s to reply"
        row(work, times["run"], times["own"], "the hosts alone", 1.2)
