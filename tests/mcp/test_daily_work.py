"""Looking things up, and waiting for tasks, through the tools."""

import asyncio
import json

from swarm_bus.bus import BATCH_BYTES
from tests.mcp.test_mcp import with_client


def test_looking_things_up(world, alice, bob):
    async def use(_, call):
        assert (await call("whoami"))["name"] == "Bob"
        assert [each["members"] for each in await call("swarms")] == [2]
        assert [each["body"] for each in await call("log", search="port")] == ["which port?"]
        assert [each["body"] for each in await call("log", limit=1, since=None)] == ["lunch?"]
        assert [each["question"] for each in await call("vote", action="list")] == ["Tabs?"]
        assert "1 to" in await call("read", name="Alice", lines=0)

    alice.votes.open("Tabs?", ["yes", "no"])
    alice.send("Bob", "which port?")
    alice.send("Bob", "lunch?")
    unread = bob.unread()
    with_client(world, use, "--as", "Bob")
    assert bob.unread() == unread


def test_an_attachment_comes_whole_in_pages(world, alice, bob):
    async def use(client, call):
        assert "not text" in await call("attachment", message_id=1, which="b.bin")
        read = ""
        while True:
            arguments = {"message_id": 1, "which": 1, "skip": len(read)}
            page, *more = (await client.call_tool("attachment", arguments)).content
            assert len(page.text.encode()) <= BATCH_BYTES
            read += json.loads(page.text)["text"]
            if not more:
                return read
            assert f"skip={len(read)}" in more[0].text

    text = "".join(f'{number} "é"\n' for number in range(6000))
    (world.project / "a.txt").write_text(text)
    (world.project / "b.bin").write_bytes(b"\xff")
    alice.send("Bob", "see", attach=[world.project / "a.txt", world.project / "b.bin"])
    assert with_client(world, use, "--as", "Bob") == text


def test_filtering_tasks_and_waiting_for_them(world, alice, bob):
    async def use(_, call):
        async def ids(action, **arguments):
            return [task["id"] for task in await call("task", action=action, **arguments)]

        assert await ids("list", mine=True) == [2]
        assert "Time ran out" in await call("task", action="wait", id=1, timeout=0)
        waiting = asyncio.create_task(ids("wait", id=1))
        assert (await call("task", action="edit", id=2, no_deadline=True))["deadline"] is None
        alice.tasks.done(1)
        assert await waiting == [1]
        assert (await ids("list"), await ids("list", state=["done"])) == ([2], [1])

    alice.tasks.claim(alice.tasks.add("hers").id)
    bob.tasks.claim(bob.tasks.add("his", deadline=3600).id)
    with_client(world, use, "--as", "Bob")


def test_a_screen_is_read_unless_it_is_the_users_shell(world, alice, tmux, puppet):
    async def use(_, call):
        assert "own shell" in await call("read", name="Tom")
        assert "its work" in (await call("read", name="Bob"))["text"]

    shell = tmux.open()
    shell.run("swarm", "join", "Tom")
    shell.shows('as "Tom"')
    puppet.set(history=" Claude Code v2\nits work")
    puppet.pane.shows("its work")
    with_client(world, use, "--as", "Alice")


def test_nothing_is_read_from_another_projects_swarm(world, alice):
    async def use(_, call):
        assert "another project" in await call("join", name="Eve", swarm="api")
        assert await call("log") == []
        assert "no message" in (await call("attachment", message_id=sent.id)).lower()

    other = world.root / "other"
    other.mkdir()
    (other / "plans").write_text("theirs")
    world.bus().create("api", root=str(other))
    sent = world.member("Carol", "api").send("Carol", "see", attach=[other / "plans"])
    with_client(world, use)


def test_a_question_with_options(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        await call("ask", to="Human", text="which?", options=["a", "b"], timeout=0)
        return world.bus().alerts.list()

    [alert] = with_client(world, use)
    assert alert.options == ("a", "b")
