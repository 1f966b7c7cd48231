"""The README's three jobs, line by line, with real agents on the scripted model."""

import json
import re

from tests.support.manual import blocks
from tests.support.players import Players, run, say
from tests.support.runs import awaited
from tests.support.terminals import TmuxServer

_, TALK, OVERNIGHT, REVIEW, _ = (block.splitlines() for block in blocks("README.md", "sh"))


def as_the_person(world, line, **options):
    done = world._run_orphaned("sh", "-c", line, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def alice_and_bob(tmux, hosts, lines, cues):
    """Start Claude Code and Codex with a line each. They join, and run the command for each cue."""

    def follow(request):
        conversation = json.dumps(request.body)
        asked = re.search(r"join-swarm (Alice|Bob)|command-args>(Alice)", conversation)
        has_skill = "Run `swarm join` as a command of its own" in conversation
        for cue, command in cues.items():
            if cue in str(request.fresh):
                return {"RUN": command}
        if has_skill and asked and "Joined swarm" not in conversation:
            return {"RUN": f"swarm join {asked[1] or asked[2]}"}
        return None

    agents = []
    for kind, line in zip(("claude", "codex"), lines, strict=True):
        hosts.models[kind].react = follow
        pane = tmux.open()
        pane.type(f"{line}\n")
        agents.append(hosts.running_in(kind, pane))
    for agent in agents:
        agent.review_hooks()
        agent.hears("Joined swarm")
    return agents


def two_agents_talk(world, hosts):
    tmux = TmuxServer(world)
    cues = {"Have Bob review": "swarm send Bob 'Please review it.'"}
    agents = alice_and_bob(tmux, hosts, TALK[:2], cues)
    as_the_person(world, TALK[2])
    agents[1].hears("[SWARM from Alice]: Please review it.")
    for agent in agents:
        agent.await_rest()
    tmux.stop()


def a_team_works_overnight(world, hosts):
    finish = "echo 1 > flag", "git add flag", "git commit -m Flag", "swarm task done 1"
    cues = {
        "Lead": {"Add a --json flag": run("swarm task add 'The flag' --to Coder")},
        "Coder": {"task claim 1": run("swarm task claim 1", *finish)},
    }
    Players(hosts, cues)
    up, report, merge = OVERNIGHT
    as_the_person(world, up)
    awaited(world, 1, timeout=120)
    assert re.search("(?s)FINISHED.*The flag", as_the_person(world, report))
    as_the_person(world, merge)
    assert (world.project / "flag").read_text() == "1\n"
    world.swarm("down")


def a_team_reviews(world, hosts):
    cues = {
        "Editor": {
            "Review this branch.": run("swarm send Bugs 'Look.'"),
            "No bugs.": say("Ready."),
        },
        "Bugs": {"Look.": run("swarm send Editor 'No bugs.'")},
    }
    Players(hosts, cues)
    [line] = REVIEW
    assert as_the_person(world, line) == "Ready.\n"
