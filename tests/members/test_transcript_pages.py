"""A transcript and the conversation, a page at a time."""

import tracemalloc

import pytest

from swarm_bus.errors import Invalid
from tests.members.test_transcript import path, say  # noqa: F401
from tests.support.transcripts import append, line

# ruff: noqa: F811


def every_page(bus, name):
    pages = [bus.transcript_page(name)]
    while pages[0].earlier:
        pages.insert(0, bus.transcript_page(name, before=pages[0].earlier))
    return pages


def test_the_pages_together_are_the_transcript(alice, puppet, path, say):
    say("a private matter", age=3600)
    for number in range(130):
        call = {"type": "tool_use", "id": f"c{number}", "name": "Bash", "input": f"run {number}"}
        append(path, *[line(puppet.session, "a", message={"content": [call]})] * 2, "not JSON\n")
        say(
            [
                {
                    "type": "tool_result",
                    "tool_use_id": f"c{number}",
                    "content": "é" * 999 + str(number),
                }
            ],
            type="user",
        )
    pages = every_page(alice, "Bob")
    assert len(pages) > 2
    assert [entry for page in pages for entry in page.entries] == alice.transcript("Bob")


def test_a_page_stays_as_it_is_while_the_transcript_grows(alice, say):
    for number in range(150):
        say(f"line {number}")
    cursor = alice.transcript_page("Bob").earlier
    before = alice.transcript_page("Bob", before=cursor)
    say("more")
    assert alice.transcript_page("Bob", before=cursor) == before
    assert [each.text for each in before.entries] == [f"line {number}" for number in range(50)]
    with pytest.raises(Invalid, match="no page"):
        alice.transcript_page("Bob", before="../1")


def test_huge_entries_are_cut_or_named_in_little_memory(world, say):
    world.env["API_TOKEN"] = "hunter2hunter2"
    say("x" * 30_000_000)
    say("hunter2hunter2 " + "y" * 100_000)
    bus = world.bus()
    tracemalloc.start()
    huge, long = bus.transcript_page("Bob").entries
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000
    assert "too large for a page" in huge.text
    assert long.text.startswith("[API_TOKEN] yyy")
    assert long.text.endswith("y…\n(`swarm transcript --json` has all of it.)")


def test_the_conversation_is_paged_and_masked(world, alice):
    world.env["API_TOKEN"] = "hunter2hunter2"
    for body in ("one", "two", "three", "hunter2hunter2"):
        alice.send("Human", body)
    bus = world.bus()
    last = bus.conversation(limit=2)
    first = bus.conversation(before=last.earlier, limit=2)
    bodies = [each.body for each in first.messages + last.messages]
    assert (bodies, first.earlier) == (["one", "two", "three", "[API_TOKEN]"], None)
    assert bus.alerts.unread() == {"default": 4}
