"""A scripted member, which stands where Claude Code would: its screen, hooks and transcript."""

import json
import os
import select
import sys
import textwrap
import tty
import uuid
from datetime import UTC, datetime
from pathlib import Path

if "--version" in sys.argv:
    sys.exit(print("2.1.358 (Claude Code)"))

import work

CLAUDE = Path.home() / ".claude"
RESUMED = [word.partition("=")[2] for word in sys.argv if word.startswith("--resume=")]
SESSION = RESUMED[0] if RESUMED else str(uuid.uuid4())
TRANSCRIPT = CLAUDE / f"projects/p/{SESSION}.jsonl"
TRIGGERS = {"start": "SessionStart", "prompt": "UserPromptSubmit", "tool": "PostToolUse"}
TRIGGERS |= {"stop": "Stop", "fail": "StopFailure"}


def transcribe(kind, **message):
    entry = {"type": kind, "timestamp": datetime.now(UTC).isoformat(), "message": message}
    work.append(TRANSCRIPT, json.dumps(entry, ensure_ascii=False, separators=(",", ":")))


def draw(draft, footer):
    width, _ = os.get_terminal_size()
    first, *more = textwrap.wrap(draft, width - 4) or [""]
    rows = ["─" * width, f"❯\xa0{first}", *(f"  {row}" for row in more), "─" * width, f"  {footer}"]
    os.write(1, ("\x1b[H" + "\x1b[K\r\n".join(rows) + "\x1b[J").encode())


def hook(event, **data):
    data |= {"session_id": SESSION, "hook_event_name": TRIGGERS[event], "cwd": os.getcwd()}
    payload = json.dumps(data, separators=(",", ":"))
    return work.shown(CLAUDE / "swarm/hook.sh", "claude", event, input=payload)[1]


def take_turn(prompt):
    draw("", "esc to interrupt")
    work.append(work.SEEN, f"typed: {prompt}")
    context = hook("prompt", prompt=prompt)
    transcribe("user", role="user", content=prompt)
    if work.model_fails():
        hook("fail", error="server_error", last_assistant_message="API Error: 529")
        return
    context += prompt
    while context:
        transcribe("assistant", model="scripted", content=[])
        goes_on = work.do_a_task(context) and work.dice.random() < 0.5
        context = hook("tool") + ("more" if goes_on else "") or hook("stop")


def wait_for_prompt():
    if select.select([0], [], [], 0)[0]:
        work.note("stray", os.read(0, 65536).decode(errors="replace"))
    draft = ""
    while True:
        draw(draft, "? for shortcuts")
        read = os.read(0, 65536).decode(errors="replace") or sys.exit()
        keys = iter(read.replace("\x1b[200~", "").replace("\x1b[201~", ""))
        for key in keys:
            if key == "\r" and draft:
                if rest := "".join(keys).strip("\r"):
                    work.note("stray", rest)
                return draft
            draft = draft[:-1] if key == "\x7f" else draft + key.strip("\r")


work.begin()
os.environ.update(CLAUDECODE="1", CLAUDE_CODE_SESSION_ID=SESSION)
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
        work.note("stray", line)
    take_turn(line)
