"""Counting tokens, on transcripts that are written here in Claude Code's shape."""

import pytest

from swarm_bus.model import Usage
from swarm_bus.store import team_table
from swarm_bus.store.team_table import TeamSettings
from tests.support.hooked import fire
from tests.support.transcripts import append, line


@pytest.fixture
def transcript(world, puppet):
    return world.home / ".claude/projects/-project" / f"{puppet.session}.jsonl"


def test_usage_is_unknown_until_a_reply_is_on_record(world, puppet, alice, transcript):
    assert [member["usage"] for member in world.json("members")] == [None, None]
    append(transcript, 'not JSON, with "usage"\n', '{"usage": 3}\n', '["usage"]\n')
    append(transcript, line(puppet.session, "failed", 0, 0))
    assert alice.member("Bob").usage is None
    cache = {"cache_read_input_tokens": 50, "cache_creation_input_tokens": 5}
    append(transcript, line(puppet.session, "a", cache=cache))
    assert world.json("members")[0]["usage"] == {
        "input": 155,
        "output": 7,
        "cached": 50,
        "cost": None,
    }


def test_a_reply_counts_once_wherever_the_reading_stops(puppet, alice, transcript):
    text = "".join(line(puppet.session, id, output=n) for id, n in [("a", 1), ("a", 9), ("b", 2)])
    for start in range(0, len(text), 70):
        append(transcript, text[start : start + 70])
        usage = alice.member("Bob").usage
    assert usage == Usage(200, 11)


def test_only_what_is_new_is_read_and_what_was_counted_stays(puppet, alice, transcript):
    append(transcript, line(puppet.session, "a"))
    assert alice.member("Bob").usage == Usage(100, 7)
    transcript.write_text(transcript.read_text().replace("100", "900"))
    moved = transcript.parent.rename(transcript.parent.with_name("-worktree")) / transcript.name
    append(moved, line(puppet.session, "b"))
    assert alice.member("Bob").usage == Usage(200, 14)
    moved.unlink()
    assert alice.member("Bob").usage == Usage(200, 14)


def test_copies_and_what_came_before_joining_do_not_count(puppet, alice, transcript):
    append(
        transcript,
        line(puppet.session, "earlier", age=3600),
        line(puppet.session, "branched", forkedFrom={"sessionId": "other"}),
        line(puppet.session, "own"),
    )
    subagents = transcript.with_suffix("") / "subagents"
    append(subagents / "agent-copied.jsonl", line("other", "copied"))
    append(subagents / "agent-own.jsonl", line(puppet.session, "delegated", 10, 1))
    assert alice.member("Bob").usage == Usage(110, 8)


def test_a_conversation_counts_once_under_any_names(world, puppet, alice, transcript):
    append(transcript, line(puppet.session, "a"))
    assert alice.member("Bob").usage == Usage(100, 7)
    puppet.join("Rob")
    assert alice.member("Rob").usage == Usage(100, 7)
    puppet.run("swarm", "leave")
    append(transcript, line(puppet.session, "after leaving"))
    assert world.member("Bob").whoami().usage is None
    assert world.member("Rob").whoami().usage == Usage(100, 7)


def test_usage_comes_back_with_a_restore(world, puppet, alice, transcript):
    append(transcript, line(puppet.session, "a"))
    assert alice.member("Bob").usage == Usage(100, 7)
    transcript.unlink()
    world.swarm("reset")
    world.swarm("restore", "default")
    assert alice.member("Bob").usage == Usage(100, 7)


def test_mail_does_not_continue_a_turn_once_the_tokens_are_spent(world, puppet, alice, transcript):
    world.swarm("install", "--host", "claude")
    team_table.save(world.database(), alice.swarm().id, TeamSettings(max_tokens=107))
    puppet.set(mode="busy")
    assert alice.send("Bob", "one more thing").deliveries[0].reason == "busy"
    append(transcript, line(puppet.session, "a"))
    assert fire(puppet, "stop") == ""
    assert "one more thing" in fire(puppet, "prompt", prompt="the person types")
