"""Make docs/dashboard.svg: `swarm watch` in tmux, over real agents and a scripted model.

.venv/bin/python -m scripts.picture [COLUMNS ROWS OUTPUT]
"""

import io
import os
import re
import sys

from rich.console import Console
from rich.text import Text

from tests.support import ROOT
from tests.support.agents import Hosts
from tests.support.runs import write_team
from tests.support.terminals import TmuxServer
from tests.support.world import World


def finish_a_run(world, hosts):
    steps = iter([{"RUN": "echo 1 > flag"}, {"RUN": "git add flag"}, {"RUN": "git commit -m Flag"}])
    model = hosts.models["claude"]
    model.react = lambda _: next(steps, None)
    coder = {"name": "Coder", "worktree": True, "allowed_tools": ["Bash"]}
    write_team(world, coder, name="cli", check="test -e flag")
    world.swarm("run", "--prompt", "Add a --json flag to the export command")


def stage(world, size):
    hosts = Hosts(world)
    hosts.models["claude"].name = "claude-sonnet-4-5"
    world.commit({"README.md": "# ridge\n"})
    world.swarm("install")
    world.swarm("create", "ridge", "--root", world.project)
    tmux = TmuxServer(world)
    lead = hosts.start("claude", tmux.open()).join("Lead")
    dev = hosts.start("codex", tmux.open(), "--no-daemon").join("Dev")
    tester = hosts.start("claude", tmux.open()).join("Tester")
    script = [
        (lead, "status --set 'coordinating the auth rewrite'"),
        (lead, "task add 'Rotate refresh tokens' --to Dev --priority high"),
        (lead, "task add 'Cover token expiry' --to Tester --after 1"),
        (dev, "task claim"),
        (dev, "lease 'src/auth/**' --for 20m --reason 'token rotation'"),
        (dev, "status --set 'rewriting refresh()'"),
        (dev, "send Lead 'Old tokens stay valid for 60 s after rotation. Keep that?'"),
        (lead, "reply 3 'Yes: mobile clients retry with the old one.'"),
        (tester, "status --set 'setting up fixtures'"),
    ]
    for agent, command in script:
        agent.until(
            lambda: all(m["state"] == "idle" and not m["unread"] for m in world.json("members"))
        )
        agent.run(f"swarm {command}")
    finish_a_run(world, hosts)
    tester.say("ASK{{touch fixtures.db}}")
    tester.pane.shows("esc to cancel")
    dev.run("swarm send Tester 'Expiry is now checked in one place: Session.is_live().'")
    dev.say("HOLD{{}}")
    watch = tmux.open("env", "COLORTERM=truecolor", "swarm", "watch", size=size)
    for text in ("Alerts (1)", "checked", "NEEDS YOU", "is_live", "busy"):
        watch.shows(text)
    return tmux.tmux("capture-pane", "-p", "-e", "-N", "-t", watch.id)


def main(columns=112, rows=29, output=ROOT / "docs/dashboard.svg"):
    world = World()
    os.environ.clear()
    try:
        screen = stage(world, (columns, rows))
    finally:
        world.close()
    console = Console(record=True, width=int(columns), file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi(screen.rstrip("\n")), no_wrap=True)
    picture = re.sub(r"(?s)@font-face \{.*?\}", "", console.export_svg(title="swarm watch"))
    with open(output, "w", encoding="utf-8") as file:
        file.write(
            picture.replace("Fira Code", "Menlo, DejaVu Sans Mono").replace(
                "<svg ", '<svg xml:space="preserve" '
            )
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
