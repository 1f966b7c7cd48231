"""What every agent that is run over ACP has to do, shown on the real program and judged by what
its model receives. Each takes seconds to start, so a test follows one member through several steps.
"""

import json
import re

import psutil
import pytest

from swarm_bus.hosts import acp
from tests.support import acp_drivers, runs, wait_for
from tests.support.acp_drivers import COMMANDS
from tests.support.model import USAGE

pytestmark = pytest.mark.agents
AGENTS = [
    pytest.param(kind, marks=() if kind == "qwen" else pytest.mark.thorough) for kind in COMMANDS
]
CONFIG = "wakes = 1000\nretry_after = 3\n"
HOOKED = [kind for kind in COMMANDS if kind != "qwen"]


class Bob:
    """A real agent, and what Alice sees of it."""

    def __init__(self, world, kind):
        self.world = world
        self.kind = kind
        self.row = acp.row_for(kind)
        self.driver = acp_drivers.set_up(world, kind)
        self.model = self.driver.model
        world.configure(CONFIG)

    def write_team(self, **keys):
        member = {"name": "Bob", **acp_drivers.team_keys(self.kind), **keys}
        runs.write_team(self.world, member, name="default")

    def start(self, **keys):
        self.write_team(**{"prompt": "hello"} | keys)
        self.world.person("up", "--terminal", "none")
        self.alice = self.world.member("Alice")
        self.person = self.world.person_bus()
        self.until(self.model.turns)
        self.rests()

    def stop(self):
        self.world.person("down")
        self.until(lambda: not self.world.processes(self.kind))
        self.until(lambda: not self.world.processes("swarm_bus.launch"))

    def until(self, check):
        return wait_for(check, 90, self.story)

    def story(self):
        entries = self.person.transcript("Bob", lines=12)
        return "\n".join([*(entry.text for entry in entries), str(self.seen()), self.world.log()])

    def heard(self):
        return "\n".join(text for turn in self.model.turns() for _, text in turn.fresh)

    def hears(self, text):
        self.until(lambda: text in self.heard())

    def conversation(self):
        """All that its model was last sent."""
        return json.dumps(self.model.turns()[-1].body)

    def seen(self):
        return self.alice.member("Bob")

    def rests(self):
        self.until(lambda: (bob := self.seen()).state == "idle" and not bob.unread)

    def tell(self, text):
        """Send it mail, and wait until it has dealt with that."""
        self.alice.send("Bob", text)
        self.hears(text)
        self.rests()

    def results(self):
        return [text for turn in self.model.turns() for role, text in turn.fresh if role == "tool"]

    def run(self, command):
        before = len(self.results())
        self.tell(f"RUN{{{{{command}}}}}")
        return self.results()[before]

    def alert(self, kind):
        [alert] = self.until(lambda: [one for one in self.person.alerts.list() if one.kind == kind])
        return alert

    def program(self):
        """The process that its runner has started."""
        [program] = psutil.Process(self.seen().pid).children()
        return program


@pytest.fixture(params=AGENTS)
def bob(request, world):
    return Bob(world, request.param)


def check_mail(bob):
    bob.tell("while idle")
    assert "[SWARM from Alice]: while idle [#1]" in bob.heard()
    bob.alice.send("Bob", "HOLD{{}} RUN{{swarm whoami}}")
    bob.hears("HOLD{{}}")
    bodies = [f"part {n}\n\tof the backlog" for n in range(3)]
    for body in bodies:
        assert bob.alice.send("Bob", body).deliveries[0].state == "queued"
    assert bob.seen().state == "busy"
    bob.model.release()
    bob.hears(bodies[-1])
    bob.rests()
    assert 'You are "Bob"' in bob.results()[0]
    assert "No new messages" in bob.run("swarm inbox")
    heard = bob.heard()
    assert [heard.count(body) for body in ["while idle", *bodies]] == [1] * 4
    assert sorted(bodies, key=heard.index) == bodies
    assert heard.count("You have joined swarm") == 1


def test_it_is_briefed_gets_mail_once_and_speaks_as_itself(world, bob):
    bob.start(prompt="--write the tests", persona="You are a tester.")
    first = str(bob.model.turns()[0].fresh)
    for words in ('joined swarm "default" as "Bob"', "You are a tester.", "--write the tests"):
        assert words in first
    check_mail(bob)
    bob.run("swarm send Alice 'all is well'")
    assert [(mail.sender, mail.body) for mail in bob.alice.inbox()] == [("Bob", "all is well")]

    bob.tell("SAY{{the last word}}")
    entries = [(entry.role, entry.text) for entry in bob.person.transcript("Bob")]
    assert any(role == "user" and "while idle" in text for role, text in entries)
    assert any(role == "tool" and "swarm whoami" in text for role, text in entries)
    assert entries[-1] == ("agent", "the last word")
    check_usage(bob)
    bob.stop()


def check_usage(bob):
    calls = len(bob.model.turns())
    expected = (calls * USAGE["input_tokens"], calls * USAGE["output_tokens"])
    usage = bob.seen().usage
    assert (usage and (usage.input, usage.output)) == (expected if bob.row.tokens else None)


@pytest.mark.thorough
@pytest.mark.parametrize("bob", HOOKED, indirect=True)
def test_mail_has_one_route_where_swarm_has_hooked_the_same_program(world, bob):
    world.swarm("install", "--host", bob.kind)
    bob.start()
    check_mail(bob)
    assert sorted(member.name for member in bob.alice.members()) == ["Alice", "Bob"]
    check_usage(bob)
    bob.stop()


def test_a_request_is_allowed_or_denied_and_a_turn_is_interrupted(world, bob):
    bob.start()
    bob.alice.send("Bob", "ASK{{touch allowed}}")
    alert = bob.alert("approval")
    assert "touch allowed" in alert.text
    assert bob.seen().state == "blocked"
    assert not (world.project / "allowed").exists()
    bob.person.alerts.approve(alert.id)
    bob.until((world.project / "allowed").exists)
    bob.rests()

    bob.alice.send("Bob", "ASK{{touch denied}}")
    bob.person.alerts.deny(bob.alert("approval").id, "use the other folder")
    bob.hears("use the other folder")
    bob.rests()

    bob.alice.send("Bob", "HOLD{{}}")
    bob.hears("HOLD{{}}")
    world.person("interrupt", "Bob")
    bob.until(lambda: bob.seen().state == "idle")
    bob.model.gate.release(2)  # mail that it has dropped with the turn goes again
    bob.tell("SAY{{still here}}")
    assert bob.conversation().count("HOLD{{}}") == 1
    assert bob.person.transcript("Bob")[-1].text == "still here"
    assert not (world.project / "denied").exists()
    bob.stop()


def test_its_conversation_outlasts_a_kill(world, bob):
    bob.start(restart=True)
    bob.tell("the password is heron")
    program = bob.program()
    killed = [program, *program.children(recursive=True)]
    program.kill()  # most often a launcher, whose child would live on
    assert not psutil.wait_procs(killed, 30)[1]
    bob.tell("SAY{{back again}}")
    assert bob.conversation().count("the password is heron") == 1
    answer = bob.person.transcript("Bob")[-1].text
    assert answer.endswith("back again")  # Copilot CLI first warns of a model that it does not know
    assert not re.search(r"ack \d", answer)  # which loading has played back
    check_usage(bob)
    bob.stop()


def test_it_does_a_task_in_its_worktree_and_leaves_no_process(world, bob):
    world.commit({"a": "a"})
    steps = iter(
        [
            "swarm task add 'write b' && swarm task claim 1",
            "touch b && git add b && git commit -m 'Add b'",
            "nohup sleep 600 >/dev/null 2>&1 & swarm task done 1",
        ]
    )
    bob.model.react = lambda _: {"RUN": step} if (step := next(steps, None)) else {"SAY": "b done"}
    bob.write_team(worktree=True, autonomous=True)
    assert runs.finish(world, "--prompt", "write b", timeout=180).stdout.strip() == "b done"
    [task] = world.json("task", "list", "--all")
    assert (task["state"], task["owner"]) == ("done", "Bob")
    assert world.git("log", "--all", "--not", "main", "--format=%s") == "Add b\n"
    assert not (world.project / "b").exists()


def test_a_rate_limit_is_not_taken_for_an_answer(world, bob):
    bob.start()
    if bob.row.retries_in_silence:
        world.configure(f"{CONFIG}stall_after = 5\n")
    bob.model.outage = "rate"
    bob.alice.send("Bob", "please review the auth PR")
    bob.until(lambda: bob.seen().state == "failed")
    world.configure(CONFIG)
    bob.model.outage = None
    before = len(bob.model.turns())
    bob.until(lambda: len(bob.model.turns()) > before)
    bob.rests()
    assert bob.conversation().count("please review the auth PR") == 1
    bob.stop()
