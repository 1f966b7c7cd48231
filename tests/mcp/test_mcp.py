import asyncio
import json

import mcp


def with_client(world, use, *flags):
    async def run():
        server = mcp.StdioServerParameters(command="swarm", args=["mcp", *flags], env=world.env)
        async with mcp.Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return (
                    result.content[0].text
                    if result.is_error
                    else json.loads(result.content[0].text)
                )

            return await use(client, call)

    return asyncio.run(run())


def test_the_sdks_client_can_do_everything(world, alice):
    async def use(_, call):
        assert "have not joined" in await call("inbox")
        assert [member["you"] for member in await call("join", name="Bob")] == [False, True]
        await call("send", to="*", text="it's `x` $(y)")
        assert alice.inbox()[0].body == "it's `x` $(y)"
        assert 'Did you mean "Alice"' in await call("send", to="Alce", text="hi")
        asked = asyncio.create_task(call("ask", to="Alice", text="port?"))
        assert (await call("members", set_status="asking"))[1]["status"] == "asking"
        while not (questions := alice.inbox()):
            await asyncio.sleep(0.02)
        alice.reply(questions[0].id, "8080")
        assert (await asked)["body"] == "8080"
        alice.tasks.add("job", to="Bob")
        [notice] = await call("inbox")
        assert (await call("task", action="claim"))["owner"] == "Bob"
        assert (await call("task", action="done", id=1, text="ok"))["state"] == "done"
        assert (await call("reply", id=notice["id"], text="done"))["deliveries"][0]["to"] == "Alice"
        assert (await call("lease", paths=["src"]))[0]["holder"] == "Bob"
        assert len(await call("release")) == 1
        await call("leave")

    with_client(world, use)
    assert [member.name for member in alice.members()] == ["Alice"]


def test_attachments(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        sent = await call("send", to="Alice", text="see", attach=[str(path)])
        alice.reply(sent["id"], "seen", attach=[path])
        assert alice.attachment(sent["id"]) == b"1,2"
        assert (await call("inbox"))[0]["attachments"][0]["name"] == "a.csv"

    path = world.project / "a.csv"
    path.write_text("1,2")
    with_client(world, use)


def test_notes(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        assert (await call("note", action="set", key="api", text="one"))["version"] == 1
        assert "version 1" in await call("note", action="set", key="api", text="x", if_version=0)
        assert (await call("note", action="get", key="api"))["text"] == "one"
        await call("note", action="delete", key="api")
        assert await call("note", action="list") == []

    with_client(world, use)


def test_votes(world):
    async def use(_, call):
        await call("join", name="Bob")
        assert (await call("vote", action="open", text="Which?", options=["A", "B"]))["id"] == 1
        await call("vote", action="cast", id=1, text="B")
        assert (await call("vote", action="show", id=1))["winner"] == "B"

    with_client(world, use)


def test_profiles(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        assert (await call("profile", skills=["sql"], capacity=1))["capacity"] == 1
        assert [member["name"] for member in await call("members", skill="sql")] == ["Bob"]
        assert (await call("task", action="add", text="Index", skill="sql"))["owner"] == "Bob"

    with_client(world, use)


def test_channels(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        alice.channels.subscribe("api")
        assert (await call("channel", action="subscribe", name="#api"))["name"] == "api"
        assert (await call("send", to="#api", text="news"))["deliveries"][0]["to"] == "Alice"
        assert (await call("channel", action="read", name="api"))[0]["body"] == "news"
        await call("channel", action="unsubscribe", name="api")
        assert (await call("channel", action="list"))[0]["subscribers"] == ["Alice"]

    with_client(world, use)


def test_a_task_goes_through_review(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        await call("task", action="add", text="job", body="draft", priority=1, to="Alice")
        assert (await call("task", action="edit", id=1, body="spec"))["priority"] == 1
        assert "neither stalled nor gone" in await call("task", action="steal", id=1)
        assert "body" not in (await call("task", action="list"))[0]
        alice.tasks.done(1)
        await call("task", action="comment", id=1, text="why?")
        assert (await call("task", action="reopen", id=1, text="no test"))["owner"] == "Alice"
        alice.tasks.release(1)
        claimed = await call("task", action="claim")
        assert (claimed["body"], claimed["comments"][0]["text"]) == ("spec", "why?")
        assert (await call("task", action="done", id=1))["branch"] == "main"

    world.commit({"a": "1"})
    with_client(world, use)


def test_a_backlog_comes_in_batches(world, alice):
    async def use(client, call):
        await call("join", name="Bob")
        for _ in range(3):
            alice.send("Bob", "x" * 9000)
        return (await client.call_tool("inbox", {})).content

    mail, rest = with_client(world, use)
    assert (len(json.loads(mail.text)), rest.text) == (2, "1 more unread. Call again.")


def test_the_definitions_are_small(world):
    tools = with_client(world, lambda client, _: client.list_tools()).tools
    definitions = [
        {"name": t.name, "description": t.description, "input_schema": t.input_schema}
        for t in tools
    ]
    assert len(tools) <= 19
    assert len(json.dumps(definitions, separators=(",", ":"))) < 2000 * 3  # at 3 characters a token


def test_a_cancelled_wait_takes_no_mail(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        asking = asyncio.create_task(call("ask", to="Alice", text="port?", timeout=600))
        while not alice.inbox():
            await asyncio.sleep(0.02)
        asking.cancel()
        while list(world.state.glob("waits/*")):
            await asyncio.sleep(0.02)
        alice.reply(1, "8080")
        return await call("inbox")

    assert [message["body"] for message in with_client(world, use)] == ["8080"]


def test_a_client_is_never_the_person(world, alice):
    async def use(_, call):
        assert "cannot be Human" in await call("send", to="Alice", text="unjoined")
        await call("join")
        await call("send", to="Alice", text="joined")

    with_client(world, use, "--as", "Human")
    assert [(each.body, each.from_user) for each in alice.inbox()] == [("joined", False)]
