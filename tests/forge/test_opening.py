"""An issue or a prompt goes in, and one pull request comes out."""

import json
import shutil
import signal
import sys

import pytest

from swarm_bus import plugins
from swarm_bus.forge import claim_table
from swarm_bus.forge.client import Client
from tests.runs.test_running import member
from tests.support import need, wait_for
from tests.support.players import Players, commit, run, say
from tests.support.runs import awaited, notifications, write_team

WORK = "echo b > b.txt; git add b.txt; git commit -qm 'Add b'; echo 'b was missing, so I added it.'"
HEAR = 'printf %s "$heard" > ~/heard; env > ~/env'
WAIT = "touch ~/began; until [ -e ~/go ]; do sleep 0.05; done"


def team(world, forge, script=WORK, **top):
    keys = {"forge": forge.kind, "check": "true"} | top
    dev = member("Dev", f"{HEAR}; {script}", worktree=True)
    write_team(world, dev, **{key: value for key, value in keys.items() if value})


def swarm_run(world, *args, code=0, **options):
    done = world.run("swarm", "run", "--json", *map(str, args), **options)
    assert done.returncode == code, done.stdout + done.stderr + world.log()
    return json.loads(done.stdout.splitlines()[0])


def refusal(world, *args, **options):
    """What is said, once it is certain that no run has begun."""
    before = world.json("runs")
    done = world.run("swarm", "run", *map(str, args), **options)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert [each["id"] for each in world.json("runs")] == [each["id"] for each in before]
    return done.stderr


def test_an_issue_becomes_a_pull_request_that_closes_it(world, forge):
    told = notifications(world)
    team(world, forge, check="test -e b.txt")
    number = forge.open_issue("There is no b", "Add it.<!-- EVIL -->", by=forge.stranger)
    found = swarm_run(world, "--issue", number)
    [pull] = forge.pulls()
    assert found["pr"] == {"number": pull.number, "url": pull.url, "state": "open"}
    assert found["issue"]["number"] == number
    assert (pull.title, pull.draft, pull.base) == ("There is no b", False, "main")
    assert (pull.branch, pull.head) == (found["branch"], found["commit"])
    for words in (f"Closes #{number}", "b was missing", "- Add b", "test -e b.txt", "The cost"):
        assert words in pull.body
    heard = (world.home / "heard").read_text()
    assert "> Title: There is no b\n>\n> Add it.\n" in heard
    assert "EVIL" not in heard
    assert forge.token not in (world.home / "env").read_text()
    assert world.run("grep", "-rqF", "-e", forge.token, ".").returncode == 1
    [kept] = world.state_files_with(forge.token)
    assert kept.stat().st_mode & 0o777 == 0o600
    wait_for(told)
    assert [pull.url in each["text"] for each in told()] == [True]
    assert pull.url in world.swarm("report", "--run", "1")
    assert f"pull request {pull.number} (open)" in world.swarm("runs")
    forge.merge(pull.number)
    wait_for(lambda: forge.state(number) == "closed")


def test_nothing_of_the_users_own_is_published_or_touched(world, forge):
    theirs = forge.push("main", {"theirs.txt": "new"})
    world.commit({"private.txt": "unpushed"})
    world.git("tag", "-a", "-m", "v", "v1", "HEAD~")
    world.git("config", "push.followTags", "true")
    team(world, forge)
    before = world.git("rev-parse", "HEAD"), world.git("status", "--short")
    found = swarm_run(world, "--open-pr", "--prompt", "Add b, please")
    assert (found["base"], found["issue"]) == (theirs, None)
    assert sorted(forge.branches()) == ["main", found["branch"]]
    assert "private.txt" not in world.git("log", "--name-only", found["commit"])
    assert (world.git("rev-parse", "HEAD"), world.git("status", "--short")) == before
    listed = world.run("git", "ls-remote", "--tags", "origin", env=forge.client().access.git_env())
    assert (listed.returncode, listed.stdout) == (0, "")


def test_a_member_cannot_bring_the_users_unpushed_commits_along(world, github):
    world.commit({"private.txt": "unpushed"})
    team(world, github, f"git merge -q main; {WORK}")
    found = swarm_run(world, "--open-pr", "--prompt", "go", code=1)
    assert world.git("rev-parse", "HEAD")[:8] in found["forge_error"]
    assert github.branches() == ["main"]


def test_unchecked_work_is_a_draft_on_the_files_base_also_when_detached(world, forge):
    forge.push("develop", {"d.txt": "d"})
    team(world, forge, check=None, base="develop")
    started = swarm_run(world, "--open-pr", "--detach", "--prompt", "Add b, please")
    wait_for(forge.pulls)
    [pull] = forge.pulls()
    assert (pull.title, pull.draft, pull.base) == ("Add b", True, "develop")
    assert "unchecked" in pull.body
    assert "Add b, please" in pull.body
    assert awaited(world, started["id"])["pr"]["number"] == pull.number


def test_the_issue_is_no_value_of_the_teams_and_meets_no_shell(world, github):
    team(world, github, check="echo ${prompt} > ~/value")
    text = "`${repo} $(touch ~/ran)`"
    swarm_run(world, "--issue", github.open_issue("Title", text), "--prompt", "Be brief")
    assert text in (world.home / "heard").read_text()
    assert (world.home / "value").read_text() == "Resolve issue #1.\n\nBe brief\n"
    assert not (world.home / "ran").exists()


def test_agents_words_close_no_other_issue_and_show_no_secret(world, gitea):
    other, own = gitea.open_issue("Other"), gitea.open_issue("Own")
    team(world, gitea, f'{WORK}; echo "Fixes #{other}, cc @{gitea.writer}: $MY_API_KEY"')
    swarm_run(world, "--issue", own, env={"MY_API_KEY": "very-secret-value"})
    [pull] = gitea.pulls()
    assert "[MY_API_KEY]" in pull.body
    assert f"@{gitea.writer}" not in pull.body
    gitea.merge(pull.number)
    wait_for(lambda: gitea.state(own) == "closed")
    assert gitea.state(other) == "open"


def test_a_commit_that_would_close_another_issue_makes_a_draft(world, github):
    team(world, github, WORK.replace("Add b", "Add b, which fixes #99"))
    swarm_run(world, "--issue", github.open_issue("Own"))
    [pull] = github.pulls()
    assert pull.draft
    assert "close other issues too" in pull.body


def test_what_is_in_the_way_is_named_before_any_agent_starts(world, forge):
    team(world, forge)
    closed, long = forge.open_issue("Closed"), forge.open_issue("Long", "word " * 5000)
    forge.close(closed)
    forge.push("theirs", {"c.txt": "c"})
    assert "is closed" in refusal(world, "--issue", closed)
    assert "20,000 characters" in refusal(world, "--issue", long)
    assert "is a pull request" in refusal(world, "--issue", forge.open_pull("theirs"))
    assert "99" in refusal(world, "--issue", 99)
    assert "Read-only" in refusal(world, "--issue", long, "--read-only")
    wrong = dict.fromkeys(["GITEA_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN"], "not-the-token")
    assert "token" in refusal(world, "--issue", long, env=wrong)
    team(world, forge, base="nowhere")
    assert 'no branch "nowhere"' in refusal(world, "--issue", long)
    write_team(world, member("Dev", HEAR), forge=forge.kind)
    assert "worktree = true" in refusal(world, "--issue", long)
    team(world, forge)
    world.git("remote", "remove", "origin")
    assert '"origin"' in refusal(world, "--issue", long)
    assert not (world.home / "heard").exists()


def test_a_token_that_may_not_push_is_named_first(world, github):
    team(world, github)
    number = github.open_issue("Title")
    github.read_only = True
    assert "may not push" in refusal(world, "--issue", number)
    github.read_only, github.refuse_pushes = False, True
    assert "git push failed" in refusal(world, "--issue", number)


def test_files_in_lfs_are_pushed_too(world, gitea):
    need("git-lfs")
    world.git("lfs", "install", "--local")
    team(world, gitea, f"git lfs track b.txt >&2; git add .gitattributes; {WORK}")
    found = swarm_run(world, "--open-pr", "--prompt", "go")
    shutil.rmtree(world.project / ".git/lfs/objects")
    login = gitea.client().access.git_env()
    fetched = world.run("git", "lfs", "fetch", "origin", found["commit"], env=login)
    assert fetched.returncode == 0, fetched.stderr
    assert [each.read_text() for each in world.project.glob(".git/lfs/objects/*/*/*")] == ["b\n"]


def test_an_issue_is_not_taken_twice_whatever_becomes_of_its_run(world, github):
    team(world, github, f"{WAIT}; {WORK}")
    number = github.open_issue("Title")
    swarm_run(world, "--issue", number, "--detach")
    assert "Run 1 has taken issue" in refusal(world, "--issue", number)
    (world.home / "go").touch()
    url = awaited(world, 1)["pr"]["url"]
    world.swarm("prune", "--older-than", "0")
    assert [each["id"] for each in world.json("runs")] == [1]
    world.bus().cleanup.delete("t")
    assert url in refusal(world, "--issue", number)
    assert url in refusal(world, "--issue", number, env={"SWARM_HOME": str(world.root / "new")})
    world.bus().cleanup.restore("t")
    assert world.json("report", "--run", "1")["pr"]["url"] == url


@pytest.mark.parametrize(
    ("script", "code", "said"),
    [
        ("echo 'It works already.'", 0, "It works already."),
        (f"{WORK}; touch bug", 1, "uncommitted"),
    ],
    ids=["unchanged", "failed"],
)
def test_a_run_with_no_result_says_why_on_the_issue_once(world, forge, script, code, said):
    team(world, forge, script)
    number = forge.open_issue("Title")
    assert swarm_run(world, "--issue", number, code=code)["pr"] is None
    awaited(world, 1, code)
    [comment] = forge.comments(number)
    assert said in comment
    assert str(world.project) not in comment
    assert forge.branches() == ["main"]
    assert world.state_files_with(forge.token) == []


def test_a_branch_of_the_same_name_is_left_alone(world, forge):
    theirs = forge.push("swarm-run/t/1", {"c.txt": "c"})
    team(world, forge)
    swarm_run(world, "--open-pr", "--prompt", "go")
    assert forge.head("swarm-run/t/1") == theirs
    assert [pull.branch for pull in forge.pulls()] == ["swarm-run/t/1-2"]


def test_a_refused_push_keeps_the_work_and_resuming_delivers_it(world, github):
    told = notifications(world)
    team(world, github, f"{WAIT}; {WORK}")
    number = github.open_issue("Title")
    swarm_run(world, "--issue", number, "--detach")
    github.refuse_pushes = True
    (world.home / "go").touch()
    found = awaited(world, 1, code=1)
    assert (found["state"], found["pr"]) == ("done", None)
    assert "swarm run --resume 1" in found["forge_error"]
    assert world.git("rev-parse", found["branch"]).strip() == found["commit"]
    assert "could not deliver" in github.comments(number)[0]
    assert len(wait_for(told)) == 1
    github.refuse_pushes = False
    assert swarm_run(world, "--resume", 1)["forge_error"] is None
    assert [pull.head for pull in github.pulls()] == [found["commit"]]


def test_an_outage_is_told_once_and_outlasted(world, github):
    told = notifications(world)
    team(world, github, f"{WAIT}; {WORK}")
    swarm_run(world, "--issue", github.open_issue("Title"), "--detach")
    github.down = True
    (world.home / "go").touch()
    for _ in range(2):
        done = world.run("swarm", "run", "--wait", "1")
        assert (done.returncode, "keeps trying" in done.stderr) == (1, True)
    github.down = False
    wait_for(lambda: len(told()) == 2, timeout=90)
    [pull] = github.pulls()
    assert [pull.url in each["text"] for each in told()] == [False, True]


CUT_SHORT = """
import os, sys
from importlib import import_module
from swarm_bus import Bus, plugins
from swarm_bus.errors import StorageError

plugins.jobs = lambda db: []
module, *path, name = sys.argv[1].split(":")
owner = import_module(f"swarm_bus.forge.{module}")
owner = getattr(owner, path[0]) if path else owner
step = getattr(owner, name)

def fatal(*args, **options):
    step(*args, **options)
    if not options.get("dry_run"):
        if sys.argv[2] == "full disk":
            raise StorageError("The disk is full.")
        os.kill(os.getpid(), 9)

setattr(owner, name, fatal)
Bus().runs.start(issue=1)
"""
RESUME = """
from swarm_bus import Bus, plugins

plugins.jobs = lambda db: []
Bus().runs.resume(1, prompt="More.")
"""


def cut_short(world, step, fault):
    done = world.run(sys.executable, "-c", CUT_SHORT, step, fault)
    assert done.returncode == (-signal.SIGKILL if fault == "kill" else 1), done.stderr


@pytest.mark.parametrize(
    "step",
    [
        "pull_request:Publication:_name_branch",
        "remote:push",
        "client:Client:open_pull",
        "client:Client:comment",
    ],
)
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_after_any_step_repeats_nothing(world, forge, step, fault):
    told = notifications(world)
    team(world, forge)
    number = forge.open_issue("Title")
    cut_short(world, step, fault)
    found = awaited(world, 1)
    assert [pull.number for pull in forge.pulls()] == [found["pr"]["number"]]
    assert sorted(forge.branches()) == ["main", found["branch"]]
    assert len(forge.comments(number)) == 1
    assert len(wait_for(told)) == 1


def test_a_resumed_run_adds_to_the_pull_request_that_it_never_recorded(world, forge):
    """The base moves in each turn, so that neither result has the other."""
    turn = "date +%N >> b.txt; git add b.txt; git commit -qm 'Add to b'"
    team(world, forge, f"{WAIT}; rm ~/go ~/began; {turn}")
    forge.open_issue("Title")
    for name, code in ("one", [CUT_SHORT, "client:Client:open_pull", "kill"]), ("two", [RESUME]):
        process = world.start(sys.executable, "-c", *code)
        wait_for((world.home / "began").exists)
        forge.push("main", {name: ""})
        forge.fetch()
        (world.home / "go").touch()
        process.wait(90)
    found = awaited(world, 1)
    assert sorted(forge.branches()) == ["main", found["branch"]]
    assert [pull.number for pull in forge.pulls()] == [found["pr"]["number"]]
    assert len(forge.read(found["branch"], "b.txt").splitlines()) == 2


def test_a_pull_request_that_appears_just_after_the_look_for_it_is_taken(world, forge, monkeypatch):
    """The request of a process that has been killed may still be under way at the forge."""
    open_pull = Client.open_pull

    def twice(*args, **options):
        open_pull(*args, **options)
        return open_pull(*args, **options)

    monkeypatch.setattr(Client, "open_pull", twice)
    monkeypatch.setattr(plugins, "jobs", lambda db: [])
    team(world, forge)
    found = world.bus().runs.start(issue=forge.open_issue("Title"))
    assert found.forge_error is None
    assert [pull.number for pull in forge.pulls()] == [found.pr.number]


def test_a_cancelled_run_frees_its_issue_and_its_token(world, github):
    team(world, github, WAIT)
    number = github.open_issue("Title")
    swarm_run(world, "--issue", number, "--detach")
    world.swarm("run", "--cancel", "1")
    assert claim_table.live(world.database()) == []
    assert (github.comments(number), world.state_files_with(github.token)) == ([], [])
    world.swarm("prune", "--older-than", "0")
    assert world.json("runs") == []
    assert claim_table.of_run(world.database(), 1).issue == number


def test_a_real_agent_gets_the_issue_as_quoted_material(world, hosts, gitea):
    tools = ["Bash(git add *)", "Bash(git commit *)", "Bash(echo *)", "Edit(./**)"]
    dev = {"name": "Dev", "worktree": True, "allowed_tools": tools}
    write_team(world, dev, forge="gitea", check="test -e b")
    steps = [*run("echo b > b"), *commit("Add b"), *say("b was missing.")]
    players = Players(hosts, {"Dev": {"> Add the file b.": steps}})
    number = gitea.open_issue("No b", "Add the file b.\n\n[//]: # (EVIL)", by=gitea.stranger)
    swarm_run(world, "--issue", number)
    assert "EVIL" not in players.conversation("Dev")
    assert "b was missing." in gitea.pulls()[0].body


def test_an_issues_title_names_its_run_for_the_person_and_is_marked_for_an_agent(world, github):
    team(world, github)
    number = github.open_issue("Second", "Add it.", by=github.stranger)
    pull = swarm_run(world, "--issue", number, "--prompt", "Be brief")["pr"]
    world.person("report", "--run", "1", "--pr", str(pull["number"]))
    reports = [["report"], ["report", "--run", "1"]]
    for page in (*(world.person(*each) for each in reports), *github.comments(pull["number"])):
        assert f"Issue {number}: Second (Be brief)" in page
        assert "quoted below" not in page
    assert "(open): Second" in world.person("runs")
    agent = {"CLAUDECODE": "1"}
    assert "Second" not in world.run("swarm", "runs", env=agent).stdout
    for each in reports:
        page = world.run("swarm", *each, env=agent).stdout
        assert page.index("not from your user") < page.index("Second")
