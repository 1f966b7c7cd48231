"""What the night's scripted members do, whichever kind of agent they stand in for.

All that a member's model would see goes to one file, and all that it does to a ledger.
"""

import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

NIGHT = Path(os.environ["NIGHT"])
PLAN = json.loads((NIGHT / "plan").read_text())
NAME = os.environ["SWARM_AGENT_NAME"]
if NAME not in PLAN["names"]:  # the member of a run goes by its swarm, which is that run's alone
    NAME = os.environ["SWARM_NAME"]
SEEN = NIGHT / f"seen-{NAME}"
SEEN.touch()
FETCHED = "(The model has fetched its mail.)"
dice = random.Random(f"{PLAN['seed']} {NAME} {SEEN.stat().st_size}")


def append(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


def note(*words):
    append(NIGHT / "ledger", json.dumps([NAME, *words]))


def begin():
    sys.excepthook = lambda _, error, __: note("crashed", repr(error))
    note("start")


def model_fails():
    if is_out := (NIGHT / "outage").exists():
        note("failed")
    return is_out


def new_token():
    return f"{NAME}x{time.time_ns()}"


def run(*argv, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "input": "", **options}
    return subprocess.run(list(map(str, argv)), text=True, start_new_session=True, **options)


def shown(*argv, input=""):
    """Run a command whose output goes straight to the model. Return its status and that output."""
    start = SEEN.stat().st_size
    with SEEN.open("a") as seen:
        status = run(*argv, stdout=seen, input=input).returncode
    with SEEN.open("rb") as seen:
        seen.seek(start)
        return status, seen.read().decode(errors="replace")


def swarm(*args):
    """Its JSON, or None if it was refused."""
    done = run("swarm", *args, "--json")
    return None if done.returncode else json.loads(done.stdout)


def commit(file):
    """Return the commit that holds the file, unless git has failed."""
    Path(file).write_text(file)
    # A git that was killed with its member has left this.
    Path(run("git", "rev-parse", "--git-path", "index.lock").stdout.strip()).unlink(missing_ok=True)
    run("git", "add", "-A")
    run("git", "commit", "-m", file)
    if run("git", "cat-file", "-e", f"HEAD:{file}").returncode == 0:
        return run("git", "rev-parse", "HEAD").stdout.strip()
    return None


def is_time_to_ask():
    return dice.random() < PLAN["asking"]


def ask():
    """An answer that comes too late for the command comes as mail."""
    token = new_token()
    options = "--option", f"left-{token}", "--option", f"right-{token}"
    timeout = "--timeout", dice.choice(["1s", "20s"])
    status, _ = shown("swarm", "ask", "Human", f"Which way, {token}?", *options, *timeout)
    if status in (0, 3):
        note("asked", token)


def fetch_mail():
    """If the model has been told to since it last did, even in a turn that was cut short."""
    while "`swarm inbox`" in SEEN.read_text(errors="replace").rpartition(FETCHED)[2]:
        if shown("swarm", "inbox", "--all")[0] == 0:
            append(SEEN, FETCHED)
        else:
            time.sleep(1)


def do_a_task(context):
    """Act on what the model has just been told. Return whether there was a task."""
    if re.search(r"\(remote, untrusted[^)]*\) \w+: I have finished", context):
        note("untrusted")
    fetch_mail()
    mine = swarm("task", "list", "--mine", "--state", "claimed")
    task = mine[0] if mine else swarm("task", "claim")
    if not task:
        return False
    note("began", task["id"])
    time.sleep(dice.uniform(0, PLAN["pause"]))
    if is_time_to_ask():
        ask()
    if made := commit(f"task-{task['id']}-{NAME}"):
        note("commit", task["id"], made)
        finish(task)
    return True


def finish(task):
    for _ in range(dice.choice([1, 1, 2])):  # a model may well say so twice
        if swarm("task", "done", task["id"]):
            note("done", task["id"])
    reader, token = dice.choice([name for name in PLAN["names"] if name != NAME]), new_token()
    note("sending", reader, token)
    if swarm("send", reader, f"{token}: I have finished a task."):
        note("sent", reader, token)


def do_the_issue(_):
    """Commit a file for the issue and, once told of a red check, a second that mends it."""
    conversation = SEEN.read_text()
    if not (issue := re.search(r"issue #(\d+)", conversation)):
        return False
    time.sleep(dice.uniform(0, PLAN["pause"]))
    kind = "mended" if "A check has failed" in conversation else "issue"
    if made := commit(f"{kind}-{issue[1]}"):
        note("solved", int(issue[1]), made)
    return False
