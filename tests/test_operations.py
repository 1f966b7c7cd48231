"""The front ends agree with `operations`, and this says what each lacks on purpose."""

import json
import pkgutil
from concurrent.futures import Future
from importlib import import_module
from operator import attrgetter

import click

import swarm_bus.bus
import swarm_bus.cli
import swarm_bus.mcp
import swarm_bus.web.api
from swarm_bus.cli.parser import cli
from swarm_bus.operations import OPERATIONS, SECTIONS, UNASKED, Operation, Tool
from swarm_bus.util.tool_server import Context
from tests.test_unasked import ACTIONS, COMMANDS, TOOLS

# MCP has nothing that an agent must ask for, since a client allows a server's tools all at once.
# Of the rest, it lacks these.
NO_TOOL = {
    "help": "the tools describe themselves",
    "workspaces": "it serves `move`, for which an agent must ask",
}
NO_PARAMETER = {
    "--file": "a tool's text needs no quoting",
    "--all": "long results come in pages",
    "--headless": "the client's kind decides that",
    "--push": "the server is in no pane of its own",
    "--root": "where a swarm is the default is for the person to say",
    "--force": "so is taking a name that may be in use",
    "--agent": "`members` gives everyone's status",
    "--key": "it is for scripts that retry",
    "--peek": "`log` reads without marking",
    "note history --limit": "long results come in pages",
}
# Flags that a tool has under another name, or as an action.
PARAMETERS = {
    "--set": "set_status",
    "--with": "party",
    "--for": "seconds",
    "--title": "text",
    "--note": "text",
    "--option": "options",
    "--steal": "action",
    "log --channel": "channel.name",
}

# HTTP is for the person away from a terminal, who reads, answers, writes and starts runs.
WITH_ROUTE = (
    "send broadcast reply show task alerts approve deny members watch run runs report swarms"
)
# It lacks the rest of these sections.
NO_ROUTE = {
    "Talk": "`events` has every message",
    "Channels": "they are for members",
    "Work": "so are leases",
    "Agreeing": "and notes and votes",
    "Alerts": "a session must not be able to pair another device",
    "Members": "the person does not join",
    "Tabs": "they need the caller's own terminal",
    "Teams": "they need the caller's own folder",
    "Swarms": "nothing is deleted through a browser",
    "Machines": "they hand out secrets",
    "A2A": "so do these",
    "Set-up": "it changes the agents' settings",
}

NO_METHOD = {
    "serve": "it is a server, with connections of its own",
    "mcp": "so is this",
    "demo": "it is about the command line",
    "completion": "so is this",
    "help": "and this",
}
# Commands whose method has another name, or is on a facade.
METHODS = {
    **{name: f"channels.{name}" for name in ("post", "subscribe", "unsubscribe")},
    **{name: f"alerts.{name}" for name in ("approve", "deny")},
    **{name: f"control.{name}" for name in ("focus", "interrupt", "restart", "stop")},
    **{name: f"links.{name}" for name in ("link", "unlink")},
    **{name: f"{name}.list" for name in ("channels", "alerts", "runs", "links")},
    "status": "set_status",
    "profile": "set_profile",
    "watch": "events",
    "web": "web.start",
    "run": "runs.start",
    "backlog": "backlogs.take",
    "phone": "phone.pair",
    "restore": "cleanup.restore",
    "import": "import_from",
    "hub": "links.run_hub",
}


def subcommands(name):
    return getattr(cli.get_command(None, name), "commands", {})


def test_the_command_line_has_every_operation_and_no_other():
    names = [each.name for each in pkgutil.iter_modules(swarm_bus.cli.__path__)]
    found = {
        (each.name, name)
        for name in names
        for each in vars(import_module(f"swarm_bus.cli.{name}")).values()
        if isinstance(each, click.Command) and each is not cli
        if not any(each in subcommands(group).values() for group in OPERATIONS)
    }
    assert found == {(each.name, each.module) for each in OPERATIONS.values()}


def test_mcp_has_the_operations_that_an_agent_may_use_unasked():
    with_tool = {name for name, each in OPERATIONS.items() if each.tool}
    assert with_tool == set(UNASKED) - set(NO_TOOL)
    for name in with_tool:
        assert set(subcommands(name)) <= set(ACTIONS.get(name, "").split())


def test_mcp_has_their_flags():
    lacking = set()
    for command, use in COMMANDS.items():
        if command in NO_TOOL:
            continue
        operation = OPERATIONS[command.split()[0]]
        own_tool = operation.tool if isinstance(operation.tool, str) else operation.name
        for flag in (word for word in use.inputs.split() if word.startswith("--")):
            key = next((k for k in (f"{command} {flag}", flag) if k in PARAMETERS), None)
            tool, _, name = PARAMETERS.get(key, flag[2:].replace("-", "_")).rpartition(".")
            if name not in TOOLS[tool or own_tool][0].split():
                lacking.add(flag if flag in NO_PARAMETER else f"{command} {flag}")
    assert lacking == set(NO_PARAMETER)


def test_http_has_what_the_person_needs_from_afar():
    with_route = {name for name, each in OPERATIONS.items() if each.http}
    assert with_route == set(WITH_ROUTE.split())
    lacking = {title for title, rows in SECTIONS.items() if not all(row.http for row in rows)}
    assert lacking == set(NO_ROUTE)
    served = {route.name for route in swarm_bus.web.api.routes}
    assert served == {*swarm_bus.web.api._WORK, "GET events"}


def test_the_python_api_has_a_method_for_each_operation(alice):
    def has(path):
        try:
            return callable(attrgetter(path)(alice))
        except AttributeError:
            return callable(getattr(swarm_bus.bus, path, None))

    def paths(name):
        own = METHODS.get(name, name.replace("-", "_"))
        return [f"{name}s.{each}" for each in subcommands(name)] or [own]

    assert {name for name in OPERATIONS if not all(map(has, paths(name)))} == set(NO_METHOD)


def test_one_row_makes_a_tool_of_a_facades_method(world, alice, monkeypatch):
    tool = Tool("work.notes:Notes.get", "Read a note.", "key", read_only=True)
    monkeypatch.setitem(OPERATIONS, "recall", Operation("recall", "notes", tool=tool))
    tools = {}
    monkeypatch.setattr(swarm_bus.mcp.Server, "run", lambda server: tools.update(server._tools))
    swarm_bus.mcp.serve(None, "Alice")
    alice.notes.set("port", "8080")
    result = tools["recall"].call(Context({}, Future()), {"key": "port"})
    assert json.loads(result["content"][0]["text"])["text"] == "8080"
    listed = tools["recall"].definition
    assert listed["description"] == "Read a note."
    assert listed["inputSchema"]["properties"] == {"key": {"type": "string"}}
    assert listed["annotations"]["destructiveHint"]  # as the row does not say that it is unasked
