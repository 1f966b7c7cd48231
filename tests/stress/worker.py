"""A scripted team member, which stands where Claude Code would: its screen, hooks and transcript.

It takes tasks, commits a file for each, and writes to its peers. All that its model would see goes
to one file, and all that it has been told it achieved to a ledger.
"""

import json
import os
import random
import select
import subprocess
import sys
import textwrap
import time
import tty
import uuid
from datetime import UTC, datetime
from pathlib import Path

if "--version" in sys.argv:
    sys.exit(print("2.1.358 (Claude Code)"))

NAME = os.environ["SWARM_AGENT_NAME"]
NIGHT = Path(os.environ["NIGHT"])
PLAN = json.loads((NIGHT / "plan").read_text())
CLAUDE = Path.home() / ".claude"
RESUMED = [word.partition("=")[2] for word in sys.argv if word.startswith("--resume=")]
SESSION = RESUMED[0] if RESUMED else str(uuid.uuid4())
ENV = os.environ | {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": SESSION}
SEEN = NIGHT / f"seen-{NAME}"
TRANSCRIPT = CLAUDE / f"projects/p/{SESSION}.jsonl"
TRIGGERS = {"start": "SessionStart", "prompt": "UserPromptSubmit", "tool": "PostToolUse"}
TRIGGERS |= {"stop": "Stop", "fail": "StopFailure"}
SEEN.touch()
dice = random.Random(f"{PLAN['seed']} {NAME} {SEEN.stat().st_size}")


def append(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


def note(*words):
    append(NIGHT / "ledger", json.dumps([NAME, *words]))


def transcribe(kind, **message):
    entry = {"type": kind, "timestamp": datetime.now(UTC).isoformat(), "message": message}
    append(TRANSCRIPT, json.dumps(entry, ensure_ascii=False, separators=(",", ":")))


def draw(draft, footer):
    width, _ = os.get_terminal_size()
    first, *more = textwrap.wrap(draft, width - 4) or [""]
    rows = ["─" * width, f"❯\xa0{first}", *(f"  {row}" for row in more), "─" * width, f"  {footer}"]
    os.write(1, ("\x1b[H" + "\x1b[K\r\n".join(rows) + "\x1b[J").encode())


def run(*argv, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "input": "", **options}
    return subprocess.run(
        list(map(str, argv)), env=ENV, text=True, start_new_session=True, **options
    )


def shown(*argv, input=""):
    """Run a command whose output goes straight to the model, and return that output."""
    start = SEEN.stat().st_size
    with SEEN.open("a") as seen:
        run(*argv, stdout=seen, input=input)
    with SEEN.open("rb") as seen:
        seen.seek(start)
        return seen.read().decode(errors="replace")


def hook(event, **data):
    data |= {"session_id": SESSION, "hook_event_name": TRIGGERS[event], "cwd": os.getcwd()}
    payload = json.dumps(data, separators=(",", ":"))
    return shown(CLAUDE / "swarm/hook.sh", "claude", event, input=payload)


def swarm(*args):
    """Its JSON, or None if it was refused."""
    done = run("swarm", *args, "--json")
    return None if done.returncode else json.loads(done.stdout)


def next_task():
    mine = swarm("task", "list", "--mine", "--state", "claimed")
    return mine[0] if mine else swarm("task", "claim")


def do(task):
    time.sleep(dice.uniform(0, PLAN["pause"]))
    Path(f"task-{task['id']}-{NAME}").write_text(task["title"])
    run("git", "add", "-A")
    run("git", "commit", "-m", task["title"])
    note("commit", run("git", "rev-parse", "HEAD").stdout.strip())
    for _ in range(dice.choice([1, 1, 2])):  # a model may well say so twice
        if swarm("task", "done", task["id"]):
            note("done", task["id"])
    reader = dice.choice([name for name in PLAN["names"] if name != NAME])
    token = f"s{NAME}{time.time_ns()}-1"
    if swarm("send", reader, f"{token}: I have finished task {task['id']}."):
        note("sent", reader, token)


def take_turn(prompt):
    draw("", "esc to interrupt")
    append(SEEN, f"typed: {prompt}")
    context = hook("prompt", prompt=prompt)
    transcribe("user", role="user", content=prompt)
    if (NIGHT / "outage").exists():
        note("failed")
        hook("fail", error="server_error", last_assistant_message="API Error: 529")
        return
    context += prompt
    while context:
        transcribe("assistant", model="scripted", content=[])
        if "`swarm inbox`" in context:
            shown("swarm", "inbox", "--all")
        task = next_task()
        if task:
            do(task)
        context = hook("tool") + ("more" if task and dice.random() < 0.5 else "") or hook("stop")


def wait_for_prompt():
    if select.select([0], [], [], 0)[0]:
        note("stray", os.read(0, 65536).decode(errors="replace"))
    draft = ""
    while True:
        draw(draft, "? for shortcuts")
        keys = os.read(0, 65536).decode(errors="replace") or sys.exit()
        for key in keys.replace("\x1b[200~", "").replace("\x1b[201~", ""):
            if key == "\r" and draft:
                return draft
            draft = draft[:-1] if key == "\x7f" else draft + key.strip("\r")


TRANSCRIPT.parent.mkdir(parents=True, exist_ok=True)
tty.setraw(0)
os.write(1, b"\x1b[?1049h\x1b[?2004h")
draw("", "esc to interrupt")
hook("start", source="resume" if RESUMED else "startup")
if "--" in sys.argv:
    take_turn(sys.argv[-1])
while True:
    line = wait_for_prompt()
    if not line.startswith("[SWARM"):
        note("stray", line)
    take_turn(line)
