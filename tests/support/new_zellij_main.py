"""A stand-in for the `zellij` command of 0.44, written from its manual and source.

A tmux session holds the panes, one to a tab. An action or option that is not here is an error.
"""

import argparse
import ctypes
import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import termios
from pathlib import Path

HOME, SESSION = Path(sys.argv[1]), "my work"
SOCKET = HOME / "contract_version_1" / SESSION


def tmux(*args, input=""):
    argv = ["tmux", "-u", "-S", HOME / "tmux", *args]
    return subprocess.run(argv, input=input, capture_output=True, text=True).stdout


def panes():
    fields = "#{pane_id} #{window_id} #{window_index} #{pane_title}"
    rows = [row.split(" ", 3) for row in tmux("list-panes", "-a", "-F", fields).splitlines()]
    return [(int(pane[1:]), int(tab[1:]), index, title) for pane, tab, index, title in rows]


def tab_name(tab):
    file = HOME / f"tab{tab}"
    return file.read_text() if file.exists() else f"Tab #{tab + 1}"


def host_a_pane(argv):
    """Pass for Zellij's server: the parent of the pane's program, with no tty of its own."""
    start, end = map(int, Path("/proc/self/stat").read_text().split()[47:49])
    command_line = f"zellij\0--server\0{SOCKET}".encode().ljust(end - start, b"\0")
    ctypes.memmove(start, command_line, end - start)
    signal.signal(signal.SIGHUP, lambda *_: None)
    fcntl.ioctl(0, termios.TIOCNOTTY)
    env = {name: value for name, value in os.environ.items() if not name.startswith("TERM_PROG")}
    env["ZELLIJ_PANE_ID"] = env.pop("TMUX_PANE")[1:]
    env["ZELLIJ_SESSION_NAME"] = SESSION
    del env["TMUX"]
    subprocess.run(["setsid", "--ctty", *argv], env=env)


def open_tab(argv, cwd):
    command = [sys.executable, "-S", __file__, HOME, "--host", json.dumps(argv).encode().hex()]
    pane, tab = tmux("new-window", "-PF", "#{pane_id} #{window_id}", "-c", cwd, *command).split()
    return pane, int(tab[1:])


def new_tab(name, layout):
    command, cwd, args = re.search(
        r'command="(.*?)" cwd="(.*?)" .*\{ args (.*); \}', Path(layout).read_text()
    ).groups()
    words = [
        re.sub(r"\\u\{(\w+)\}", lambda code: chr(int(code[1], 16)), word)
        for word in re.findall(r'"([^"]*)"', args)
    ]
    _, tab = open_tab([command, *words], cwd)
    rename_tab_by_id(tab, name)
    print(tab)


def list_panes(as_json):
    if (HOME / "mute").exists():
        return
    listed = []
    for pane, tab, _, title in panes():
        is_held = (HOME / f"held{pane}").exists()
        common = {"tab_id": tab, "tab_name": tab_name(tab), "is_held": is_held}
        listed.append(common | {"id": pane, "is_plugin": False, "title": title})
    listed += [common | {"id": n, "is_plugin": True, "title": "tab-bar"} for n in range(9)]
    print(json.dumps(listed))


def capture(pane_id, *options):
    return tmux("capture-pane", "-pJ", "-t", pane_id, *options).splitlines()


def dump_screen(pane_id, full, ansi):
    rows = capture(pane_id, *["-S", "-"] * full, *["-e"] * ansi)
    if view := scrolled_view(pane_id):
        rows = view["styled" if ansi else "plain"][: -view["back"]]
        rows = rows if full else rows[-view["height"] :]
    print("\n".join(row.rstrip(" ") for row in rows))


def scrolled_view(pane_id):
    """A pane that is scrolled back holds still, and no dump has the rows below its view."""
    file = HOME / f"scrolled{pane_id}"
    return json.loads(file.read_text()) if file.exists() else None


def scroll(pane_id, rows):
    view = scrolled_view(pane_id) or {
        "plain": capture(pane_id, "-S", "-"),
        "styled": capture(pane_id, "-S", "-", "-e"),
        "height": len(capture(pane_id)),
        "back": 0,
    }
    view["back"] = min(view["back"] + rows, len(view["plain"]) - view["height"])
    file = HOME / f"scrolled{pane_id}"
    if view["back"] > 0:
        file.with_suffix(".new").write_text(json.dumps(view))
        file.with_suffix(".new").rename(file)
    else:
        file.unlink(missing_ok=True)


def scroll_up(pane_id):
    scroll(pane_id, 1)


def scroll_down(pane_id):
    if scrolled_view(pane_id):
        scroll(pane_id, -1)


def paste(pane_id, chars):
    tmux("load-buffer", "-b", pane_id, "-", input=chars)
    tmux("paste-buffer", "-drp", "-b", pane_id, "-t", pane_id)


def write(pane_id, numbers):
    tmux("send-keys", "-H", "-t", pane_id, *(f"{number:x}" for number in numbers))


def close_pane(pane_id):
    tmux("kill-pane", "-t", pane_id)


def rename_tab_by_id(tab, name):
    (HOME / f"tab{tab}").write_text(name)


def dump_layout():
    active = tmux("display-message", "-p", "#{window_index}").strip()
    for _, tab, index, _ in panes():
        print(f"    tab name={json.dumps(tab_name(tab))}{' focus=true' * (index == active)} {{")


def go_to_tab(position):
    tmux("select-window", "-t", f"@{panes()[position - 1][1]}")


def focus_next_pane():
    """A tab has no other."""


def list_clients():
    print("CLIENT_ID ZELLIJ_PANE_ID RUNNING_COMMAND")
    if tmux("list-clients"):
        print("1", tmux("display-message", "-p", "#{pane_id}").strip().replace("%", "terminal_"))


def tmux_pane(text):
    return "%" + re.fullmatch(r"(?:terminal_)?(\d+)", text)[1]


PANE, FLAG = {"--pane-id": {"type": tmux_pane, "required": True}}, {"action": "store_true"}
ACTIONS = {
    new_tab: {"--name": {}, "--layout": {}},
    list_panes: {"--json": FLAG | {"dest": "as_json", "required": True}},
    dump_screen: PANE | {"--full": FLAG, "--ansi": FLAG},
    paste: PANE | {"chars": {}},
    write: PANE | {"numbers": {"nargs": "+", "type": int}},
    scroll_up: PANE,
    scroll_down: PANE,
    close_pane: PANE,
    rename_tab_by_id: {"tab": {"type": int}, "name": {}},
    go_to_tab: {"position": {"type": int}},
    dump_layout: {},
    focus_next_pane: {},
    list_clients: {},
}

match sys.argv[2:]:
    case ["--version"]:
        print("zellij 0.44.1")
    case ["--host", argv]:
        host_a_pane(json.loads(bytes.fromhex(argv)))
    case ["--open", cwd, *argv]:
        print(open_tab(argv, cwd)[0])
    case [session, "action", name, *arguments]:
        if session != f"--session={SESSION}" or os.environ["ZELLIJ_SOCKET_DIR"] != str(HOME):
            sys.exit("Session not found")
        [action] = [each for each in ACTIONS if each.__name__ == name.replace("-", "_")]
        parser = argparse.ArgumentParser(allow_abbrev=False)
        for argument, how in ACTIONS[action].items():
            parser.add_argument(argument, **how)
        action(**vars(parser.parse_args(arguments)))
    case _:
        sys.exit("error: unexpected arguments")
