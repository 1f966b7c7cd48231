"""All that an agent may use with no dialog, and what each can read, write and send.

A new command, flag, tool or action fails here until it is listed. First make sure that:

- it opens a path only through `Bus.open_file`, and writes no file outside the state folder;
- it finds its member and its swarm through `Scope`, which keeps an agent to its own;
- it starts no program that a repository or an argument can name;
- whatever it replaces or deletes can be had back.

Mail reaches the model of its reader, A2A members and linked machines. Tasks, notes, votes and the
roster reach linked machines. `report --pr` can post any of them. "The swarm" is the agent's own.
"""

import asyncio
import re
from typing import NamedTuple

import click
import mcp

from swarm_bus.cli.parser import cli
from swarm_bus.hosts.gemini.commands import READ_ONLY
from swarm_bus.operations import OPERATIONS, UNASKED, Tool


class Use(NamedTuple):
    inputs: str
    reads: str = "nothing"
    writes: str = "nothing"
    sends: str = "nothing"


FILE = "a file that its host lets it read"
TASKS = "the swarm's tasks"
NOTICE = "a notice to the members whom it concerns"
EVERYWHERE = {"--swarm", "--as", "--json"}
"""These choose among the agent's own swarms, and between itself and headless members."""

COMMANDS = {
    "join": Use(
        "NAME --description --headless --push --root --force",
        reads="the roster",
        writes="a swarm, a root in its own folder, a name that is free, and its own tab's title",
    ),
    "leave": Use("", writes="its own membership, tasks and leases", sends=NOTICE),
    "whoami": Use("", reads="its own row"),
    "members": Use("--skill", "the roster", "removes members that are proven dead", NOTICE),
    "status": Use("--set --agent", "the roster", "its own status"),
    "profile": Use("--skills --capacity --mode", "its own row", "its own profile", NOTICE),
    "swarms": Use("", reads="each swarm's name, root, description and number of members"),
    "read": Use("AGENT --lines --previous", reads="an agent's screen in the swarm, masked"),
    "workspaces": Use("", reads="the titles of the terminal's workspaces"),
    "help": Use("NAMES --all"),
    "send": Use("TO TEXT --file --attach --quiet --key", FILE, sends="mail, also to other swarms"),
    "broadcast": Use("TEXT --file --quiet", FILE, sends="mail to the swarm"),
    "ask": Use(
        "TO TEXT --file --timeout --option", f"{FILE}; the reply", sends="mail, or an alert"
    ),
    "reply": Use("MESSAGE_ID TEXT --file --attach --quiet", FILE, sends="mail to the sender"),
    "inbox": Use("--peek --wait --all", "its own mail", "marks that read"),
    "show": Use("MESSAGE_ID", "a message of the swarm", "marks its own read"),
    "log": Use("--with --thread --channel --search --since --limit", "the swarm's mail"),
    "attachment": Use("MESSAGE_ID NAME", reads="a copy in the swarm's mail, to stdout only"),
    "post": Use("CHANNEL TEXT --file --attach", FILE, "a channel", "mail to its subscribers"),
    "subscribe": Use("CHANNEL", writes="a channel, and its own subscription"),
    "unsubscribe": Use("CHANNEL", writes="its own subscription"),
    "channels": Use("", reads="the swarm's channels"),
    "lease": Use("PATHS --for --reason", "whether a path is a folder or a link", "its own leases"),
    "release": Use("PATHS", writes="its own leases"),
    "leases": Use("", reads="the swarm's leases"),
    "task add": Use(
        "TITLE --body --file --to --skill --after --priority --deadline", FILE, TASKS, NOTICE
    ),
    "task list": Use("--mine --state --all", TASKS),
    "task show": Use("TASK_ID", TASKS),
    "task history": Use("TASK_ID", TASKS),
    "task wait": Use("TASK_IDS --timeout", TASKS),
    "task edit": Use(
        "TASK_ID --title --body --file --priority --deadline --no-deadline", FILE, TASKS, NOTICE
    ),
    "task comment": Use("TASK_ID TEXT --file", FILE, TASKS, NOTICE),
    "task after": Use("TASK_ID EARLIER --drop", TASKS, TASKS, NOTICE),
    "task claim": Use("TASK_ID --steal", TASKS, "a task that is free or has stalled", NOTICE),
    "task reject": Use("TASK_ID REASON", TASKS, "its own task", NOTICE),
    "task release": Use("TASK_ID", TASKS, "its own task", NOTICE),
    "task handoff": Use("TASK_ID AGENT", TASKS, TASKS, NOTICE),
    "task done": Use(
        "TASK_ID --note", "the current folder's commit, branch and state", "its own task", NOTICE
    ),
    "task cancel": Use("TASK_ID", TASKS, TASKS, NOTICE),
    "task reopen": Use("TASK_ID REASON", TASKS, TASKS, NOTICE),
    "note set": Use("KEY TEXT --file --if-version", FILE, "a note's next version"),
    "note delete": Use("KEY --if-version", writes="a note, whose versions stay"),
    "note get": Use("KEY", "the swarm's notes"),
    "note history": Use("KEY --limit", "the swarm's notes"),
    "note list": Use("", "the swarm's notes"),
    "vote open": Use("QUESTION --option --quorum --timeout", writes="a vote", sends=NOTICE),
    "vote cast": Use("VOTE_ID OPTION", writes="its own ballot", sends=NOTICE),
    "vote show": Use("VOTE_ID", "the swarm's votes"),
    "vote list": Use("", "the swarm's votes"),
}

# Each tool's parameters, and the commands whose work it does. It can do no more than those.
TOOLS = {
    "join": ("name swarm description", "join, members"),
    "leave": ("", "leave"),
    "whoami": ("", "whoami"),
    "swarms": ("skip", "swarms"),
    "read": ("name lines previous skip", "read"),
    "log": ("party thread search since limit skip", "log"),
    "attachment": ("message_id which skip", "attachment"),
    "members": ("set_status skill skip", "members, status"),
    "profile": ("skills capacity mode", "profile"),
    "send": ("to text quiet attach", "send, broadcast, post"),
    "ask": ("to text timeout options", "ask"),
    "reply": ("id text quiet attach", "reply"),
    "inbox": ("wait id", "inbox, show"),
    "channel": ("action name limit skip", "channels, log, subscribe, unsubscribe"),
    "task": (
        "action id text body to after priority deadline no_deadline skill drop mine state timeout "
        "skip",
        "task",
    ),
    "note": ("action key text if_version skip", "note"),
    "vote": ("action id text options quorum timeout skip", "vote"),
    "lease": ("paths seconds reason skip", "lease, leases"),
    "release": ("paths", "release"),
}
ACTIONS = {
    "channel": "list read subscribe unsubscribe",
    "task": "add list show claim steal done reject release handoff cancel edit comment reopen "
    "after history wait",
    "note": "list get set delete history",
    "vote": "open cast show list",
}


def inputs_of(command, name):
    """Each command under this one, with its arguments and flags."""
    words = [
        word
        for param in command.params
        for word in (param.opts if isinstance(param, click.Option) else [param.name.upper()])
        if EVERYWHERE.isdisjoint(param.opts)
    ]
    if words or not isinstance(command, click.Group):
        yield name, set(words)
    for word, each in getattr(command, "commands", {}).items():
        yield from inputs_of(each, f"{name} {word}")


def test_every_command_and_flag_has_been_examined():
    allowed = UNASKED
    found = dict(each for name in allowed for each in inputs_of(cli.get_command(None, name), name))
    assert found == {name: set(use.inputs.split()) for name, use in COMMANDS.items()}
    assert dict(inputs_of(cli, "swarm")) == {"swarm": {"--version"}}
    assert re.search(r"swarm \((.*?)\)", READ_ONLY.read_text())[1].split("|") == allowed


def test_every_tool_and_parameter_has_been_examined(world):
    async def listed():
        server = mcp.StdioServerParameters(command="swarm", args=["mcp"], env=world.env)
        async with mcp.Client(server) as client:
            return (await client.list_tools()).tools

    found = {tool.name: tool.input_schema["properties"] for tool in asyncio.run(listed())}
    assert {name: set(each) for name, each in found.items()} == {
        name: set(parameters.split()) for name, (parameters, _) in TOOLS.items()
    }
    assert {
        name: set(each["action"]["enum"]) for name, each in found.items() if "action" in each
    } == {name: set(actions.split()) for name, actions in ACTIONS.items()}
    for name, operation in OPERATIONS.items():
        tool = name if isinstance(operation.tool, Tool) else operation.tool
        assert tool is None or name in TOOLS[tool][1].split(", ")
    assert {each for _, like in TOOLS.values() for each in like.split(", ")} <= set(UNASKED)
