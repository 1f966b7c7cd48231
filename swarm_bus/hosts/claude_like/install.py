"""Hooks that stand in groups: `{"hooks": {TRIGGER: [{"matcher": …, "hooks": [HANDLER]}]}}`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.install import (
    Entry,
    Found,
    Handler,
    HookLayout,
    Removal,
    ScriptPlan,
    hook_command,
)

SCRIPT = ScriptPlan(session_key="session_id", launch_mark='"startup"', subagent_mark='"agent_id"')
WEEK = 7 * 86400
"""The timeout of a hook that waits."""
_TIMEOUT = 15


class Hook(NamedTuple):
    """One of the host's events that swarm listens to."""

    trigger: str
    kind: Kind
    matcher: str = ""
    options: Mapping[str, object] = {}


COMMON_HOOKS = (
    Hook("SessionStart", "start"),
    Hook("UserPromptSubmit", "prompt"),
    Hook("PostToolUse", "tool"),
    Hook("Stop", "stop"),
)


# Where a runner begins and ends each turn, hooks are needed only for what happens within one.
HEADLESS_HOOKS = (
    Hook("SessionStart", "start", "startup|compact"),
    Hook("UserPromptSubmit", "prompt"),
    Hook("PostToolUse", "tool"),
)


def grouped(hooks: Iterable[Hook], command_for: Callable[[Kind], str]) -> dict[str, list[object]]:
    """The settings' `hooks`, with these and no others."""
    groups: dict[str, list[object]] = {}
    for hook in hooks:
        entry = GroupedHooks().entry_for(_handler(hook, command_for(hook.kind)))
        groups.setdefault(hook.trigger, []).append(entry.value)
    return groups


def handlers_for(hooks: Iterable[Hook], script: str, host: str) -> list[Handler]:
    """The handlers that call the script on these events."""
    return [_handler(hook, hook_command(script, host, hook.kind)) for hook in hooks]


def _handler(hook: Hook, command: str) -> Handler:
    fields = {"type": "command", "command": command, "timeout": _TIMEOUT, **hook.options}
    return Handler(hook.trigger, hook.matcher, command, fields)


class GroupedHooks(HookLayout):
    """swarm gives each of its handlers a group, to which the user may add handlers."""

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

    def entry_for(self, handler: Handler) -> Entry:
        matcher = {"matcher": handler.matcher} if handler.matcher else {}
        return Entry(("hooks", handler.trigger), {**matcher, "hooks": [handler.fields]})

    def removal_of(self, found: Found, settings: Mapping[str, Any]) -> Removal:
        _, trigger, number, _, _ = found.path
        group = settings["hooks"][trigger][number]
        holds_more = len(group["hooks"]) > 1 or group.keys() - {"matcher", "hooks"}
        return Removal(found.path if holds_more else ("hooks", trigger, number))


def _list_at(container: object, key: str) -> list[Any]:
    """The list under a key, or an empty one if the user's JSON has anything else there."""
    value = container.get(key) if isinstance(container, dict) else None
    return value if isinstance(value, list) else []
