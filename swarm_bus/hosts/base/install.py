"""What swarm installs for a host. A host only describes it, and `install/` does the writing."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from swarm_bus.hosts.base.events import Kind
from swarm_bus.model import Check

SCRIPT = "swarm/hook.sh"
"""Where the hook script goes, in a host's folder."""
JsonPath = tuple[str | int, ...]
WEEK = 7 * 86400
"""The timeout of a hook that waits."""
_TIMEOUT = 15


class ListEntry(NamedTuple):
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


class HookRemoval(NamedTuple):
    """What to take out of the settings, and what the user should then know."""

    path: JsonPath
    remark: str | None = None


class HookLayout(ABC):
    """How a host arranges the hooks in its JSON settings."""

    @abstractmethod
    def find(self, settings: Mapping[str, Any]) -> Iterator[Found]:
        """Everyone's handlers, in the file's order. Whatever is misshapen is passed over."""

    @abstractmethod
    def entry_for(self, handler: Handler) -> ListEntry:
        """What to add, for the host to run a new handler."""

    @abstractmethod
    def removal_of(self, found: Found, settings: Mapping[str, Any]) -> HookRemoval:
        """How to take one handler out, and nothing of the user's with it."""


class SettingsPlan(NamedTuple):
    """swarm's part of a JSON file that is the user's."""

    file: str
    layout: HookLayout
    hooks: Sequence[Handler]
    rules: Sequence[ListEntry] = ()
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
    question_mark: str = ""
    """Text that is near the start of the input of a `tool`, if the model has asked its user."""


class InstallPlan(NamedTuple):
    """What a host needs. Paths are relative to its folder, or absolute."""

    skills_home: str
    """The folder whose `skills` it reads."""
    script: ScriptPlan
    settings: SettingsPlan | None = None
    hook_files: Mapping[str, str] = {}
    """Whole files that have it call the script, such as a plugin, with their texts."""
    rule_files: Mapping[str, str] = {}
    """Whole files that let swarm's commands run unasked, with their texts."""


class Installed(NamedTuple):
    """What an install has left, for `doctor` to check."""

    env: Mapping[str, str]
    settings: Mapping[str, Any]
    """The contents of the file that `SettingsPlan` names, if there is one."""
    is_swarms: Callable[[str], bool]
    """Whether a hook's command calls swarm's script."""


class BaseInstall(ABC):
    next_step: str
    """What to tell the user after an install."""
    uses_login_shell = False
    """Its shell tool finds programs by a login shell's PATH."""

    @abstractmethod
    def plan(self, script: str, allowed: Sequence[str]) -> InstallPlan:
        """What it needs to call the script at this path, and to run these commands unasked."""

    def check_trust(self, installed: Installed) -> Check | None:
        """If it can decline installed hooks: whether it runs those of swarm."""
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


CLAUDE_LIKE_SCRIPT = ScriptPlan(
    session_key="session_id", launch_mark='"startup"', subagent_mark='"agent_id"'
)


class HookPlan(NamedTuple):
    """One of the host's events that swarm listens to."""

    trigger: str
    kind: Kind
    matcher: str = ""
    options: Mapping[str, object] = {}


COMMON_HOOKS = (
    HookPlan("SessionStart", "start"),
    HookPlan("UserPromptSubmit", "prompt"),
    HookPlan("PostToolUse", "tool"),
    HookPlan("Stop", "stop"),
)


# Where a runner begins and ends each turn, hooks are needed only for what happens within one.
ONE_TURN_HOOKS = (
    HookPlan("SessionStart", "start", "startup|compact"),
    HookPlan("UserPromptSubmit", "prompt"),
    HookPlan("PostToolUse", "tool"),
)


def grouped(
    hooks: Iterable[HookPlan], command_for: Callable[[Kind], str]
) -> dict[str, list[object]]:
    """The settings' `hooks`, with these and no others."""
    groups: dict[str, list[object]] = {}
    for hook in hooks:
        entry = GroupedHooks().entry_for(_handler(hook, command_for(hook.kind)))
        groups.setdefault(hook.trigger, []).append(entry.value)
    return groups


def handlers_for(hooks: Iterable[HookPlan], script: str, host: str) -> list[Handler]:
    """The handlers that call the script on these events."""
    return [_handler(hook, hook_command(script, host, hook.kind)) for hook in hooks]


def _handler(hook: HookPlan, command: str) -> Handler:
    fields = {"type": "command", "command": command, "timeout": _TIMEOUT, **hook.options}
    return Handler(hook.trigger, hook.matcher, command, fields)


class GroupedHooks(HookLayout):
    """Hooks in groups: `{"hooks": {TRIGGER: [{"matcher": …, "hooks": [HANDLER]}]}}`.

    swarm gives each of its handlers a group, to which the user may add handlers.
    """

    def find(self, settings: Mapping[str, Any]) -> Iterator[Found]:
        triggers = settings.get("hooks")
        if not isinstance(triggers, dict):
            return
        for trigger in triggers:
            for number, group in enumerate(_list_at(triggers, trigger)):
                for position, fields in enumerate(_list_at(group, "hooks")):
                    match fields:
                        case {"command": str(command)}:
                            matcher = str(group.get("matcher", ""))
                            handler = Handler(trigger, matcher, command, fields)
                            yield Found(handler, ("hooks", trigger, number, "hooks", position))

    def entry_for(self, handler: Handler) -> ListEntry:
        matcher = {"matcher": handler.matcher} if handler.matcher else {}
        return ListEntry(("hooks", handler.trigger), {**matcher, "hooks": [handler.fields]})

    def removal_of(self, found: Found, settings: Mapping[str, Any]) -> HookRemoval:
        _, trigger, number, _, _ = found.path
        group = settings["hooks"][trigger][number]
        holds_more = len(group["hooks"]) > 1 or group.keys() - {"matcher", "hooks"}
        return HookRemoval(found.path if holds_more else ("hooks", trigger, number))


def _list_at(container: object, key: str) -> list[Any]:
    """The list under a key, or an empty one if the user's JSON has anything else there."""
    value = container.get(key) if isinstance(container, dict) else None
    return value if isinstance(value, list) else []
