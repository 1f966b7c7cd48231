"""An ACP agent's one event is a request for permission.

A reply is `GRANTED`, or else words that go with the next prompt, as a refusal can carry none.
"""

import json
import os
import shlex
from collections.abc import Mapping
from typing import Any

from swarm_bus.hosts.base.events import BaseEvents, HookEvent, Kind, ToolCall

GRANTED = "granted"
_CHANGES = ("edit", "delete", "move")
_SHELLS = {
    os.path.join(folder, name)
    for folder in ("", "/bin", "/usr/bin")
    for name in ("sh", "bash", "zsh")
}
_FOLDER_KEYS = ("cwd", "directory", "dir_path", "workdir")
_HARMLESS_KEYS = ("command", "commands", "description", "timeout", "is_background", *_FOLDER_KEYS)


class Events(BaseEvents):
    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        """The payload has the `sessionId`, the member's `cwd` and all that is known of a `call`."""
        data = json.loads(payload)
        call, cwd = data["call"], data["cwd"]
        arguments = arguments_of(call)
        places = [each.get("path") for each in _objects(call, "locations", "content")]
        files = list(dict.fromkeys(each for each in places if isinstance(each, str)))
        # With no arguments, these alone tell what would be done.
        shown = {key: call[key] for key in ("title", "content", "locations") if call.get(key)}
        if arguments and not data["command_in_title"]:
            shown = {} if "command" in arguments else {"title": call.get("title", "")}
        is_command = call.get("kind") == "execute"
        if is_command and data["command_in_title"] and "command" not in arguments:
            arguments = {"command": shown.pop("title", "")}
        is_here = not data["command_in_title"] or _says_only_here(call, cwd)
        return HookEvent(
            kind,
            str(data["sessionId"]),
            command=_line_in(arguments, cwd) if is_command and is_here else "",
            files=files if call.get("kind") in _CHANGES else (),
            cwd=cwd,
            request=ToolCall(tool_of(call), {**shown, **arguments}),
        )

    def prepare_context(self, words: str) -> str:
        return words

    def continue_turn(self, event: HookEvent, words: str) -> str:
        return words

    def deny(self, event: HookEvent, reason: str) -> str:
        return self.refuse(event, reason)

    def grant(self, event: HookEvent) -> str:
        return GRANTED

    def refuse(self, event: HookEvent, reason: str) -> str:
        return f"[SWARM] A tool call of yours was refused. {reason}"


def tool_of(call: Mapping[str, Any]) -> str:
    """Its kind. A title may be the model's own description, and so names no tool."""
    kind = str(call.get("kind") or "other")
    return "bash" if kind == "execute" else kind


def arguments_of(call: Mapping[str, Any]) -> dict[str, Any]:
    """With a command as one line."""
    given = call.get("rawInput")
    if not isinstance(given, dict):
        return {"input": given} if given else {}
    match given.get("command"):
        case [str(shell), "-c" | "-lc", str(line)] if shell in _SHELLS:
            return given | {"command": line}
        case list(words):
            return given | {"command": shlex.join(map(str, words))}
    return given


def _line_in(arguments: Mapping[str, Any], cwd: str) -> str:
    """The command line, if nothing is asked but to run that in the member's folder."""
    line = arguments.get("command")
    folders = {os.path.join(cwd, str(arguments.get(key) or "")) for key in _FOLDER_KEYS}
    is_here = all(
        {resolve(each) for each in folders} == {resolve(cwd)}
        for resolve in (os.path.normpath, os.path.realpath)  # an agent may read ".." either way
    )
    has_more = any(value for key, value in arguments.items() if key not in _HARMLESS_KEYS)
    return line if isinstance(line, str) and is_here and not has_more else ""


def _says_only_here(call: Mapping[str, Any], cwd: str) -> bool:
    """An agent that gives no arguments tells in words where the command is to run."""
    notes = [json.dumps(each, ensure_ascii=False) for each in _objects(call, "content")]
    return all(f'"text": "[current working directory {cwd}]' in note for note in notes[:1])


def _objects(call: Mapping[str, Any], *keys: str) -> list[dict[str, Any]]:
    lists = [call[key] for key in keys if isinstance(call.get(key), list)]
    return [each for items in lists for each in items if isinstance(each, dict)]
