"""What the tools say of themselves, and how much they return."""

import json
import re

from swarm_bus.bus import BATCH_BYTES
from tests.mcp.test_mcp import with_client


def test_every_tool_says_that_it_loses_nothing_and_stays_in_the_swarm(world):
    reading = {"whoami", "log", "read", "attachment", "swarms"}
    for tool in with_client(world, lambda client, _: client.list_tools()).tools:
        hints = tool.annotations
        said = hints.read_only_hint, hints.destructive_hint, hints.open_world_hint
        assert said == (tool.name in reading, False, False)


def test_long_lists_come_in_pages(world, alice):
    async def pages(client, tool, **arguments):
        found = []
        while True:
            result = await client.call_tool(tool, {**arguments, "skip": len(found)})
            page, *more = result.content
            assert len(page.text.encode()) <= BATCH_BYTES
            found += json.loads(page.text)
            if not more:
                return found
            assert f"skip={len(found)}" in more[0].text

    async def use(client, _):
        return (
            [each["id"] for each in await pages(client, "task", action="list")],
            [each["key"] for each in await pages(client, "note", action="list")],
            [each["text"] for each in await pages(client, "note", action="history", key="long")],
            [each["name"] for each in await pages(client, "members")],
        )

    keys = [f"{number:0200}" for number in range(100)]
    for key in keys:
        alice.tasks.add(key)
        alice.notes.set(key, "text")
    for letter in "abc":
        alice.notes.set("long", letter * 9000)
    for number in range(30):
        world.member(f"M{number}").set_status("x" * 500)
    tasks, notes, versions, members = with_client(world, use, "--as", "Alice")
    assert (tasks, notes) == (list(range(1, 101)), [*keys, "long"])
    assert versions == [letter * 9000 for letter in "cba"]
    assert members == [each.name for each in alice.members()]


def test_a_list_that_is_too_long_to_read_whole_still_gives_every_record(world, alice):
    async def use(client, _):
        found, hints = [], []
        while len(hints) < 10:
            result = await client.call_tool("note", {"action": "list", "skip": len(found)})
            page, *more = result.content
            found += json.loads(page.text)
            if not more:
                break
            hints.append(more[0].text)
        return [each["key"] for each in found], hints

    keys = [f"{number:03}" for number in range(450)]
    with alice._db.write():
        for key in keys:
            alice.notes.set(key, "text")
    found, hints = with_client(world, use, "--as", "Alice")
    assert found == keys
    assert hints[0].startswith("At least ")
    rest, skip = map(
        int, re.fullmatch(r"(\d+) more. Call again with skip=(\d+).", hints[-1]).groups()
    )
    assert rest + skip == len(keys)


def test_a_channels_long_posts_come_in_pages(world, alice):
    for letter in "abc":
        alice.channels.post("news", letter * 9000)
    arguments = {"action": "read", "name": "news"}
    result = with_client(world, lambda client, _: client.call_tool("channel", arguments))
    page, more = result.content
    assert (len(json.loads(page.text)), more.text) == (2, "1 more. Call again with skip=2.")


def test_the_advice_to_stop_waiting_can_be_followed(world, alice):
    async def use(_, call):
        assert (await call("task", action="after", id=2, after=[1]))["blocked_by"] == [1]
        assert "task after 2 1 --drop" in await call("task", action="claim", id=2)
        await call("task", action="after", id=2, after=[1], drop=True)
        assert (await call("task", action="claim", id=2))["owner"] == "Alice"

    alice.tasks.add("first")
    alice.tasks.add("second")
    with_client(world, use, "--as", "Alice")


def test_a_tasks_earlier_wording(world, alice):
    alice.tasks.edit(alice.tasks.add("job", body="spec").id, body="oops")
    [was] = with_client(world, lambda _, call: call("task", action="history", id=1))
    assert was["body"] == "spec"
