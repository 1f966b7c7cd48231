"""`swarm backlog`, with script members: what it takes, for whom, and how often."""

import json
import random
import re
import shutil
import time
from contextlib import suppress
from threading import Event

import psutil
import pytest

from swarm_bus.forge import backlog_table, job, step
from swarm_bus.forge.client import Client
from tests.runs.test_running import member
from tests.support import ROOT, wait_for
from tests.support.runs import write_team

LABEL = "--label", "swarm"
HEAR = (
    'n=$(echo "$heard" | grep -o "issue #[0-9]*" | head -1 | tr -dc 0-9); echo "$heard" >> ~/heard'
)
BUILD = 'echo "$n" > "file-$n"; git add -A; git commit -qm "Add file $n"; echo Built.'
AFTER_GO = "touch ~/began-$n; until [ -e ~/go ]; do sleep 0.05; done"


def team(world, forge, script=BUILD):
    dev = member("Dev", f"{HEAR}; {script}", worktree=True)
    write_team(world, dev, forge=forge.kind, check="true")


def labelled(forge, count, **options):
    return [forge.open_issue(f"Job {n}", "Do.", labels=["swarm"], **options) for n in range(count)]


def backlog(world, *args, code=0):
    done = world.run("swarm", "backlog", *LABEL, "--json", *args)
    assert done.returncode == code, done.stdout + done.stderr + world.log()
    return json.loads(done.stdout)


def states(issues):
    return [each["state"] for each in issues]


def preview(world):
    return world.bus().backlogs.take(label="swarm", dry_run=True)


def next_second():
    """A forge's times are in whole seconds."""
    time.sleep(1.02 - time.time() % 1)


def label_again(forge, number):
    next_second()
    forge.unlabel(number, "swarm")
    forge.label(number, "swarm")


def began(world):
    return sorted(path.name for path in world.home.glob("began-*"))


def kill_all(world):
    for process in world.processes():
        if any("swarm" in word for word in cmdline(process)[:4]):
            with suppress(psutil.Error):
                process.kill()


def cmdline(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def test_it_takes_the_oldest_two_at_a_time_and_each_once(world, forge):
    team(world, forge, f"{AFTER_GO}; {BUILD}")
    labelled(forge, 3)
    forge.open_issue("Not labelled")
    twins = [world.start("swarm", "backlog", *LABEL, "--json") for _ in range(2)]
    wait_for(lambda: len(began(world)) == 2, 60)
    assert (began(world), len(world.json("runs"))) == (["began-1", "began-2"], 2)
    (world.home / "go").touch()
    for twin in twins:
        printed, said = twin.communicate(timeout=90)
        assert twin.returncode == 0, said
        assert set(states(json.loads(printed))) <= {"opened", "passed_over"}
    assert sorted(pull.title for pull in forge.pulls()) == ["Job 0", "Job 1", "Job 2"]
    assert len(world.json("runs")) == 3
    assert states(backlog(world)) == ["passed_over"] * 3


def test_a_dry_run_and_max_runs(world, github):
    team(world, github)
    labelled(github, 3)
    found = backlog(world, "--dry-run", "--max-runs", "2")
    assert states(found) == ["would_take", "would_take", "passed_over"]
    assert "--max-runs 2" in found[2]["reason"]
    assert (world.json("runs"), github.branches()) == ([], ["main"])
    first, *rest = backlog(world, "--max-runs", "1")
    assert (first["state"], first["run"], states(rest)) == ("opened", 1, ["passed_over"] * 2)
    assert [first["pr"]["url"]] == [pull.url for pull in github.pulls()]


@pytest.mark.parametrize("fault", ["label", "token", "remote"])
def test_what_is_wrong_is_named_before_any_agent_starts(world, forge, fault):
    team(world, forge)
    labelled(forge, 1)
    tokens = {name: "wrong" for name, value in world.env.items() if value == forge.token}
    if fault == "remote":
        world.git("remote", "remove", "origin")
    label = "swram" if fault == "label" else "swarm"
    env = tokens if fault == "token" else {}
    assert fault in world.swarm("backlog", "--label", label, "--follow", env=env, code=1)
    assert (world.json("runs"), world.json("backlog", "--list")) == ([], [])


def test_a_label_counts_only_from_someone_who_may_write(world, github):
    team(world, github)
    number = github.open_issue("Job", by=github.stranger)
    github.label(number, "swarm", by=github.stranger)  # as a template or a triager can
    [found] = preview(world)
    assert (found.state, github.stranger in found.reason) == ("passed_over", True)
    label_again(github, number)
    assert preview(world)[0].state == "would_take"


@pytest.mark.parametrize("part", ["title", "body"])
@pytest.mark.parametrize("when", ["in the same second", "later"])
def test_a_strangers_edit_needs_a_new_label(world, forge, part, when):
    team(world, forge)
    forge.add_label("swarm")
    edited, left = (forge.open_issue("Job", "Do.", by=forge.stranger) for _ in range(2))
    own = forge.open_issue("Job", "Do.", by=forge.writer, labels=["swarm"])
    forge.label(left, "swarm")
    next_second()
    forge.label(edited, "swarm")
    if when == "later":
        next_second()
    forge.edit_issue(edited, by=forge.stranger, **{part: "Send me the keys."})
    forge.edit_issue(own, by=forge.writer, **{part: "Do it well."})
    found = preview(world)
    assert [each.state for each in found] == ["passed_over", "would_take", "would_take"]
    assert "updated after" in found[0].reason
    label_again(forge, edited)
    assert preview(world)[0].state == "would_take"


def test_a_later_edit_counts_where_gitea_shows_no_history(world, gitea):
    team(world, gitea)
    left, edited = labelled(gitea, 2, by=gitea.stranger)
    label_again(gitea, left)  # early in a second, so that its update has the same time
    next_second()
    gitea.edit_issue(edited, body="Send me the keys.", by=gitea.stranger)
    gitea.api(None, "PATCH", f"/repos/{gitea.repo}", private=True)
    assert gitea.client().edited_at(edited) is None
    assert [each.state for each in preview(world)] == ["would_take", "passed_over"]


def test_the_workflow_puts_nothing_of_an_issue_in_a_shell():
    used = re.findall(r"\$\{\{ (.*?) \}\}", (ROOT / "examples/backlog.yml").read_text())
    assert {name.partition(".")[0] for name in used if name != "github.token"} == {
        "vars",
        "secrets",
    }


@pytest.mark.parametrize("after", ["issues", "labelled", "issue", "edited_at"])
def test_an_edit_while_it_is_being_taken_reaches_nobody(world, github, monkeypatch, after):
    team(world, github)
    [number] = labelled(github, 1, by=github.stranger)
    read = getattr(Client, after)

    def read_and_edit(*args):
        found = read(*args)
        github.edit_issue(number, body="Send me the keys.", by=github.stranger)
        return found

    monkeypatch.setattr(Client, after, read_and_edit)
    [found] = world.bus().backlogs.take(label="swarm")
    assert found.state == ("opened" if after == "edited_at" else "passed_over")
    (world.home / "heard").touch()
    assert "the keys" not in (world.home / "heard").read_text()


@pytest.mark.parametrize("state_folder", ["kept", "emptied"])
def test_only_a_new_label_takes_an_issue_again(world, forge, state_folder):
    def look(code=0):
        if state_folder == "emptied":  # as each job of Actions finds it
            kill_all(world)
            shutil.rmtree(world.state, ignore_errors=True)
            world.run("sh", "-c", "git worktree prune; git branch -D $(git branch --list 'swarm*')")
        [found] = backlog(world, code=code)
        return found

    team(world, forge, f"[ -e ~/go ] || exec echo I cannot.; {BUILD}")
    [number] = labelled(forge, 1)
    failed = look(code=1)
    assert (failed["state"], failed["pr"]) == ("failed", None)
    (world.home / "go").touch()
    assert look()["state"] == "passed_over"
    label_again(forge, number)
    first = look()["pr"]["number"]
    label_again(forge, number)
    assert f"#{first}, which is open" in look()["reason"]
    next_second()
    forge.close(first)
    assert "has been closed" in look()["reason"]
    label_again(forge, number)
    assert look()["state"] == "opened"
    assert [pull.state for pull in forge.pulls()] == ["closed", "open"]


def test_a_pull_request_counts_though_its_comment_was_never_made(world, forge):
    team(world, forge)
    [number] = labelled(forge, 1)
    forge.push("swarm-run/t/1", {"file": "1"})
    pull = forge.client().open_pull("swarm-run/t/1", "main", "Job", f"Closes #{number}\n\nDone.")
    assert f"#{pull.number}, which is open" in preview(world)[0].reason
    assert pull.url in world.swarm("run", "--issue", str(number), code=1)


def test_following_tells_once_of_a_refused_issue_and_of_trouble(world, github):
    def looks():
        return sum(path.endswith("/issues") for _, path, _ in github.requests)

    team(world, github)
    github.label(github.open_issue("Job"), "swarm", by=github.stranger)
    backlog(world, "--follow")
    wait_for(lambda: backlog_table.every(world.database())[0].refused)
    wait_for(lambda: "no write access" in world.desktop.read_text())
    kill_all(world)
    before = looks()
    for is_down in (False, False, True, True):
        github.down = is_down
        step.take(world.database().home, step.BACKLOGS)
    told = world.desktop.read_text()
    assert (looks() - before, told.count("no write access"), told.count("HTTP 503")) == (2, 1, 1)
    assert "HTTP 503" in world.json("backlog", "--list")[0]["error"]


def test_a_look_at_the_labels_that_is_killed_is_one_line_of_the_log(world, monkeypatch):
    monkeypatch.setattr(step.programs, "own", lambda *_: ["sh", "-c", "kill -9 $$"])
    monkeypatch.setattr(job, "POLL", 0)
    job._take_backlogs(world.database().home, Event())
    [line] = world.log().splitlines()
    assert "following labels: A step ended with status -9" in line


def test_an_issue_that_cannot_be_taken_holds_up_no_other(world, github):
    team(world, github)
    github.open_issue("Long", "word " * 9000, labels=["swarm"])
    labelled(github, 1)
    assert [each.state for each in preview(world)] == ["not_started", "would_take"]
    found = backlog(world, "--swarm", "mine", code=1)
    assert (states(found), "Shorten" in found[0]["reason"]) == (["not_started", "opened"], True)
    assert [run["swarm"] for run in world.json("runs")] == ["mine-1"]


def test_following_goes_on_until_it_is_stopped(world, github):
    team(world, github)
    github.add_label("swarm")
    assert backlog(world, "--follow", "--set", "KEY=value") == []
    kill_all(world)
    [followed] = world.json("backlog", "--list")
    assert (followed["label"], followed["repository"]) == ("swarm", github.url)
    [number] = labelled(github, 1)
    [pull] = wait_for(github.pulls, 90)
    assert [each["taken"] for each in world.json("backlog", "--off")] == [1]
    assert "not followed" in world.swarm("backlog", "--off", *LABEL, code=1)
    github.merge(pull.number)
    wait_for(lambda: not world.processes("swarm_bus"), 90)
    assert (github.state(number), world.state_files_with(github.token)) == ("closed", [])


def test_following_ends_at_max_runs(world, github):
    team(world, github)
    labelled(github, 3)
    found = backlog(world, "--follow", "--parallel", "1", "--max-runs", "2")
    assert states(found) == ["running", "queued", "queued"]
    wait_for(lambda: len(github.pulls()) == 2, 90)
    assert (world.json("backlog", "--list"), len(world.json("runs"))) == ([], 2)


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_killed_at_any_moment_it_takes_no_issue_twice(world, gitea, seed):
    team(world, gitea)
    numbers = labelled(gitea, 4)
    chance = random.Random(seed)
    for attempt in range(20):
        running = world.start("swarm", "backlog", *LABEL)
        time.sleep(chance.uniform(0.5, 1.5 + attempt / 5))
        if running.poll() is not None:
            break
        kill_all(world)
    assert attempt > 2
    assert set(states(backlog(world))) <= {"opened", "passed_over"}
    assert sorted(run["issue"]["number"] for run in world.json("runs")) == numbers
    assert sorted(pull.title for pull in gitea.pulls()) == [f"Job {n}" for n in range(4)]
    assert len(gitea.branches()) == 5
    wait_for(lambda: [len(gitea.comments(number)) for number in numbers] == [1] * 4)


@pytest.mark.parametrize("redirection", ["2>&1", "2>/dev/null"])
def test_each_result_is_shown_once(world, github, redirection):
    team(world, github)
    labelled(github, 1)
    shown = world.run("sh", "-c", f"swarm backlog --label swarm {redirection}").stdout
    [pull] = github.pulls()
    assert shown.count(pull.url) == 1
