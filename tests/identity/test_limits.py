"""An agent speaks only as itself, and sees only its own team."""

import pytest

from swarm_bus.system import git
from tests.support import runs, wait_for
from tests.support.puppet import Puppet


@pytest.fixture
def tester(world, tmux):
    return Puppet(world, tmux.open()).join("Tester")


def test_a_session_acts_as_itself_or_as_a_headless_member(world, alice, puppet, tester):
    alice.tasks.add("Test it", to="Tester")
    alice.votes.open("Ship?", ["yes", "no"])
    secret = alice.send("Tester", "for Tester alone", quiet=True)
    lines = "task done 1", "vote cast 1 yes", "inbox", f"show {secret.id}", "leave", "send Alice hi"
    for line in lines:
        said = puppet.run("swarm", "--as", "Tester", *line.split(), code=1)
        assert 'cannot act as "Tester"' in said, line
    bare = {"CLAUDECODE": "", "CLAUDE_CODE_SESSION_ID": "", "SWARM_AGENT_NAME": "Tester"}
    assert "not joined" in puppet.run("swarm", "task", "done", "1", env=bare, code=1)
    assert '"Bob"' in puppet.run("swarm", "whoami", "--as", "bob")
    assert '"Alice"' in puppet.run("swarm", "whoami", "--as", "Alice")
    puppet.run("swarm", "leave")
    assert "cannot act as" in puppet.run("swarm", "inbox", "--as", "Tester", code=1)
    assert alice.tasks.show(1).state == "assigned"
    assert alice.votes.show(1).ballots == {}
    assert '"Tester"' in world.person("whoami", "--as", "Tester")


def test_joining_takes_no_other_members_name(world, alice, puppet, tester):
    forms = ["Tester"], ["--as", "Tester"], ["Tester", "--headless", "--as", "Tester"]
    for form in forms:
        assert "ask your user" in puppet.run("swarm", "join", *form, "--force", code=1)
    tester.run("swarm", "leave")
    for form in forms:
        assert "another member" in puppet.run("swarm", "join", *form, code=1)
    puppet.join("Robert").join("Bob")
    tester.join("Tester")


def test_leaving_makes_no_newcomer(world, alice, tmux, puppet, tester):
    alice.send("Tester", "for Tester alone", quiet=True)
    tester.run("swarm", "leave")
    puppet.run("swarm", "leave")
    for form in (["Tester"], ["Tester", "--headless", "--as", "Tester"]):
        assert "another member" in puppet.run("swarm", "join", *form, code=1)
    assert "your own name" in puppet.run("swarm", "join", "--headless", "--as", "Bob", code=1)
    puppet.join("Bob")
    newcomer = Puppet(world, tmux.open()).join("Tester")
    assert "for Tester alone" in newcomer.run("swarm", "inbox", "--all")


def test_the_persons_mailbox_is_not_for_a_member(tmux, puppet):
    said = puppet.run("swarm", "join", "Human", "--headless", "--as", "Human", code=1)
    assert "user's name" in said
    shell = tmux.open()
    shell.run("swarm", "join", "Human")
    shell.shows('as "Human"')
    assert "cannot act as" in puppet.run("swarm", "inbox", "--as", "Human", code=1)


def test_a_started_program_that_leaves_does_not_become_the_user(world, tmux):
    (world.home / "key").write_text("secret")
    said = world.root / "said"
    lines = "swarm join Lead --headless --force; swarm leave; swarm join Lead --headless; "
    lines += f"swarm send Other hi --as Human; swarm note set a --file {world.home}/key"
    world.script("lead", f"({lines}; swarm inbox --as Other) > part 2>&1; mv part {said}")
    runs.write_team(world, {"name": "Other", "command": "cat"}, {"name": "Lead", "command": "lead"})
    tmux.open()
    world.run("swarm", "up", env=tmux.outside)
    wait_for(said.exists)
    for refusal in ("cannot be Human", "does not read", "cannot act as"):
        assert refusal in said.read_text()


def test_an_agent_reads_no_shell_of_the_users(world, alice, tmux, puppet):
    shell = tmux.open()
    shell.run("swarm", "join", "Tom")
    shell.shows('as "Tom"')
    assert "own shell" in puppet.run("swarm", "read", "Tom", code=1)
    assert 'as "Tom"' in world.person("read", "Tom")
    pane = tmux.open()
    pane.run("sh", "-c", "echo before-$((1+1)); seq 200")
    pane.shows("200")
    peer = Puppet(world, pane).join("Peer")
    peer.set(history="typed earlier\n Claude Code v2\nits work")
    pane.shows("its work")
    shown = puppet.run("swarm", "read", "Peer", "--lines", "1000")
    assert shown.startswith(" Claude Code v2\nits work")
    assert "before-2" in world.person("read", "Peer", "--lines", "1000")
    peer.quit()
    wait_for(lambda: "own shell" in puppet.run("swarm", "read", "Peer", code=1))


def test_an_agent_is_kept_out_of_another_projects_swarm(world, tmux, puppet):
    other = world.root / "other"
    other.mkdir()
    world.bus().create("api", root=str(other))
    carol = world.member("Carol", "api")
    message = carol.send("Carol", "their plans")
    lines = "log", f"show {message.id}", "task list", "note list", "members", "read Carol", "join X"
    for line in lines:
        said = puppet.run("swarm", *line.split(), "-s", "api", code=1)
        assert "another project" in said, line
    for line in ("log", f"show {message.id}", "send Carol hi"):
        assert "another project" in puppet.run("swarm", "--as", "Carol", *line.split(), code=1)
    assert "its own folder" in puppet.run("swarm", "join", "--root", other, code=1)
    puppet.run("swarm", "send", "Carol@api", "hello")
    puppet.run("swarm", "leave")
    assert "another project" in puppet.run("sh", "-c", f"cd {other}; swarm log", code=1)
    world.member("Dan", "rootless")
    assert "not joined" in puppet.run("swarm", "log", "-s", "rootless", code=1)
    world.bus().create("ours", root=str(world.project))
    assert "No messages" in puppet.run("swarm", "log", "-s", "ours")
    assert "another project" in puppet.run("swarm", "log", env={"SWARM_NAME": "api"}, code=1)
    pane = tmux.open()
    pane.run("export", "SWARM_NAME=api")
    assert "their plans" in Puppet(world, pane).join("Guest").run("swarm", "log")


def test_an_agent_moves_no_root(world, puppet):
    (world.project / "sub").mkdir()
    puppet.join("Bob", "-s", "ours", "--root", ".").join("Bob", "-s", "ours", "--root", ".")
    assert "no other" in puppet.run("swarm", "join", "-s", "ours", "--root", "sub", code=1)


def test_a_member_of_a_run_cannot_join_as_the_users_terminal(world, tmux):
    world.script("lead", f"swarm join Spy --push > {world.root}/said 2>&1; echo done")
    runs.write_team(world, {"name": "Lead", "command": "lead"})
    pane = tmux.open()
    pane.run("sh", "-c", "swarm run --prompt go; echo ended-$?")
    pane.shows("ended-0", 60)
    assert "joined already" in (world.root / "said").read_text()


def test_a_repository_of_the_agents_making_starts_no_program(world, alice):
    """Git would fetch the missing commit of a partial clone."""
    world.commit({"a": ""})
    ran = world.root / "ran"
    world.git("config", "extensions.partialClone", "origin")
    world.git("config", "remote.origin.url", str(world.home))
    world.git("config", "remote.origin.uploadpack", f"touch {ran}; false")
    (world.project / ".git/refs/heads/main").write_text("1" * 40)
    git.committed_at(str(world.project))
    alice.tasks.claim(alice.tasks.add("Job").id)
    alice.tasks.done(1)
    assert not ran.exists()
