"""The hop: from one real agent's model asking to send 200 bytes, until another's has them."""

import json
import sys
import time
from pathlib import Path

import psutil

from benchmarks.latency import FLAGS, SERIAL, launched_by_hcom, rest, set_up_hcom
from benchmarks.measure import medians, row
from swarm_bus.hosts import HOSTS
from tests.launch.test_real_spawn import tab_of
from tests.mcp.test_real_members import call
from tests.support import wait_for
from tests.support.agents import Hosts
from tests.support.runs import write_team
from tests.support.terminals import TmuxServer

ROUNDS = 11
KINDS = {"Ann": "claude", "Bob": "claude", "Cy": "codex"}
PAIRS = [("Ann", "Bob"), ("Ann", "Cy"), ("Cy", "Bob")]
TARGETS = {"the MCP tool": 0.4, "`swarm send`": 1.0}
THOUGHT = 0.6  # seconds that the sender's model takes, in which the prompt's own work ends


def hop(sender, reader, ask):
    """`ask` gives what the sender's model says to send a text."""

    def measure():
        serial, seen, asked_at = next(SERIAL), len(reader.model.requests), []
        cue, body = f"your turn {serial}.", f"message {serial} ".ljust(200, "x")

        def react(request):
            if cue not in str(request.fresh) or asked_at:
                return None
            time.sleep(THOUGHT)
            asked_at.append(time.time())
            return ask(body)

        def has_body(request):  # a tool's result would be the sender's own
            return any(body in text for role, text in request.fresh if role != "tool")

        sender.model.react = react
        sender.submit(cue)
        time.sleep(THOUGHT)
        heard = wait_for(
            lambda: [r for r in reader.model.requests[seen:] if r.is_turn and has_body(r)],
            explain=lambda: sender.pane.screen() + reader.pane.screen(),
        )
        return (heard[0].at - asked_at[0]) * 1000

    return measure


def with_hcom(world):
    hosts, agents, names = set_up_hcom(world), {}, {}
    tmux = TmuxServer(world)
    for name, kind in KINDS.items():
        agents[name] = launched_by_hcom(hosts, kind, tmux.open())
        listed = {each["name"] for each in json.loads(world.run("hcom", "list", "--json").stdout)}
        [names[name]] = listed - set(names.values())

    def by_shell(reader):
        return lambda body: {"RUN": f"hcom send @{names[reader]} -- '{body}'"}

    return {(a, b, "hcom"): hop(agents[a], agents[b], by_shell(b)) for a, b in PAIRS}


def with_swarm(world):
    hosts = Hosts(world)
    world.swarm("install")
    (tmux := TmuxServer(world)).open()
    members = ({"name": name, "agent": kind, "prompt": "hello"} for name, kind in KINDS.items())
    write_team(world, *members, name="default")
    world.swarm("up", env=tmux.outside)
    agents = {name: hosts.running_in(kind, tab_of(tmux, name)) for name, kind in KINDS.items()}
    for agent in agents.values():
        agent.review_hooks()
        agent.await_rest()

    return both_ways(agents, {name: name for name in KINDS})


def with_bare_sender(world):
    """The agents have no hooks, and `swarm` is bare_sender.py."""
    hosts, tmux = Hosts(world), TmuxServer(world)
    hosts.allow_swarm()
    source = Path(__file__).with_name("bare_sender.py").read_text()
    (program := world.bin / "swarm").write_text(f"#!{sys.executable}\n{source}")
    program.chmod(0o755)
    servers = {"mcpServers": {"swarm": {"command": str(program), "alwaysLoad": True}}}
    flags = {
        "claude": [f"--mcp-config={json.dumps(servers)}", "--allowedTools=mcp__swarm"],
        "codex": [*FLAGS["codex"], "-c", f'mcp_servers.swarm.command="{program}"'],
    }
    agents, addresses = {}, {}
    for name, kind in KINDS.items():
        agents[name] = agent = hosts.start(kind, tmux.open(), *flags[kind])
        agent.say("hello")
        addresses[name] = agent.pane.id
    for file in hosts.drivers["claude"].folder.glob("sessions/*.json"):
        record = json.loads(file.read_text())
        pane = psutil.Process(record["pid"]).environ()["TMUX_PANE"]
        [name] = [name for name, agent in agents.items() if agent.pane.id == pane]
        addresses[name] = record["messagingSocketPath"]
    return both_ways(agents, addresses)


def both_ways(agents, addresses):
    def ways(kind, to):
        return {
            "the MCP tool": lambda body: call(kind, "send", to=to, text=body),
            "`swarm send`": lambda body: {"RUN": f"swarm send {to} '{body}'"},
        }

    return {
        (a, b, way): hop(agents[a], agents[b], ask)
        for a, b in PAIRS
        for way, ask in ways(KINDS[a], addresses[b]).items()
    }


def compare(new_world, set_up, prefix, has_targets):
    contenders = with_hcom(new_world()) | set_up(world := new_world())
    times = medians(contenders, ROUNDS, between=lambda: rest(world, 0.6))
    for a, b in PAIRS:
        for way, target in TARGETS.items():
            work = f"{prefix}{HOSTS[KINDS[a]].title} to {HOSTS[KINDS[b]].title}, by {way}"
            row(
                work, times[a, b, way], times[a, b, "hcom"], "hcom", target if has_targets else None
            )


def between_agents(new_world):
    compare(new_world, with_swarm, "", has_targets=True)


def hops_floor(new_world):
    compare(new_world, with_bare_sender, "The floor: ", has_targets=False)
