"""Loaded into the stress run's Python processes: clock jumps, planned deaths, and sabotage."""

import os
import time
from pathlib import Path
from pkgutil import resolve_name

real_time = time.time
offset = Path(os.environ["TEST_WORLD"], "clock")
time.time = lambda: real_time() + float(offset.read_text() or 0)


def wrap(target, replacement):
    owner, _, name = target.rpartition(".")
    original = getattr(resolve_name(owner), name)
    setattr(
        resolve_name(owner), name, lambda *args, **kwargs: replacement(original, *args, **kwargs)
    )


if plan := os.environ.pop("STRESS_DIE", None):
    when, target, calls = plan.split()
    remaining = iter(range(int(calls), -1, -1))

    def die(original, *args, **kwargs):
        if next(remaining):
            return original(*args, **kwargs)
        if when == "after":
            original(*args, **kwargs)
        return os.kill(os.getpid(), 9)

    wrap(target, die)

for sabotage in os.environ.get("STRESS_SABOTAGE", "").split(","):
    match sabotage:
        case "lost":  # drops every third message
            wrap(
                "swarm_bus.delivery.mailbox._queue_for",
                lambda real, db, id, *rest: id % 3 and real(db, id, *rest),
            )
        case "out of order":
            wrap("swarm_bus.delivery.mailbox.unread", lambda real, *a, **k: real(*a, **k)[::-1])
        case "unmarked repeat":
            wrap("swarm_bus.delivery.message_texts.in_full", lambda real, m: f"{real(m)} {real(m)}")
        case "stray key":  # a gate that never makes mail wait
            from swarm_bus.delivery.gate import Decision, Route

            def impatient(real, facts):
                verdict = real(facts)
                return Decision(Route.TYPE) if verdict.route is Route.WAIT else verdict

            wrap("swarm_bus.delivery.gate.decide", impatient)
        case "finished twice":
            wrap(
                "swarm_bus.work.task_changes.Editor.unfinished",
                lambda _, change, id: change.get(id),
            )
        case "lost commit":  # finishing a task takes its commit back
            import subprocess

            def take_back(real, *args):
                head = real(*args)
                subprocess.run(["git", "reset", "--quiet", "--hard", "HEAD~"])
                return head

            wrap("swarm_bus.system.git.head_here", take_back)
        case "creep":  # every command leaves files behind

            def litter(real, db):
                for _ in range(5):
                    Path(db.home.file(os.urandom(8).hex())).touch()
                return real(db)

            wrap("swarm_bus.delivery.dispatch.revive", litter)
        case "silent stop":  # a supervisor that sees nothing amiss in a death
            wrap("swarm_bus.supervisor.rules._Rules._gone", lambda *_: None)
            wrap("swarm_bus.supervisor.rules._Rules._standstill", lambda *_: None)
            wrap("swarm_bus.work.tasks._dead_owners", lambda *_: [])
        case "own clock":  # each machine judges a change at its own time
            wrap(
                "swarm_bus.work.rule.apply",
                lambda real, team, change: real(team, change._replace(at=time.time())),
            )
        case "every claim wins":
            wrap("swarm_bus.work.task_changes.Editor.is_me", lambda *_: True)
        case "no merge":  # the team's state replaces what a machine brings
            wrap("swarm_bus.cluster.merges.merge", lambda _, teams, *rest: (teams, []))
