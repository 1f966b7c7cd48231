"""The command lines that start a host: in a terminal, or as one process for each turn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from swarm_bus.hosts.base.events import Kind
from swarm_bus.operations import OPERATIONS
from swarm_bus.system import programs

SERVER = "swarm"
"""The name under which a session gets swarm's MCP server."""
TOOLS = sorted(
    {op.tool if isinstance(op.tool, str) else op.name for op in OPERATIONS.values() if op.tool}
)


class OutsidePaths(NamedTuple):
    """What an agent needs outside its folder, by full paths."""

    writable: Sequence[str]
    """Folders."""
    protected: Sequence[str]
    """What it must not change or make inside those. Without that, none of them is to be opened."""
    relay: str | None = None
    """The folder through which it reaches swarm. It is opened even where nothing else is."""
    variables: Mapping[str, str] = {}
    """What its commands need, to make do with no more than this."""


class Options(NamedTuple):
    """What is wanted of a new agent, in terms that fit any host."""

    prompt: str | None
    """Its first instructions. They stay text, whatever they start with. None starts no turn."""
    autonomous: bool = False
    """It asks for no approval, and has no sandbox."""
    extra_arguments: Sequence[str] = ()
    """The user's own, in the host's own terms."""
    resume: str | None = None
    """The session whose conversation it is to go on with."""
    allowed_tools: Sequence[str] = ()
    """What this session alone may use unasked, in the host's own terms."""
    access: OutsidePaths | None = None
    """For a host with a sandbox to open in it, if that lets the agent write in its folder."""
    folder: str = "."
    """Where it will run."""
    env: Mapping[str, str] = {}
    """With which variables it finds its program and its settings."""
    own_variables: Sequence[str] = ()
    """The names of those that were given for this member, and not just inherited."""
    check: str | None = None
    """A line that it may run unasked, for a host whose requests no `approval` hook answers."""
    model: str | None = None
    read_only: bool = False
    """The host itself keeps it from changing files, whatever the user's settings allow."""
    scratch: str = ""
    """With no terminal: a folder for the host's files, which goes when its runner does."""
    with_tools: bool = False
    """This session alone gets swarm's MCP tools, and may use them unasked."""


class CommandLine(NamedTuple):
    """What to run the host's program with."""

    arguments: list[str]
    env: Mapping[str, str] = {}
    """Variables to add, for what the host has no flag for."""
    overrides: Mapping[str, str] = {}
    """The same, but they replace the user's own, which they have taken in from `Options.env`."""

    def added_to(self, env: Mapping[str, str]) -> dict[str, str]:
        """The program's variables, given those that it would otherwise have."""
        return {**self.env, **env, **self.overrides}


class BaseCommands(ABC):
    can_allow_tools = False
    """It has a way to give `allowed_tools` to one session, and to no other."""
    own_models: str | None = None
    """A pattern for how the names of its models start. It takes over only with such a `model`."""
    loosening_flags: tuple[str, ...] = ()
    """How those of its arguments start that would undo `read_only`."""
    overruled_flags: tuple[str, ...] = ()
    """The same for those that it overrules in `extra_arguments`, but never sees in a command."""

    def can_have_tools(self, *, read_only: bool, in_tab: bool) -> bool:
        """Whether such a session can be given swarm's MCP tools, with no change to any settings."""
        return False

    def renew_login(self, env: Mapping[str, str]) -> None:
        """Before a start: renew a login that programs would spoil by each renewing it at once."""
        return

    @abstractmethod
    def interactive(self, options: Options) -> CommandLine:
        """How to start a session in a terminal, so that it stays there after its first turn."""


class OutputLine(NamedTuple):
    """What one line of a turn's output tells."""

    session: str | None = None
    action: str | None = None
    """A tool call, or its refusal, in a few words for the person."""
    answer: str | None = None
    """The last of these is the turn's."""
    error: str | None = None
    is_final: bool = False
    """Trying again cannot mend that error."""
    lingers: bool | None = None
    """Whether commands in the background, and nothing else, now keep it alive past its answer."""


class BaseOneTurn(ABC):
    """A host's mode for one turn with no terminal, in which it reads its prompt from stdin."""

    is_sandboxed = False
    """Its commands cannot reach swarm's state, but for `Options.access`, and so are relayed."""
    final_statuses: tuple[int, ...] = ()
    """With these it exits on an error that trying again cannot mend."""
    project_code: tuple[str, ...] = ()
    """A project's files that can make it run programs, even when it is read-only."""

    @abstractmethod
    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        """How to run a new conversation's first turn, with nothing installed and nobody to ask.

        It prints JSON, an object a line. Its hooks are the commands that `hook_for` gives: for a
        `start` at a launch or a compaction, and for `prompt`, `tool`, `edit` and `shell`.
        """

    def cause_in(self, complaint: str, arguments: Sequence[str]) -> str | None:
        """Why it would not start with the user's arguments, where its stderr does not say."""
        return None

    def resuming(self, session: str) -> list[str]:
        """What to add to those arguments, for a further turn in a session."""
        return [f"--resume={session}"]

    @abstractmethod
    def decode(self, event: Mapping[str, Any]) -> OutputLine:
        """What a line of the output tells. One of an unknown shape tells nothing."""


def tool_server(*flags: str) -> dict[str, Any]:
    """How to start this very swarm's MCP server. It takes its variables from the host's process."""
    command, *arguments = programs.own("swarm_bus", "mcp", *flags)
    return {"command": command, "args": arguments}


def describe_call(tool: object, arguments: object, file_key: str = "file_path") -> str:
    """A tool's name, with the command, the file or the pattern that it was called with."""
    given = arguments if isinstance(arguments, dict) else {}
    subjects = (given.get(key) for key in ("command", file_key, "pattern"))
    return next((f"{tool} {each}" for each in subjects if isinstance(each, str)), str(tool))
