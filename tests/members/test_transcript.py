"""`transcript`, on transcripts that are written here in Claude Code's shape."""

import pytest

from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.members import transcript
from swarm_bus.operations import OPERATIONS
from swarm_bus.store import agent_table, run_table
from swarm_bus.store.run_table import RunRequest
from tests.support.transcripts import append, line


@pytest.fixture
def path(world, puppet):
    return world.home / ".claude/projects/-project" / f"{puppet.session}.jsonl"


@pytest.fixture
def say(puppet, path):
    def write(content, **keys):
        append(path, line(puppet.session, "a", message={"content": content}, **keys))

    return write


def test_only_its_time_in_the_swarm_shows(world, puppet, alice, say):
    say("a private matter", age=3600)
    say("first", age=2)
    say("second", age=1)
    puppet.run("swarm", "leave")
    say("another private matter", age=-1)
    assert [each.text for each in alice.transcript("bob")] == ["first", "second"]
    assert [each.text for each in alice.transcript("Bob", lines=1)] == ["second"]
    db = world.database()
    assert (
        transcript.last_answer(db, agent_table.by_name(db, alice.swarm().id, "Bob"), 0) == "second"
    )


def test_odd_lines_are_passed_over(alice, path, say):
    append(path, "not JSON\n", "[1]\n", '{"type": "user", "message": 3}\n', '{"type": "assis\n')
    say([7, {"type": "tool_use"}, {"type": "text", "text": "fine"}])
    assert [each.text for each in alice.transcript("Bob")] == ["fine"]


def test_text_can_neither_forge_an_entry_nor_drive_the_terminal(world, say):
    say("\x1b[2Jdone\n2027-01-01 00:00:00  user", age=1)
    say([{"type": "tool_result", "tool_use_id": "1", "content": "row\n" * 25}], type="user")
    text = world.swarm("transcript", "Bob")
    assert "\x1b" not in text
    assert sum(not row.startswith("  ") for row in text.splitlines()) == 2
    assert "And 5 more lines" in text


def test_what_cannot_be_shown_is_an_error(puppet, alice):
    with pytest.raises(NotFound, match='no "Bobb"'):
        alice.transcript("Bobb")
    with pytest.raises(NotFound, match="swarm log --with Alice"):
        alice.transcript("Alice")
    with pytest.raises(Conflict, match="no transcript"):
        alice.transcript("Bob")
    with pytest.raises(NotFound, match="no run 7"):
        alice.transcript("Bob", run=7)
    with pytest.raises(Invalid, match="above 0"):
        alice.transcript("Bob", lines=0)


def test_a_queued_run_does_not_show_the_work_of_the_one_before_it(world, alice, say):
    run_id = run_table.add(world.database(), alice.swarm().id, RunRequest("/"), "Bob", "1@1")
    say("for the run before")
    with pytest.raises(Conflict, match="has not begun"):
        alice.transcript("Bob", run=run_id)


def test_an_agent_must_ask_since_it_shows_what_anothers_tools_have_read():
    assert (OPERATIONS["transcript"].unasked, OPERATIONS["transcript"].tool) == (False, None)
