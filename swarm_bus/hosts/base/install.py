"""Planning what swarm installs for a host. A host only describes it: `setup/` does the writing."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from swarm_bus.model import Check

SCRIPT = "swarm/hook.sh"
"""Where the hook script goes, in a host's folder."""

JsonPath = tuple[str | int, ...]


class Entry(NamedTuple):
    """An item of a list in the host's JSON settings."""

    path: tuple[str, ...]
    """The keys that lead to the list."""
    value: object


class Handler(NamedTuple):
    """One hook in the settings."""

    trigger: str
    """The host's name for the event."""
    matcher: str
    """The tools that it is limited to, if any."""
    command: str
    fields: Mapping[str, object]
    """The JSON object that holds the command."""


class Found(NamedTuple):
    """A handler, and where its `fields` are."""

    handler: Handler
    path: JsonPath


class Removal(NamedTuple):
    """What to take out of the settings, and what the user should then know."""

    path: JsonPath
    note: str | None = None


class HookLayout(ABC):
    """How a host arranges the hooks in its JSON settings."""

    @abstractmethod
    def find(self, settings: Mapping[str, Any]) -> Iterator[Found]:
        """Everyone's handlers, in the file's order. Whatever is misshapen is passed over."""

    @abstractmethod
    def entry_for(self, handler: Handler) -> Entry:
        """What to add, for the host to run a new handler."""

    @abstractmethod
    def removal_of(self, found: Found, settings: Mapping[str, Any]) -> Removal:
        """How to take one handler out, and nothing of the user's with it."""


class SettingsPlan(NamedTuple):
    """swarm's part of a JSON file that is the user's."""

    file: str
    layout: HookLayout
    hooks: Sequence[Handler]
    rules: Sequence[Entry] = ()
    allows_comments: bool = False
    """The file may hold comments and trailing commas, which are kept."""


class ScriptPlan(NamedTuple):
    """What hooks/hook.sh has to know of a host, to tell without Python that it has no work."""

    session_key: str
    """The key of the session's id, which has to be near the start of a hook's JSON input."""
    launch_mark: str
    """Text that is in the input of a `start` if the program has just been launched."""
    subagent_mark: str
    """Text that is in the input of a subagent's `shell`, ahead of the command."""
    sleeping: str = "may_sleep() { false; }"
    """Shell code for the `wait` event. It defines `may_sleep` and, if that can be true, `host_pid`
    and `wake_with WORDS`, which starts a turn."""


class Plan(NamedTuple):
    """What a host needs. Paths are relative to its folder, or absolute."""

    skills_home: str
    """The folder whose `skills` it reads."""
    script: ScriptPlan
    settings: SettingsPlan | None = None
    hook_files: Mapping[str, str] = {}
    """Whole files that have it call the script, such as a plugin, with their texts."""
    rule_files: Mapping[str, str] = {}
    """Whole files that let swarm's commands run unasked, with their texts."""


class BaseInstall(ABC):
    next_step: str
    """What to tell the user after an install."""
    uses_login_shell = False
    """Its shell tool finds programs by a login shell's PATH."""

    @abstractmethod
    def plan(self, script: str, allowed: Sequence[str]) -> Plan:
        """What it needs to call the script at this path, and to run these commands unasked."""

    def check_trust(
        self,
        env: Mapping[str, str],
        settings: Mapping[str, Any],
        is_swarms: Callable[[str], bool],
    ) -> Check | None:
        """If it can decline installed hooks: whether it runs those whose command `is_swarms`."""
        return None

    def sandbox_settings(self, env: Mapping[str, str], projects: Sequence[str]) -> list[str]:
        """The JSON files that may set up a sandbox in these folders, the strongest last."""
        return []

    def has_plugin(self, layers: Sequence[Any]) -> bool:
        """Whether the contents of those files switch on a plugin with swarm's skills and hooks."""
        return False

    def check_sandbox(self, layers: Sequence[Any], allowed: Sequence[str]) -> Check | None:
        """If the contents of those files set up a sandbox: whether swarm runs outside it."""
        return None


def hook_command(script: str, host: str, kind: str) -> str:
    """The shell command that tells swarm of an event. It takes the host's JSON on its input."""
    return shlex.join([script, host, kind])
