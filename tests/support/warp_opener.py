"""Stands in for `open warp://…`: reads the file as Warp documents it, and runs its command."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

engine, installed, folder, url = sys.argv[1:]
scheme, route, name = re.fullmatch(r"(\w+)://(tab_config|launch|session)/([\w-]+)", url).groups()
if scheme != installed:
    sys.exit(f"No application knows how to open {url}")
data = Path(folder)
if route == "session":
    (data / "focused").write_text(name)
    sys.exit()
if route == "tab_config":
    config = tomllib.loads((data / "tab_configs" / f"{name}.toml").read_text())
    [pane] = config["panes"]
    assert pane["type"] == "terminal"
    title, commands = config["title"], pane["commands"]
else:
    configs = [json.loads(path.read_text()) for path in data.glob("launch_configurations/*.yaml")]
    [[tab]] = [config["windows"][0]["tabs"] for config in configs if config["name"] == name]
    title, commands = tab["title"], [command["exec"] for command in tab["layout"]["commands"]]
line = re.sub(r"\{\{.*?\}\}", "", "; ".join(commands))  # a template variable with no value
hide = ["env", "-u", "TMUX", "-u", "TMUX_PANE", "TERM_PROGRAM=WarpTerminal"]
tmux = ["tmux", "-u", "-S", engine, "-f", os.devnull, "new-session", "-d", "-x", "100", "-n", title]
subprocess.run([*tmux, *hide, "bash", "-c", line], check=True)
