"""Secrets are masked wherever swarm shows or posts text, and mail and tasks stay exact."""

import json

import pytest

from swarm_bus.store import tokens
from swarm_bus.util.secrets import Mask, in_variables
from tests.members.test_approvals import Asker
from tests.support import wait_for
from tests.support.github import GitHub
from tests.support.hooked import fire
from tests.support.runs import finish, write_team

KEY = "sk-test-0123456789abcdefghij"


def stored(world):
    """All that is in the database, and so would be in a backup."""
    database = world.database().home.database
    return world.run("cat", database, f"{database}-wal", encoding="latin-1", check=True).stdout


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        *((name, KEY, True) for name in ("KEY", "apiKey", "GH_TOKEN", "PGPASSWORD", "DB_PASS")),
        ("AWS_SECRET_ACCESS_KEY", "12345678", True),
        ("API_KEY", "1234567", False),
        *((name, KEY, False) for name in ("PATH", "PWD", "KEYBOARD", "TOKEN_FILE", "NODE_ENV")),
    ],
)
def test_a_secret_is_known_by_its_name_and_length(name, value, is_secret):
    shown = Mask(in_variables({name: value}))(f"it is {value}.")
    assert shown == f"it is {f'[{name}]' if is_secret else value}."


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"{KEY}{KEY} {KEY}", "[KEY][KEY] [KEY]"),
        (f"│ a {KEY[:9]} │\n│ {KEY[9:]} b │", "│ a [KEY] b │"),
        (f"Bash({KEY[:20]}…)", "Bash([KEY]…)"),
        (f"{KEY}-longer", "[LONG_KEY]"),
        (json.dumps('pa"ss\\word'), '"[PASSWORD]"'),
        ("pg://me:hunter2222@db", "pg://me:[URL_PASSWORD]@db"),
        ("second line", "[PEM_KEY]"),
        (f"{KEY[:5]}\u200b{KEY[5:9]}\xad{KEY[9:]}!", "[KEY]!"),
        (f"{KEY[:14]} is how they start", f"{KEY[:14]} is how they start"),
    ],
)
def test_a_secret_is_found_however_it_is_shown(text, shown):
    env = {"KEY": KEY, "LONG_KEY": f"{KEY}-longer", "PASSWORD": 'pa"ss\\word'}
    env |= {"URL": "pg://me:hunter2222@db", "PEM_KEY": "first line\nsecond line"}
    assert Mask(in_variables(env))(text) == shown


def test_a_request_for_approval_is_masked_and_is_not_posted(world, puppet):
    github = GitHub(world).with_pull_request(7)
    world.swarm("install", "--host", "claude")
    bob = Asker(world, puppet)
    bob.start_hook(env={"API_KEY": KEY}, command=f"deploy --with {KEY}")
    [alert] = wait_for(bob.waiting)
    assert "deploy --with [API_KEY]" in alert.text
    assert KEY not in stored(world)
    alice = world.member("Alice")
    alice.send("Human", "my salary")
    world.start("swarm", "ask", "Human", "my diagnosis?", "--as", "Alice")
    wait_for(lambda: len(alice.alerts.list()) > 1 and "my diagnosis" in world.swarm("report"))
    world.swarm("report", "--pr", "7")
    world.person("deny", str(alert.id))
    [while_open] = github.comments(7)
    world.swarm("report", "--pr", "7")
    for body in (while_open, *github.comments(7)):
        assert "approval" in body
        assert [word for word in ("deploy", "salary", "diagnosis") if word in body] == []


def test_screens_are_masked_while_a_member_runs_and_after(world, tmux):
    script = 'echo "it is $API_KEY"; until [ -e ~/end ]; do sleep 0.1; done; exit 7'
    write_team(world, {"name": "Dev", "command": ["sh", "-c", script], "restart": False})
    with (world.project / "swarm.toml").open("a") as file:
        file.write(f'env.API_KEY = "{KEY}"\n')
    tmux.open()
    world.swarm("up", env=tmux.outside)
    bus = world.bus(swarm="t")
    assert "it is [API_KEY]" in wait_for(lambda: "it is" in (seen := bus.read("Dev")) and seen)
    (world.home / "end").touch()
    wait_for(lambda: [each for each in bus.events(0, timeout=0) if each.type == "exit"])
    assert "it is [API_KEY]" in bus.read("Dev", previous=True)
    assert KEY not in stored(world)


def test_a_report_masks_swarms_own_token_and_mail_and_tasks_stay_exact(world, alice, bob):
    token, _ = tokens.own(world.database().home, "serve")
    alice.tasks.add(f"Use {token}", to="Bob")
    alice.send("Bob", token)
    assert 'Task 1 "Use [token]"' in world.swarm("report")
    assert token not in world.swarm("report", "--json")
    assert token in world.swarm("task", "show", "1")
    assert bob.inbox()[-1].body == token


@pytest.mark.parametrize("output", ["entry", "raw"])
def test_a_run_is_masked_even_for_a_later_command_that_lacks_the_key(world, output):
    github = GitHub(world).with_pull_request(7)
    task = 'swarm task add "Try $API_KEY"; swarm task claim 1; swarm task done 1 --note "$API_KEY"'
    write_team(world, {"name": "A", "command": ["sh", "-c", f'({task}) >&2; echo "is $API_KEY"']})
    done = finish(world, "--prompt", "go", "--output", output, env={"API_KEY": KEY})
    assert "is [API_KEY]" in done.stdout
    assert KEY not in done.stdout + done.stderr
    world.swarm("report", "--run", "1", "--pr", "7")
    world.swarm("report", "--pr", "7")
    for body in github.comments(7):
        assert "Try" in body
        assert KEY not in body
    assert KEY in world.swarm("task", "show", "1")


def test_a_quoted_key_is_still_masked_once_its_members_name_has_passed_on(world, tmux):
    github = GitHub(world).with_pull_request(7)
    script = 'swarm task add "Try $API_KEY"; swarm leave; touch ~/left'
    write_team(world, {"name": "Dev", "command": ["sh", "-c", script], "restart": False})
    with (world.project / "swarm.toml").open("a") as file:
        file.write(f'env = {{ API_KEY = "{KEY}", OTHER_KEY = "never-quoted" }}\n')
    tmux.open()
    world.run("swarm", "up", env=tmux.outside)
    wait_for((world.home / "left").exists)
    world.member("Dev", "t")
    world.swarm("report", "--pr", "7")
    [body] = github.comments(7)
    assert "Try" in body
    assert KEY not in body
    [kept] = world.state.glob("environments/*")
    assert json.loads(kept.read_text()) == {"API_KEY": KEY}
    world.bus(swarm="t").cleanup.reset()
    assert not kept.exists()


def test_a_key_that_no_task_holds_is_stored_nowhere(world):
    write_team(world, {"name": "A", "command": ["sh", "-c", 'echo "bad $API_KEY" >&2; exit 1']})
    done = finish(world, "--prompt", "go", code=1, env={"API_KEY": KEY})
    assert "bad [API_KEY]" in done.stderr
    assert world.state_files_with(KEY) == []


def test_what_setup_wrote_is_without_the_users_own_key(world):
    world.commit({"a": "a"})
    write_team(world, {"name": "A", "command": "cat", "worktree": True}, setup="printenv; false")
    done = world.run("swarm", "up", env={"NPM_TOKEN": KEY})
    assert "NPM_TOKEN=[NPM_TOKEN]" in done.stdout


def test_an_error_that_repeats_the_key_is_stored_without_it(world, puppet):
    world.swarm("install", "--host", "claude")
    said = {"error": "authentication_failed", "last_assistant_message": f"Bad key {KEY}"}
    fire(puppet, "fail", env={"API_KEY": KEY}, **said)
    assert "Bad key [API_KEY]" in stored(world)
    assert KEY not in stored(world)
