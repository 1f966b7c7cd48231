"""Any agent that speaks the Agent Client Protocol. A known one is a row of `ROWS`.

Such an agent has no terminal and no hooks, and nothing is installed for it. Of a host's parts it
has `commands`, `events` and `sessions`. `protocol` reads its messages, and `client` carries them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from swarm_bus.hosts.base import Host


@dataclass(eq=False)
class AcpAgent(Host):
    """How to start one agent, and where it differs from the others."""

    name: str
    title: str
    command: Sequence[str] = ()
    """With none, `agent` cannot name this row. It is then found by `calls_itself`."""
    calls_itself: tuple[str, ...] = ()
    """How its name in the handshake starts, in lower case."""
    key_variables: tuple[str, ...] = ()
    login: str | None = None
    """The command with which the user signs in."""
    model_flag: str | None = None
    """With none, a member cannot be given a `model`."""
    asking_mode: str | None = None
    """How the id ends of the mode in which it asks for permission, if that has no usual name."""
    free_mode: str | None = None
    """The same for an autonomous member. Leases and limits hold only where it still asks."""
    asking_arguments: Sequence[str] = ()
    asking_env: Mapping[str, str] = field(default_factory=dict)
    """Like the arguments, these make it ask where no mode does."""
    tokens: Literal["turn", "total", "chunks"] | None = "turn"
    """A prompt's result has the turn's, or the process's total. Or chunks have each reply's."""
    error_text: str | None = None
    """A pattern for the start of a turn's last chunk of text, if that is really an error."""
    error_mark: str | None = None
    """A pattern for an update's `_meta`, as JSON, which says the same of the turn's text."""
    retries_in_silence: bool = False
    keeps_failed_prompt: bool = False
    """The model gets the prompt of a failed or cancelled turn with the next."""
    command_in_title: bool = False
    """A request to run a command has no arguments, and its title is the command."""

    speaks_acp = True
    takes_back_turns = True  # or may

    @property
    def can_set_model(self) -> bool:
        return bool(self.model_flag)

    @property
    def gives_tokens(self) -> bool:
        return bool(self.tokens)


ANY = AcpAgent("acp", "An ACP agent")
"""Whichever a member's `command` starts."""
ROWS = (
    AcpAgent(
        "qwen",
        "Qwen Code",
        ("qwen", "--acp"),
        calls_itself=("qwen",),
        key_variables=("OPENAI_API_KEY",),
        login="qwen",
        model_flag="--model",
        free_mode="default",
        tokens="chunks",
        retries_in_silence=True,
        keeps_failed_prompt=True,
    ),
    AcpAgent("kimi", "Kimi Code", ("kimi", "acp"), calls_itself=("kimi",), login="kimi"),
    AcpAgent(
        "goose",
        "goose",
        ("goose", "acp"),
        calls_itself=("goose",),
        key_variables=("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY"),
        login="goose configure",
    ),
    AcpAgent(
        "claude",
        "Claude Code",
        calls_itself=("claude", "@agentclientprotocol/claude"),
        login="claude",
        keeps_failed_prompt=True,
    ),
    AcpAgent(
        "codex",
        "Codex",
        calls_itself=("codex", "@agentclientprotocol/codex"),
        login="codex login",
        asking_mode="workspace-write",  # in "agent", a model approves
        free_mode="full-access",
        error_mark=r'"type": "systemError"',
        keeps_failed_prompt=True,
    ),
    AcpAgent(
        "gemini",
        "Gemini CLI",
        calls_itself=("gemini",),
        login="gemini",
        free_mode="default",
        command_in_title=True,
    ),
    AcpAgent(
        "opencode",
        "OpenCode",
        calls_itself=("opencode",),
        login="opencode auth login",
        tokens=None,  # it gives only those of a turn's last call
        keeps_failed_prompt=True,
    ),
    AcpAgent(
        "copilot",
        "Copilot CLI",
        calls_itself=("copilot",),
        login="copilot login",
        asking_mode="#agent",
        tokens="total",
        error_text=r"Error: ",
        keeps_failed_prompt=True,
    ),
)
NAMED = {row.name: row for row in (*ROWS, ANY) if row.command or row is ANY}


def row_for(own_name: str) -> AcpAgent | None:
    """That of the agent which has given this name in its handshake."""
    return next((row for row in ROWS if own_name.lower().startswith(row.calls_itself)), None)
