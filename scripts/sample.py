"""Add a release's samples to tests/store/formats: .venv/bin/python -m scripts.sample NAME

Every row comes about as it does for users: through the commands, the API, hooks and A2A.
"""

import json
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import chdir, closing, contextmanager
from unittest import mock

import httpx

from tests.support import wait_for
from tests.support.contents import contents
from tests.support.hooked import fire, hook_call
from tests.support.hubs import TOKEN, Machine, Server
from tests.support.peers import Echo, Served
from tests.support.puppet import Puppet
from tests.support.released import FORMATS, Sample, record_install
from tests.support.runs import write_team
from tests.support.stubs import STUB
from tests.support.terminals import TmuxServer
from tests.support.transcripts import append, line
from tests.support.world import World

DECADES = 90 * 365 * 86400
HINTS = ("sessions", "tickets", "waits", "leases", "now")  # these mean something only for a while
DIES_READING = """
import os, swarm_bus
with swarm_bus.Bus(name="Crash", swarm="ridge").reading():
    os._exit(0)
"""


def add_mail(world):
    alice, bob, gone = (world.member(name, "ridge") for name in ("Alice", "Bob", "李雷"))
    alice.create("ridge", root="/", description="a sample")
    alice.set_status("reviewing")
    first = alice.send("Bob", "read at the café", key="once").id
    bob.inbox()
    bob.reply(first, "unread,\r\n\twith C:\\new and \x1b[0m")
    alice.broadcast("to everyone", quiet=True)
    gone.leave()
    world.bus("Crash", "ridge").join(headless=True, description="dies while it reads")
    for body in ("half read", "half read too"):
        alice.send("Crash", body)
        world.run(sys.executable, "-c", DIES_READING)


def add_work(world):
    alice, bob = (world.bus(name, "ridge") for name in ("Alice", "Bob"))
    done = alice.tasks.add("Migrate", priority=2, deadline=DECADES)
    bob.tasks.done(bob.tasks.claim().id, note="passes")
    alice.tasks.add("Document", to="Bob", after=[done.id])
    alice.tasks.claim(alice.tasks.add("Review").id)
    alice.tasks.cancel(alice.tasks.add("Rewrite").id)
    bounced = alice.tasks.add("Benchmark", to="Bob")
    bob.tasks.reject(bounced.id, "no time")
    alice.tasks.release(alice.tasks.claim(bounced.id).id)
    bob.lease(["/srv/project/db/**", "/srv/project/setup.py"], seconds=DECADES, reason="refactor")
    bob.release("/srv/project/setup.py")


def add_calls_from_afar(world):
    """One that is answered, one that is withdrawn, and one that still waits."""
    bob = world.bus("Bob", "ridge")
    served = Served(world, "--token-env", "TOKEN", env={"TOKEN": "sample"}).start()
    url, auth = f"{served.url}/agents/ridge/Bob/", {"Authorization": "Bearer sample"}

    def call(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx.post(url, json=body, headers=auth).json()["result"]

    def send(text):
        message = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]}
        message["metadata"] = {"swarm": {"from": "Carol"}}
        return call("SendMessage", message=message, configuration={"returnImmediately": True})

    send("answer this")
    bob.reply(bob.log()[-1].id, "answered")
    call("CancelTask", id=send("never mind")["task"]["id"])
    send("from afar")
    served.kill()


def add_losses(world):
    world.member("Alice", "emptied").reset()
    pruned = world.member("Alice", "pruned")
    pruned.send("Alice", "old, but unread")
    pruned.prune(0)


def add_endpoint(world):
    """Calls that are done, that ask back and that are still followed, and mail that waits."""
    alice, echo = world.member("Alice", "wide"), Echo(world, "python").start()
    alice.register_a2a("Echo", echo.url)
    for text in ("task one", "ask back"):
        alice.ask("Echo", text)
    alice.send("Echo", "slow 3600")
    wait_for(lambda: world.database().value("SELECT polled_at FROM calls WHERE following"))
    echo.kill()
    alice.send("Echo", "for when it is back")


def add_panes(world):
    tmux, alice = TmuxServer(world), world.member("Alice", "tabs")
    world.env["SWARM_NAME"] = "tabs"
    world.script("claude", STUB)
    tmux.open().run("swarm", "join", "Person")
    tmux.open().run("sh", "-c", "swarm join Pushed --push; cat")
    world.swarm("spawn", "--name", "Spawned", env=tmux.outside)
    Puppet(world, tmux.open(), "codex").join("Codex")
    wait_for(lambda: len(alice.members()) == 5)
    alice.send("Person", "shown as a notice")

    stuck = Puppet(world, tmux.open()).join("Stuck")
    stuck.set(on_paste="dialog")
    alice.send("Stuck", "left in the box")

    drafting = Puppet(world, tmux.open()).join("Drafting")
    fire(drafting, "prompt")
    fire(drafting, "stop")
    drafting.set(draft="half typed")
    script = world.home / ".claude/swarm/hook.sh"
    pid = str(world.processes(str(drafting.control))[0].pid)
    waiter = world.start(script, "claude", "wait", env={"CLAUDE_PID": pid})
    waiter.stdin.write(json.dumps({"session_id": drafting.session}))
    waiter.stdin.close()
    wait_for(lambda: list(world.state.glob("sessions/waiter.*.pid")))
    alice.send("Drafting", "rung for")
    wait_for(lambda: world.database().value("SELECT max(rings) FROM agents"))


def add_teamwork(world):
    ann, ben = (world.member(name, "work") for name in ("Ann", "Ben"))
    (world.project / "plan é.bin").write_bytes(bytes(range(256)))
    ben.channels.subscribe("design")
    ann.channels.post("design", "@Ben, the plan", attach=["plan é.bin"])
    ann.send("Ben", "two files", attach=["plan é.bin", world.script("tool", "true")])
    ann.send("Bob@ridge", "from another swarm")
    world.person_bus(swarm="work").send("Ann", "from the person")
    ann.notes.set("api", "first")
    ben.notes.set("api", "Errors have a code.")
    ann.notes.delete(ann.notes.set("scrap", "deleted").key)
    decided = ann.votes.open("Which store?", ["SQLite", "files"])
    for voter in (ann, ben):
        voter.votes.cast(decided.id, "SQLite")
    ann.votes.cast(ann.votes.open("Which name?", ["a", "b"], timeout=DECADES).id, "a")
    ben.set_profile(skills=["python"], capacity=2, mode="paused")

    world.commit({"code": "1"})
    (world.project / "unsaved").touch()
    for title in ("Reopened", "Kept"):
        task = ann.tasks.add(title, body="# What\nAll of it.")
        ann.tasks.edit(task.id, priority=1)
        ben.tasks.comment(task.id, "a comment")
        ann.tasks.done(ann.tasks.claim(task.id).id, note="finished")
    ann.tasks.claim(ann.tasks.add("Overtook", after=[task.id - 1]).id)
    ann.tasks.reopen(task.id - 1, "not yet")
    ann.tasks.add("Needs a skill", skill="python")
    (world.project / "unsaved").unlink()


def add_backup(world):
    """Of a swarm with an attachment that nothing else has."""
    dora = world.member("Dora", "deleted")
    (world.project / "kept.txt").write_text("only in the backup")
    dora.send("Dora", "backed up", attach=["kept.txt"])
    dora.notes.set("saved", "a note in the backup")
    dora.tasks.add("A task in the backup")
    (world.project / "kept.txt").unlink()
    world.bus().delete("deleted")


def add_runs(world):
    """One that has passed its check, and one that has failed and can be resumed."""
    work = "cat >/dev/null; echo 2 >code; git commit -qam work; echo finished"
    write_team(world, {"name": "Dev", "command": ["sh", "-c", work], "worktree": True}, check=":")
    world.swarm("run", "--swarm", "passed", "--prompt", "change it")
    fails = "[ -e ~/mended ] || exit 7; cat >/dev/null; echo mended"
    write_team(world, {"name": "Dev", "command": ["sh", "-c", fails]})
    assert world.run("swarm", "run", "--swarm", "failed", "--prompt", "try").returncode == 1


def add_team(world):
    """Members in tabs: one has crashed in a task, and one has used tokens and asks for approval."""
    tmux, lead = TmuxServer(world, "team"), world.member("Lead", "team")
    world.env["SWARM_NAME"] = "team"
    keys = {"restart": False, "env.COLOUR": "green", "prompt": "be the coder"}
    write_team(world, {"name": "Coder", **keys}, name="team", max_tokens=10**6)
    world.swarm("up", env=tmux.outside)
    late = lead.tasks.add("Late", deadline=0.001)
    world.bus("Coder", "team").tasks.claim(lead.tasks.add("Dropped").id)
    os.kill(lead.member("Coder").pid, signal.SIGKILL)
    wait_for(lambda: {"died", "overdue"} <= {alert.kind for alert in lead.alerts.list()})
    lead.reap("Coder")
    lead.tasks.cancel(late.id)

    asker = Puppet(world, tmux.open()).join("Asker")
    transcript = world.home / f".claude/projects/-project/{asker.session}.jsonl"
    append(transcript, line(asker.session, "reply"))
    assert lead.member("Asker").usage
    lead.lease(".swarm/worktrees/team/Lead/a.py", seconds=DECADES)
    folder = f"{world.project}/.swarm/worktrees/team/Asker"
    assert fire(asker, "edit", cwd=folder, tool_input={"file_path": "a.py"})
    asker.set(mode="dialog")
    argv, payload = hook_call(asker, "approval", tool_name="Bash", tool_input={"command": "make"})
    hook = world.start(*argv)
    hook.stdin.write(payload)
    hook.stdin.close()
    [alert] = wait_for(lambda: [each for each in lead.alerts.list() if each.kind == "approval"])
    world.person_bus(swarm="team").alerts.deny(alert.id, "not now")
    asker.session = "after-clear"
    fire(asker, "start", source="clear")
    world.start("swarm", "ask", "Human", "Ship it?", "--as", "Lead")
    wait_for(lambda: "question" in [each.kind for each in lead.alerts.list()])


def add_link(world):
    """With mail and a task from the other machine, and a record that is unsent."""
    hub = Server(world)
    world.env |= {"SWARM_NAME": "linked", "HUB_TOKEN": TOKEN}
    far = Machine(world, "far").link(hub)
    remy = far.member("Remy")
    remy.tasks.add("From afar")
    lin = world.member("Lin", "linked")
    lin.links.link(hub.url, token_env="HUB_TOKEN", machine="near", trust=True)
    wait_for(lambda: len(remy.members()) == 2)
    remy.send("Lin", "from the other machine")
    world.swarm("spawn", "--name", "Gone", env=far.env | TmuxServer(world, "far").outside)
    far.bus("Gone").tasks.claim(remy.tasks.add("Never finished").id)
    os.kill(remy.member("Gone").pid, signal.SIGKILL)
    wait_for(lambda: lin.unread() and lin.alerts.list(), 90)
    lin.tasks.claim()
    hub.kill()
    lin.send("Remy", "not yet sent")
    wait_for(lambda: lin.links.list()[0].trouble and lin.links.list()[0].unsent)


@contextmanager
def new_world():
    with (
        closing(World()) as world,
        mock.patch.dict(os.environ, world.env, clear=True),
        chdir(world.project),
    ):
        yield world


def save(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def main(name):
    database = FORMATS / f"{name}.db"
    if database.exists():
        sys.exit(f"{database.name} exists, and may have been released.")
    with new_world() as world:
        installed = record_install(world)
        for add in (
            *(add_mail, add_work, add_calls_from_afar, add_losses, add_endpoint, add_teamwork),
            *(add_backup, add_runs, add_panes, add_team, add_link),
        ):
            add(world)
        passing = shutil.ignore_patterns("swarm.db*", "swarm.log", "locks", *HINTS)
        shutil.copytree(world.state, FORMATS / name, ignore=passing)
        with (
            closing(sqlite3.connect(world.state / "swarm.db")) as live,
            closing(sqlite3.connect(database)) as copy,
        ):
            live.backup(copy)
    save(FORMATS / f"{name}-install.json", installed)
    with new_world() as world:
        sample = Sample(world, name)
        save(database.with_suffix(".json"), sample.as_kept(contents(world)))


if __name__ == "__main__":
    main(*sys.argv[1:])
