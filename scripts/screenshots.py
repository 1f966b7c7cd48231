"""Photograph every view of `swarm web`: empty and full, narrow and wide, light and dark.

.venv/bin/python -m scripts.screenshots FOLDER

The swarms are throw-away ones, with a real Claude Code on a scripted model. docs/web.png is
`readme.png` from that folder.
"""

import base64
import os
import sys
from contextlib import closing
from itertools import product
from pathlib import Path

from tests.support import wait_for
from tests.support.agents import Hosts
from tests.support.browser import DESK, PHONE, chromium, scrolls_sideways
from tests.support.runs import awaited, write_team
from tests.support.terminals import TmuxServer
from tests.support.web import Web
from tests.support.world import World

LISTS = {"needs": "/"} | {name: f"/{name}" for name in ("runs", "members", "tasks", "conversation")}
DETAILS = {
    "run": "/runs/1",
    "run-failed": "/runs/2",
    "diff": "/runs/1/diff?path=export.py",
    "member": "/members/Dev",
    "transcript": "/members/Lead/transcript?run=1&swarm=cli",
    "refused": "/runs/99",
}
BEFORE = '''import csv
import sys


def export(rows):
    """Write the rows to standard output."""
    csv.writer(sys.stdout).writerows(rows)
'''
AFTER = '''import csv
import json
import sys


def export(rows, as_json=False):
    """Write the rows to standard output."""
    if as_json:
        json.dump([row._asdict() for row in rows], sys.stdout, indent=2, ensure_ascii=False)
    else:
        csv.writer(sys.stdout).writerows(rows)
'''
ANSWER = "export now takes --json, and prints one array. CSV is still the default. Both are tested."


def builder(name, work, then):
    script = (
        f"cat >/dev/null; swarm task claim >claimed || exit 0; rm claimed; {work}; git add .; "
        f"git commit -qm {name}; {then}; echo Committed."
    )
    return {"name": name, "worktree": True, "command": ["sh", "-c", script]}


def finish_two_runs(world, hosts):
    steps = iter(
        [
            {"RUN": "swarm task add 'Add the flag' --to Coder"},
            {"RUN": "swarm task add 'Test both formats' --to Tester --after 1"},
            {"SAY": "Coder adds the flag, and then Tester covers both formats."},
        ]
    )
    model = hosts.models["claude"]
    model.react = lambda _: next(steps, {"SAY": ANSWER})
    (world.home / "after").write_text(AFTER)
    write_team(
        world,
        {"name": "Lead", "allowed_tools": ["Bash"]},
        builder("Coder", "sleep 4; cp ~/after export.py", "swarm task done 1"),
        builder("Tester", "sleep 2; seq 24 >test_export.py", "swarm task done 2"),
        name="cli",
        entry="Lead",
        check="python -m compileall -q export.py",
    )
    world.swarm("run", "--detach", "--prompt", "Add a --json flag to the export command.")
    awaited(world, 1)
    model.react = lambda _: None
    write_team(world, {"name": "Dev", "command": ["sh", "-c", "sleep 1; exit 7"]}, name="docs")
    world.run("swarm", "run", "--prompt", "Bring the manual up to date with the new flag.")


def leave_a_team_waiting(world, hosts):
    world.swarm("install", "--host", "claude")
    world.env["SWARM_NAME"] = "ridge"
    lead, tester = (world.member(name, "ridge") for name in ("Lead", "Tester"))
    dev = hosts.start("claude", TmuxServer(world).open()).join("Dev")
    lead.set_status("coordinating the auth rewrite")
    tester.set_status("setting up fixtures")
    task = lead.tasks.add("Rotate refresh tokens", body="Issue a new token at each refresh.")
    lead.tasks.add("Cover token expiry", to="Tester", after=[task.id])
    tester.tasks.comment(task.id, "Expiry is checked in Session.is_live().")
    tester.tasks.done(tester.tasks.claim(tester.tasks.add("Add fixtures").id).id)
    dev.run(f"swarm task claim {task.id}")
    asked = tester.send("Lead", "Old tokens stay valid for 60 s after rotation. Keep that?")
    lead.reply(asked.id, "Yes: mobile clients retry with the old one.")
    world.person_bus(swarm="ridge").send("Lead", "Please leave the public API as it is.")
    dev.say("ASK{{npm install jose@5}}")
    wait_for(lambda: world.json("alerts"))
    options = "--option", "7 days", "--option", "30 days", "--timeout", "0"
    world.run("swarm", "ask", "Human", "How long should a session last?", *options, "--as", "Lead")
    return {"task": f"/tasks/{task.id}"}


def photograph(pages, views, folder, stage):
    for (name, path), (page, base) in product(views.items(), pages):
        page.goto(base + path)
        width = page.viewport_size["width"]
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            is_long = name.startswith("run-") or name == "run"
            page.screenshot(path=folder / f"{stage}-{name}-{width}-{scheme}.png", full_page=is_long)
        if scrolls_sideways(page):
            print(f"{name} scrolls sideways at {width} pixels")


def photograph_trouble(world, pages, folder):
    """A form that is open, an answer that comes too late, and a page that has been turned off."""

    def photograph_each(name):
        for page, _ in pages:
            page.screenshot(path=folder / f"{name}-{page.viewport_size['width']}.png")

    for page, base in pages:
        page.goto(f"{base}/runs")
        page.get_by_text("Start a run").click()
    photograph_each("start")
    for page, base in pages:
        page.goto(f"{base}/")
        page.get_by_label("Write an answer").fill("Two weeks")
    approval, question = world.json("alerts")
    world.person("deny", str(approval["id"]))
    world.person("reply", str(question["message"]), "7 days")
    for page, _ in pages:
        page.locator(".outcome").nth(1).wait_for()
        page.get_by_role("button", name="Send").click()
        page.locator(".refusal:not(:empty)").wait_for()
    photograph_each("late")
    world.person("web", "--off")
    for page, _ in pages:
        page.locator("#connection:not(:empty)").wait_for()
    photograph_each("lost")


def photograph_for_readme(browser, phone, base, folder):
    """Three views of a phone, side by side."""
    pictures = ""
    for path, scheme in (("/", "light"), ("/runs/1", "light"), (DETAILS["diff"], "dark")):
        phone.emulate_media(color_scheme=scheme)
        phone.goto(base + path)
        picture = base64.b64encode(phone.screenshot()).decode()
        style = "margin:8px;border:1px solid #999;border-radius:18px"
        pictures += f'<img style="{style}" src="data:image/png;base64,{picture}">'
    page = browser.new_page(viewport={"width": 3 * 408, "height": 862})
    page.set_content(f'<body style="margin:0;display:flex">{pictures}')
    page.screenshot(path=folder / "readme.png", omit_background=True)


def main(folder):
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with closing(World()) as world:
        os.environ.clear()
        with chromium() as browser:
            os.environ.update(world.env)
            os.chdir(world.project)
            hosts = Hosts(world)
            hosts.models["claude"].name = "claude-sonnet-4-5"
            world.commit({"export.py": BEFORE, ".gitignore": "__pycache__\nswarm.toml\nclaimed\n"})
            web = Web(world)
            pages = [browser.new_page(**screen) for screen in (PHONE, DESK)]
            pages = [(page, web.pair(page)) for page in pages]
            photograph(pages, LISTS, folder, "empty")
            finish_two_runs(world, hosts)
            found = leave_a_team_waiting(world, hosts)
            photograph(pages, LISTS | DETAILS | found, folder, "full")
            photograph_for_readme(browser, *pages[0], folder)
            photograph_trouble(world, pages, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
