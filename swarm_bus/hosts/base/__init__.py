"""The contract that every agent host keeps: a `Host`, and a part for each job.

A host's folder has the same modules as this one:

- `commands` builds the command lines that start it;
- `events` decodes what it tells its hooks, and encodes their replies;
- `install` says what `swarm install` has to write for it;
- `rules` tells which files it keeps from its agent;
- `sessions` reads its files and its screens, and wakes it.

Each is imported when it is first used, so a hook loads one host's `events` and nothing else.
"""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from swarm_bus.hosts.base.commands import BaseCommands, BaseOneTurn
    from swarm_bus.hosts.base.events import BaseEvents
    from swarm_bus.hosts.base.install import BaseInstall
    from swarm_bus.hosts.base.sessions import BaseScreens, BaseSessions, BaseTokens
    from swarm_bus.model import Check

_LAUNCHERS = ("node", "bun", "sh", "bash")


class Host:
    """An agent program: what it is called, and how to know its processes."""

    name: str
    """Of its program and of its folder here. Users type it, and rows store it."""
    title: str
    oldest_version: str
    session_variable: str
    """Holds the session's id in the commands that it runs."""
    tells_session = True
    """False if only its hooks get that variable. The next of them then tells a member's session."""
    tool_variable: str
    """Set for the commands that it runs, by every version."""
    private_variables: tuple[str, ...]
    """How the names start of the variables that belong to one session."""
    folder_variable: str
    """Moves the folder in which it keeps its settings."""
    key_variables: tuple[str, ...]
    """Those from which it takes a key for its models. Other hosts' members do not get them."""
    command: Sequence[str] = ()
    """What starts it, if that is not just its name."""
    speaks_acp = False
    """swarm runs it over the Agent Client Protocol, and so with no terminal and no hooks."""
    takes_back_turns = False
    """A turn that is cut short is no longer in its conversation."""
    stays_autonomous = False
    """A conversation that began with no approvals goes on so, whatever it is resumed with."""
    lacks: Mapping[str, str] = {}
    """What swarm cannot do with it, and why. The keys are as docs/reference/support.md has them."""

    @property
    def can_set_model(self) -> bool:
        return True

    @property
    def gives_tokens(self) -> bool:
        return True

    def folder(self, env: Mapping[str, str]) -> str:
        """Where it keeps its settings."""
        folder = env.get(self.folder_variable) or f"~/.{self.name}"
        return os.path.abspath(os.path.expanduser(folder))

    def check_version(self, env: Mapping[str, str]) -> "Check":
        """Whether the program on the PATH is new enough."""
        from swarm_bus.system import versions

        return versions.check([self.name, "--version"], self.oldest_version, env)

    def runs_as(self, argv: Sequence[str]) -> bool:
        """Whether a command line is this host, or the script that launches it."""
        match [os.path.basename(word).partition(".")[0] for word in argv[:2]]:
            case [launcher, script] if launcher in _LAUNCHERS:
                return script == self.name
            case [program, *_]:
                return program == self.name
        return False

    def is_sandbox(self, argv: Sequence[str]) -> bool:
        """Whether the process is the top of its sandbox, from inside which it cannot be seen."""
        return False

    def is_shared(self, argv: Sequence[str]) -> bool:
        """Whether the process serves many sessions, so that its pane and variables mislead."""
        return False

    def await_release(self, env: Mapping[str, str], session: str) -> None:
        """Before a resume, wait briefly while the host would take an ended process to have it."""
        return

    def is_subagent(self, env: Mapping[str, str]) -> bool:
        """Whether a command's environment shows that a subagent runs it."""
        return False

    def variables_of_call(self, meta: Mapping[str, object]) -> dict[str, str]:
        """Those that `is_subagent` needs, from what the host says with a call of an MCP tool."""
        return {}

    @cached_property
    def commands(self) -> "BaseCommands":
        return cast("BaseCommands", self._module("commands").Commands())

    @cached_property
    def events(self) -> "BaseEvents":
        return cast("BaseEvents", self._module("events").Events())

    @cached_property
    def one_turn(self) -> "BaseOneTurn":
        return cast("BaseOneTurn", self._module("commands").OneTurn())

    @cached_property
    def install(self) -> "BaseInstall":
        return cast("BaseInstall", self._module("install").Install())

    @cached_property
    def screens(self) -> "BaseScreens":
        return cast("BaseScreens", self._module("sessions").Screens())

    @cached_property
    def sessions(self) -> "BaseSessions":
        return cast("BaseSessions", self._module("sessions").Sessions())

    @cached_property
    def usage(self) -> "BaseTokens":
        return cast("BaseTokens", self._module("sessions").Tokens())

    def _module(self, part: str) -> Any:
        return import_module(f"{type(self).__module__}.{part}")
