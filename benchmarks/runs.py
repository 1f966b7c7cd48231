"""What `swarm run` adds to the hosts' own time, and what a long task list adds to that."""

import time

import psutil

from benchmarks.measure import medians, row, timed
from benchmarks.tasks import FEW, MANY, with_chains
from tests.support import wait_for
from tests.support.agents import Hosts
from tests.support.runs import write_team

DIRECTLY = {
    "claude": ["claude", "--print", "--output-format=stream-json", "--verbose"],
    "codex": ["codex", "exec", "--json"],
}
TEAM = ["claude", "codex", "claude"]
PROMPT = "RUN{{git log}}"  # so a turn is two replies, with a tool call between them
ROUNDS_BY_SECONDS = {0: 15, 5: 3}
DONE = 60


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


def processor_time_with(world, waiting):
    """Of the run's own process, up to where its member has done the first tasks of a long list."""
    with_chains(world, DONE + waiting)
    world.member("Alice").leave()
    (world.state / "config.toml").write_text("wakes = 1000\n")
    script = f"""id=$(grep -o 'claim [0-9]*' | cut -c7-)
                 [ $id -le {DONE} ] && exec swarm task done $id; touch ~/reached; sleep 600"""
    write_team(world, {"name": "A", "command": ["sh", "-c", script]}, coordination="autonomous")
    run = world.start("swarm", "run", "--swarm", "default")
    wait_for((world.home / "reached").exists, 600)
    spent = sum(psutil.Process(run.pid).cpu_times()[:2]) * 1000
    run.terminate()
    run.communicate()
    return spent


def waiting_tasks(new_world):
    few, many = (processor_time_with(new_world(), count) for count in (FEW, MANY))
    work = f"A run's own processor time for {DONE} tasks, while {MANY:,} others wait"
    row(work, many, few, f"{FEW} others", 1.5)
