"""How a member's program ends, and how it is started again."""

import json
import os
import signal
from unittest import mock

import psutil
import pytest

from swarm_bus.delivery import brief, mailbox, usage
from swarm_bus.errors import Conflict, TransportError
from swarm_bus.launch import exits, spawn
from swarm_bus.launch.conversation import CARRY_ON
from swarm_bus.model import State
from swarm_bus.store import agent_table, team_table
from swarm_bus.terminals.base import OpensTabs
from tests.support import wait_for
from tests.support.drivers import drivers_with
from tests.support.puppet import Puppet
from tests.support.stubs import STUB, started

pytestmark = pytest.mark.usefixtures("stub")

SESSION = "11111111-2222-3333-4444-555555555555"
# As the stub, with a session's file so that it is seen to run where no screen can be read.
REPORTING = """mkdir -p ~/.claude/sessions; echo '{"status": "busy"}' > ~/.claude/sessions/$$.json
exec """


class Dev:
    """A stub that swarm starts as the member Dev."""

    def __init__(self, world):
        self.world, self.db = world, world.database()
        world.script("claude", REPORTING + STUB)
        self.write_team()

    def write_team(self, *lines, prompt="be the tester"):
        table = ["[[agents]]", 'name = "Dev"', "restart = false", f'prompt = "{prompt}"', *lines]
        (self.world.project / "swarm.toml").write_text("\n".join(table))

    def run(self, *command, **options):
        """Run a command that starts Dev, and return its result with the stub's arguments."""
        (self.world.root / "Dev").unlink(missing_ok=True)
        result = self.world.json(*command, **options)
        argv = started(self.world, "Dev")["argv"]
        argv = [
            word for word in argv if not word.startswith(("--mcp-config", "--allowedTools=mcp"))
        ]
        return result[0] if command[0] == "up" else result, argv

    @property
    def agent(self):
        return agent_table.find(self.db, "default", "Dev")

    @property
    def pid(self):
        return int(self.agent.binding.process.partition("@")[0])

    def converse(self, activity=State.IDLE):
        """Leave what a host and its hooks would, after a turn or in one."""
        transcript = self.world.home / f".claude/projects/here/{SESSION}.jsonl"
        transcript.parent.mkdir(parents=True, exist_ok=True)
        transcript.write_text('{"type":"user"}\n')
        agent_table.rebind(self.db, self.agent, self.agent.binding._replace(session=SESSION))
        agent_table.set_activity(self.db, self.agent, activity)

    def kill(self, number=signal.SIGKILL):
        os.kill(self.pid, number)
        return self.ending()

    def ending(self):
        wait_for(lambda: self.world.bus().member("Dev").state == "gone")
        return exits.of(self.db, self.agent)

    def keepers(self):
        """A tmux server has the command of its first tab in its own."""
        tmux = self.world.processes("new-session")
        return [each for each in self.world.processes("launch.keeper") if each not in tmux]


@pytest.fixture
def dev(world):
    return Dev(world)


@pytest.mark.parametrize("terminal", drivers_with(OpensTabs), indirect=True)
def test_a_tab_outlasts_a_crash_and_starts_the_next_agent(world, terminal, dev):
    _, first = dev.run("spawn", "--name", "Dev", "--terminal", terminal.tag, env=terminal.outside)
    [tab] = terminal.panes()
    assert dev.kill()[:3] == ("crashed", "was killed by signal 9", False)
    tab.shows("Dev was killed by signal 9")
    for _ in ("dead", "running"):
        old = dev.pid
        assert dev.run("restart", "dev")[1] == first
        assert [pane.id for pane in terminal.panes()] == [tab.id]
        assert "killed" not in tab.screen()
        assert not psutil.pid_exists(old)
    dev.kill()
    assert world.json("down")["tabs"] == ["Dev"]
    assert not dev.keepers()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("exit 0", "exited"),
        ("kill -INT $$", "exited"),
        ("exit 130", "exited"),
        ("kill -HUP $$", "closed"),
        ("exit 1", "crashed"),
        ("exit 143", "crashed"),
        ("kill -SEGV $$", "crashed"),
    ],
)
def test_only_a_crash_asks_for_a_restart_and_keeps_the_tab(world, tmux, dev, script, cause):
    world.script("claude", f"{STUB}; echo last words; {script}")
    dev.run("spawn", "--name", "Dev", env=tmux.outside)
    dev.db.run("""UPDATE launches SET spec = json_set(spec, '$.restart', json('true'))""")
    agent = dev.agent
    tmux.panes()[0].type("\x04")
    wait_for(lambda: not psutil.pid_exists(int(agent.binding.process.partition("@")[0])))
    ending = exits.of(dev.db, agent)
    assert (ending.cause, ending.should_restart) == (cause, cause == "crashed")
    assert "last words" in world.swarm("read", "Dev", "--previous")
    if cause != "crashed":
        wait_for(lambda: not dev.keepers())


@pytest.mark.parametrize(
    ("command", "restarts"),
    [(["up"], True), (["spawn", "--name", "Dev"], False), (["spawn", "--restart"], True)],
)
def test_who_is_to_restart(world, command, restarts):
    (world.project / "swarm.toml").write_text('[[agents]]\nname = "Dev"')
    world.swarm(*command)
    assert json.loads(world.database().value("SELECT spec FROM launches"))["restart"] is restarts


def test_a_closed_tab_is_no_crash_and_restart_opens_one_beside_the_team(world, tmux, puppet, dev):
    puppet.run("swarm", "spawn", "--name", "Dev")
    tmux.kill(dev.agent.binding.pane.id)
    assert dev.ending().cause == "closed"
    dev.run("restart", "Dev")
    assert tmux.workspace_of(dev.agent.binding.pane.id) == tmux.workspace_of(puppet.pane.id)


def test_a_dead_tab_takes_plain_input_and_passes_none_on(world, tmux, dev):
    dev.run("spawn", "--name", "Dev", env=tmux.outside)
    [tab] = tmux.panes()
    with open(tmux.show(tab.id, "#{pane_tty}"), "w") as tty:
        world.run("stty", "raw", "-echo", stdin=tty, input=None)
        tty.write("\x1b[?1049h\x1b[?1003h\x1b[?25l")
    dev.kill()
    tab.shows("Dev was killed")
    assert tmux.show(tab.id, "#{mouse_any_flag} #{cursor_flag} #{alternate_on}") == "0 1 1"
    tab.type("meant for nobody\r\x04")  # the stub would end on that
    tab.shows("nobody")
    dev.run("restart", "Dev")
    assert tmux.show(tab.id, "#{alternate_on}") == "0"
    assert dev.kill().detail == "was killed by signal 9"
    tab.shows("Dev was killed")
    tab.type("\x03")
    wait_for(lambda: not dev.keepers())


def test_the_last_screen_outlasts_the_member_and_its_tab(world, dev):
    dev.run("up")
    assert "No earlier screen" in world.swarm("read", "Dev", "--previous", code=1)
    screen = world.swarm("read", "Dev")
    dev.kill()
    world.swarm("reap")
    wait_for(lambda: not dev.keepers())
    assert world.swarm("read", "Dev") == screen
    assert "esc to interrupt" in screen


def test_a_restart_keeps_the_membership_and_fresh_drops_only_the_conversation(world, dev, alice):
    dev.run("up")
    dev.converse()
    alice.tasks.add("one", to="Dev")
    world.swarm("--as", "Dev", "lease", "a.txt")
    before, joined_at = alice.latest_event(), dev.agent.joined_at
    assert dev.run("restart", "Dev")[1] == [f"--resume={SESSION}", "--", CARRY_ON]
    result, argv = dev.run("restart", "Dev", "--fresh")
    assert (result["resumed"], argv[0]) == (False, "--")
    assert "name: 1. See `swarm task show ID`.\n\n" in argv[1]
    assert argv[1].endswith("\n\nbe the tester")
    assert (alice.tasks.show(1).owner, len(alice.leases())) == ("Dev", 1)
    assert dev.agent.joined_at == joined_at
    events = [each for each in alice.events(before, timeout=0) if each.type != "state"]
    assert [(each.type, each.data["resumed"]) for each in events] == [
        ("restart", True),
        ("restart", False),
    ]


def test_up_gives_back_the_tasks_that_are_still_open(world, dev, alice, bob):
    dev.run("up")
    for creator in (alice, alice, alice, bob):
        creator.tasks.add("work", to="Dev")
    world.swarm("--as", "Dev", "task", "claim", "1")
    dev.converse()
    world.swarm("down")
    assert {task.state for task in alice.tasks.list()} == {"open"}
    bob.tasks.claim(3)
    bob.inbox()
    assert dev.run("up")[1][-1] == f"{CARRY_ON} These tasks are no longer yours: 3."
    assert [(task.state, task.owner) for task in alice.tasks.list()] == [
        ("claimed", "Dev"),
        ("assigned", "Dev"),
        ("claimed", "Bob"),
        ("assigned", "Dev"),
    ]
    assert [message.body[:6] for message in alice.inbox()] == ["Task 3"]  # the rest is withdrawn
    assert [message.body for message in bob.inbox()] == ['Task 4 "work" is Dev\'s again.']


@pytest.mark.parametrize("end", ["down", "crash"])
def test_up_fresh_gives_back_nothing_then_or_later(world, dev, alice, end):
    dev.run("up")
    dev.converse()
    alice.tasks.add("work", to="Dev")
    world.swarm("down") if end == "down" else dev.kill()
    assert dev.run("up", "--fresh")[1][0] == "--"
    assert len(dev.keepers()) == 1
    world.swarm("down")
    assert dev.run("up")[1][0] == "--"
    assert alice.tasks.show(1).state == "open"


@pytest.mark.parametrize(
    ("activity", "words"), [(State.IDLE, []), (State.BUSY, ["--", CARRY_ON])], ids=["idle", "busy"]
)
def test_only_a_member_with_something_to_do_is_given_a_turn(world, dev, alice, activity, words):
    dev.run("up")
    dev.converse(activity)
    alice.tasks.add("first")
    alice.tasks.add("not ready", to="Dev", after=[1])
    for _ in ("once", "and again, though no hook has run since"):
        world.swarm("down")
        assert dev.run("up")[1] == [f"--resume={SESSION}", *words]


def test_a_team_whose_tokens_are_spent_is_given_no_turn(world, dev):
    dev.run("up")
    dev.converse(State.BUSY)
    settings = team_table.load(dev.db, dev.agent.swarm_id)
    team_table.save(dev.db, dev.agent.swarm_id, settings._replace(max_tokens=0))
    assert dev.run("restart", "Dev")[1] == [f"--resume={SESSION}"]


def test_an_unanswered_question_comes_back_with_the_conversation(world, dev):
    dev.run("up")
    dev.converse()
    for question in ("answered?", "open?"):
        world.swarm("ask", "Human", question, "--as", "Dev", "--timeout", "0", code=3)
    world.person("reply", "1", "yes")
    for flags, questions in [([], [2]), ([], [2]), (["--fresh"], []), ([], [])]:
        dev.converse()
        world.swarm("down")
        assert world.bus().alerts.list() == []
        dev.run("up", *flags)
        assert [alert.message for alert in world.bus().alerts.list()] == questions


def unread_by(dev):
    return [each.body for each in mailbox.messages_of(mailbox.unread(dev.db, dev.agent))]


@pytest.mark.parametrize("flags", [[], ["--fresh"]])
def test_a_new_prompt_waits_while_the_tokens_are_spent(world, dev, flags):
    dev.run("up")
    dev.converse()
    world.swarm("down")
    dev.write_team(prompt="now the docs")
    with mock.patch.object(usage, "is_spent", return_value=True):
        news = []
        world.bus().up(news=news.append)
        assert "has used its max_tokens" in news[0]
        dev.converse()
        world.bus().control.restart("Dev")
    [held] = unread_by(dev)
    assert held.endswith("\n\nnow the docs")

    dev.converse()
    world.swarm("down")
    assert dev.run("up", *flags)[1][-1].endswith("\n\nnow the docs")
    assert unread_by(dev) == []


def test_a_changed_prompt_reaches_the_resumed_member_despite_a_failed_start(world, dev, alice):
    dev.run("up")
    dev.converse()
    alice.tasks.add("work", to="Dev")
    world.swarm("down")
    dev.write_team(prompt="now the docs")
    world.script("claude", "echo cannot load that; exit 1")
    [failed] = json.loads(world.run("swarm", "up", "--json").stdout)
    assert "cannot load that To drop its conversation, add --fresh." in failed["error"]
    world.script("claude", STUB)
    _, argv = dev.run("up")
    assert (argv[0], argv[-1].endswith("\n\nnow the docs")) == (f"--resume={SESSION}", True)
    assert alice.tasks.show(1).owner == "Dev"


@pytest.mark.parametrize(
    ("line", "why"),
    [('agent = "codex"', "was with another program"), ('cwd = ".."', "was in another folder")],
)
def test_a_conversation_that_cannot_go_on_is_begun_afresh(world, dev, line, why):
    dev.run("up")
    dev.converse()
    world.swarm("down")
    dev.write_team(line)
    assert f"afresh, since its conversation {why}" in world.swarm("up")
    assert wait_for(lambda: started(world, "Dev")["argv"][-1].endswith("be the tester"))


def test_no_conversation_is_opened_twice(world, dev):
    dev.run("up")
    dev.converse()
    world.swarm("reap", "--name", "Dev", "--force")
    assert "still runs" in world.swarm("restart", "Dev", code=1)
    assert dev.run("up")[0]["note"] == "its conversation is still open in another tab"


def test_a_name_that_someone_else_has_joined_under_is_not_restarted(world, tmux, dev):
    dev.run("up")
    dev.kill()
    Puppet(world, tmux.open()).join("Dev").quit()
    assert dev.ending().cause == "unknown"
    assert "does not know how" in world.swarm("restart", "Dev", code=1)
    wait_for(lambda: not dev.keepers())


def test_a_restart_that_cannot_start_leaves_the_member_as_it_was(world, tmux, dev):
    dev.run("up", env=tmux.outside)
    pid = dev.pid
    os.rename(world.bin / "claude", world.bin / "moved")
    assert "not on the PATH" in world.swarm("restart", "Dev", code=1)
    assert psutil.pid_exists(pid)
    os.rename(world.bin / "moved", world.bin / "claude")
    tmux.stop()
    dev.ending()
    broken = world.script("tmux", "echo broken >&2; exit 1")
    with pytest.raises(TransportError):
        spawn.restart(dev.db, dev.agent)
    broken.unlink()
    assert dev.ending().cause == "closed"
    world.script("claude", "echo no licence; exit 1")
    assert "no licence" in world.swarm("restart", "Dev", code=1)
    assert dev.ending().cause == "crashed"


def test_two_restarts_at_once_start_one_agent(world, dev):
    dev.run("up")
    dev.kill()
    stale = dev.agent
    spawn.restart(dev.db, stale)
    with pytest.raises(Conflict, match="changed meanwhile"):
        spawn.restart(dev.db, stale)


def test_a_restart_makes_a_cleaned_worktree_again_and_respects_the_cap(world, dev):
    dev.write_team("worktree = true")
    world.commit({"a.txt": "1"})
    folder = dev.run("up")[0]["cwd"]
    world.swarm("down", "--clean")
    world.configure("max_agents = 1")
    world.swarm("spawn", "--name", "Other")
    assert "max_agents" in world.swarm("restart", "Dev", code=1)
    world.swarm("stop", "Other")
    assert dev.run("restart", "Dev", cwd=world.home)[0]["cwd"] == folder
    assert os.listdir(folder)


def test_a_launch_stores_no_secret_and_a_briefing_fits_a_hook(world, dev):
    dev.write_team(prompt="李" * 30_000)
    dev.run("up", env={"ANTHROPIC_API_KEY": "s3cret"})
    assert world.run("grep", "-r", "s3cret", world.state).returncode == 1
    said = brief.in_full(dev.db, dev.agent, "", has_forgotten=True, room=9500)
    assert 9490 < len(said.encode()) <= 9500
    assert said.endswith("李…")
    assert "李" not in brief.in_full(dev.db, dev.agent, "", has_forgotten=False, room=9500)
