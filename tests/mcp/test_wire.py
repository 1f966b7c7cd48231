"""What `swarm mcp` makes of lines and arguments that the SDK's client would not send."""

import json
import sys

from tests.mcp.test_mcp import with_client


def request(number, method, **parameters):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": parameters})


def test_it_goes_on_after_bad_lines_and_loads_no_large_library(world):
    lines = [
        *("{", "[]", "", request(1, "resources/list"), request(2, "tools/call", name="spawn")),
        json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        request("old", "initialize", protocolVersion="2024-11-05"),
        request("new", "initialize", protocolVersion="2999-01-01"),
        request(3, "ping"),
    ]
    argv = sys.executable, "-X", "importtime", "-m", "swarm_bus", "mcp"
    done = world.run(*argv, input="\n".join(lines))
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["error"]["code"] for each in answers[:4]] == [-32700, -32600, -32601, -32602]
    versions = [each["result"]["protocolVersion"] for each in answers[4:6]]
    assert versions == ["2024-11-05", "2025-11-25"]
    assert answers[6:] == [{"jsonrpc": "2.0", "id": 3, "result": {}}]
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert loaded.isdisjoint({"mcp", "pydantic", "asyncio", "httpx"})


def test_a_client_that_hangs_up_ends_its_waits(world, alice):
    wait = request(1, "tools/call", name="inbox", arguments={"wait": 600})
    done = world.run("swarm", "mcp", "--as", "Alice", input=wait)
    assert (done.returncode, done.stdout) == (0, "")


def test_arguments_are_checked(world, alice):
    async def use(_, call):
        await call("join", name="Bob")
        assert '"text" as {"type": "string"}' in await call("send", to="Alice")
        assert '"quiet" as' in await call("send", to="Alice", text="x", quiet="perhaps")
        assert '"action" as' in await call("task", action="destroy")
        assert '"id" as' in await call("task", action="show", id=True)
        assert '"wait" as' in await call("inbox", wait="NaN")
        await call("task", action="add", text="1", to=None)
        assert (await call("task", action="add", text="b", after="[1]"))["blocked_by"] == [1]
        assert (await call("task", action="show", id="1"))["title"] == "1"

    with_client(world, use)
    assert alice.inbox() == []
