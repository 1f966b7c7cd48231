"""Every operation, declared once. Commands, MCP tools, HTTP routes and the allow list come from it.

A new operation is a method of `Bus` or of one of its facades, a function in `cli`, and a row below.
"""

from typing import NamedTuple


class Tool(NamedTuple):
    """An MCP tool that only calls one method of the API. It has its operation's name."""

    method: str
    """Such as "bus:Bus.log", or "work.notes:Notes.get" for `Bus.notes.get`."""
    description: str
    """A model reads this in every session, so keep it short."""
    parameters: str = ""
    """Those of the method's that the tool offers, with the types and defaults they have there."""
    read_only: bool = False


class Operation(NamedTuple):
    name: str
    """That of its command. A command with subcommands, such as `task`, is one operation."""
    module: str
    """The module of `cli` that has the command."""
    unasked: bool = False
    """An agent may use it with no dialog. A host may then run it outside its sandbox, so this is
    never set on what starts programs, deletes for good, installs, serves or registers an endpoint.
    """
    deletes: bool = False
    """It is never offered for a mistyped command, since agents run whatever is suggested."""
    tool: Tool | str | None = None
    """Its MCP tool. A name is that of a method of `mcp.Tools`, which may serve several."""
    http: tuple[str, ...] = ()
    """Its routes under /api/ of `swarm web`. `web/api.py` says what each does."""


_LOG = Tool(
    "bus:Bus.log",
    "Search past mail. party is a sender or recipient, and since is in seconds ago.",
    "party thread search since limit",
    read_only=True,
)
_ATTACHMENT = Tool(
    "bus:Bus.attachment",
    "Read a message's attached text file. which is its name, if there are several.",
    "message_id which",
    read_only=True,
)
_LEAVE = Tool("bus:Bus.leave", "Leave the swarm.")
_WHOAMI = Tool("bus:Bus.whoami", "Your name, swarm and tasks.", read_only=True)
_READ = Tool("bus:Bus.read", "The end of a member's screen.", "name lines previous", read_only=True)
_SWARMS = Tool("bus:Bus.swarms", "List the swarms.", read_only=True)
_MESSAGES = ("POST messages",)

# By the sections of `swarm help --all`.
SECTIONS = {
    "Talk": (
        Operation("send", "messages", unasked=True, tool="send", http=_MESSAGES),
        Operation("broadcast", "messages", unasked=True, tool="send", http=_MESSAGES),
        Operation("ask", "messages", unasked=True, tool="ask"),
        Operation("reply", "messages", unasked=True, tool="reply", http=_MESSAGES),
        Operation("inbox", "messages", unasked=True, tool="inbox"),
        Operation("show", "messages", unasked=True, tool="inbox", http=("POST messages/ID/read",)),
        Operation("attachment", "messages", unasked=True, tool=_ATTACHMENT),
        Operation("log", "history", unasked=True, tool=_LOG),
        Operation("prune", "history", deletes=True),
    ),
    "Channels": (
        Operation("post", "channels", unasked=True, tool="send"),
        Operation("subscribe", "channels", unasked=True, tool="channel"),
        Operation("unsubscribe", "channels", unasked=True, deletes=True, tool="channel"),
        Operation("channels", "channels", unasked=True, tool="channel"),
    ),
    "Work": (
        Operation("task", "tasks", unasked=True, tool="task", http=("GET tasks",)),
        Operation("lease", "leases", unasked=True, tool="lease"),
        Operation("release", "leases", unasked=True, deletes=True, tool="release"),
        Operation("leases", "leases", unasked=True, tool="lease"),
    ),
    "Agreeing": (
        Operation("note", "notes", unasked=True, tool="note"),
        Operation("vote", "votes", unasked=True, tool="vote"),
    ),
    "Alerts": (
        Operation("alerts", "alerts", http=("GET alerts", "POST alerts/ID/answer")),
        Operation("approve", "alerts", http=("POST alerts/ID/approve",)),
        Operation("deny", "alerts", http=("POST alerts/ID/deny",)),
        Operation("web", "web"),
        Operation("phone", "phone"),
    ),
    "Members": (
        Operation("join", "members", unasked=True, tool="join"),
        Operation("leave", "members", unasked=True, deletes=True, tool=_LEAVE),
        Operation("whoami", "members", unasked=True, tool=_WHOAMI),
        Operation("members", "members", unasked=True, tool="members", http=("GET members",)),
        Operation("status", "members", unasked=True, tool="members"),
        Operation("profile", "members", unasked=True, tool="profile"),
        Operation("read", "members", unasked=True, tool=_READ),
    ),
    "Tabs": (
        Operation("spawn", "tabs"),
        Operation("reap", "tabs", deletes=True),
        Operation("rename", "tabs"),
        Operation("move", "tabs"),
        Operation("workspaces", "tabs", unasked=True),
        Operation("rename-workspace", "tabs"),
        Operation("focus", "tabs"),
        Operation("interrupt", "tabs"),
        Operation("restart", "tabs", deletes=True),
        Operation("stop", "tabs", deletes=True),
    ),
    "Teams": (
        Operation("init", "teams"),
        Operation("up", "teams"),
        Operation("down", "teams", deletes=True),
        Operation("watch", "teams", http=("GET events",)),
        Operation("diff", "teams"),
        Operation("merge", "teams"),
        Operation("run", "runs", http=("POST runs", "POST runs/ID/cancel", "POST runs/ID/resume")),
        Operation("runs", "runs", http=("GET runs",)),
        Operation("backlog", "backlog"),
        Operation("report", "runs", http=("GET runs/ID",)),
        # It shows what another's tools have read, which the caller's own host may not allow.
        Operation("transcript", "runs"),
    ),
    "Swarms": (
        Operation("create", "swarms"),
        Operation("swarms", "swarms", unasked=True, tool=_SWARMS, http=("GET swarms",)),
        Operation("delete", "swarms", deletes=True),
        Operation("reset", "swarms", deletes=True),
        Operation("restore", "swarms", deletes=True),
        Operation("import", "swarms"),
    ),
    "Machines": (
        Operation("hub", "cluster"),
        Operation("link", "cluster"),
        Operation("unlink", "cluster", deletes=True),
        Operation("links", "cluster"),
    ),
    "A2A": (
        Operation("discover", "a2a"),
        Operation("register-a2a", "a2a"),
        Operation("unregister-a2a", "a2a", deletes=True),
        Operation("serve", "a2a"),
    ),
    "Set-up": (
        Operation("install", "install"),
        Operation("uninstall", "install", deletes=True),
        Operation("doctor", "install"),
        Operation("mcp", "install"),
        Operation("demo", "install"),
        Operation("completion", "install"),
        Operation("help", "install", unasked=True),
    ),
}
OPERATIONS = {each.name: each for section in SECTIONS.values() for each in section}
UNASKED = [name for name, each in OPERATIONS.items() if each.unasked]
"""The allow list: the commands that swarm lets an agent run with no dialog."""
DAILY = {
    "Talk": ("members", "send", "inbox", "log"),
    "Run a team": ("up", "down", "run", "task"),
    "Keep watch": ("watch", "alerts", "report", "doctor"),
}
"""The commands that a person uses every day, by the sections of `swarm --help`."""
