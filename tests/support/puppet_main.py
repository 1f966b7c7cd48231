"""A program that draws Claude Code's screen, obeys a socket, and records every byte it is sent."""

import json
import os
import select
import socket
import subprocess
import sys
import textwrap
import tty

START, END = "\x1b[200~", "\x1b[201~"
control, record = sys.argv[1:3]
state = {"mode": "idle", "draft": "", "ghost": "", "history": "", "on_paste": None, "deaf": False}
state |= {"works": False, "prompt": "", "seen": os.devnull, "enter": "submit"}


def note(kind, text):
    with open(record, "a") as file:
        file.write(json.dumps([kind, text]) + "\n")


def draw():
    width, height = os.get_terminal_size()
    rule, draft = "─" * width, textwrap.wrap(state["draft"], width - 4)
    rows = [*state["history"].split("\n"), rule]
    if state["mode"] == "dialog":
        rows += [" Do you want to proceed?", " ❯ 1. Yes", "   2. No", " esc to cancel"]
    elif state["mode"] == "strange":
        rows += ["something new"]
    else:
        first = draft[0] if draft else f"\x1b[2m{state['ghost']}\x1b[0m"
        rows += [f"❯\xa0{first}", *(f"  {row}" for row in draft[1:]), rule]
        rows += ["  esc to interrupt" if state["mode"] == "busy" else "  ? for shortcuts"]
    os.write(1, ("\x1b[H" + "\x1b[K\r\n".join(rows[-height:]) + "\x1b[J").encode())


def press(keys):
    note("keys" if state["mode"] == "idle" else f"keys while {state['mode']}", keys)
    if state["deaf"]:
        return
    for key in keys.replace(START, "").replace(END, ""):
        if key == "\x7f":
            state["draft"] = state["draft"][:-1]
        elif key != "\r":
            state["draft"] += key
        elif state["enter"] == "dialog":  # one that opened just before the key came
            state.update(mode="dialog", enter="submit")
        elif state["enter"] == "newline":
            state["draft"] += "\n"
        elif state["draft"]:
            note("prompt", state["draft"])
            with open(state["seen"], "a") as seen:
                seen.write(f"typed: {state['draft']}\n")
            state.update(prompt=state["draft"], draft="", mode="busy" if state["works"] else "idle")
    if END in keys and state["on_paste"]:
        state["mode"], state["on_paste"] = state["on_paste"], None


def obey(order):
    state.update(order.get("set", {}))
    draw()
    if "run" not in order:
        return state
    env = os.environ | {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": order["session"]}
    options = {"capture_output": True, "text": True, "start_new_session": True}
    done = subprocess.run(order["run"], input=order["input"], env=env | order["env"], **options)
    return {"code": done.returncode, "out": done.stdout, "err": done.stderr}


tty.setraw(0)
os.write(1, b"\x1b[?1049h\x1b[?2004h")
server = socket.socket(socket.AF_UNIX)
server.bind(control + ".new")
server.listen(64)
os.rename(control + ".new", control)
while True:
    draw()
    ready, _, _ = select.select([0, server], [], [])
    if 0 in ready:
        press(os.read(0, 65536).decode() or sys.exit())
    else:
        with server.accept()[0] as connection, connection.makefile("rw") as line:
            line.write(json.dumps(obey(json.loads(line.readline()))) + "\n")
