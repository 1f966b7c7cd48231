"""What a supervisor costs while nothing is wrong, and how soon it notices a crash."""

import os
import random
import signal
import statistics
import time

from benchmarks.commands import idle_share, twenty_panes
from benchmarks.measure import row
from swarm_bus.store import agent_table
from swarm_bus.system import processes
from tests.support.hooked import fire
from tests.support.stubs import STUB, started
from tests.support.terminals import TmuxServer

MEMBERS = 20


def idle_supervisor(new_world):
    world = new_world()
    world.swarm("install", "--host", "claude")
    alice = world.member("Alice")
    for number, puppet in enumerate(twenty_panes(world)):
        alice.tasks.add("work", to=f"A{number}")
        fire(puppet, "stop")
    [supervisor] = world.processes("swarm_bus.supervisor")
    time.sleep(5)  # it looks more often just after a member has stirred
    share = idle_share(supervisor, 60)
    row("The supervisor idles, with 20 members", share, target=0.5, unit="%")
    row("Its memory", supervisor.memory_info().rss / 1024**2, target=40, unit="MB")


def crash(new_world):
    world = new_world()
    world.configure(f"max_agents = {MEMBERS}")
    world.script("claude", STUB)
    team = "".join(f'[[agents]]\nname = "A{number}"\n' for number in range(MEMBERS))
    (world.project / "swarm.toml").write_text(team)
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("-s", "default", "up", env=tmux.outside)
    bus, pause = world.bus(), random.Random(1).random
    delays = []
    for agent in agent_table.everyone(world.database()):
        (world.root / agent.name).unlink()
        time.sleep(pause())  # so that crashes fall anywhere between two ticks
        events = bus.events(timeout=30)
        killed_at = time.time()
        os.kill(processes.pid_of(agent.binding.process), signal.SIGKILL)
        restart = next(event for event in events if event.type == "restart")
        delays.append((restart.at.timestamp() - killed_at) * 1000)
        started(world, agent.name)
    row("From `kill -9` to the restart, with 20 members", statistics.median(delays), target=5000)
    row("The slowest of those 20 crashes", max(delays), target=5000)
