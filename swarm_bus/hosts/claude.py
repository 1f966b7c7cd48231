"""Claude Code."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from swarm_bus.core.agent import Binding, Mode
from swarm_bus.core.screen import Row, Screen
from swarm_bus.hosts.base import (
    COMMON_HOOKS,
    Entry,
    Hook,
    Host,
    Waker,
    entries_with,
    transcript_tail,
)
from swarm_bus.model import Check, Health, State
from swarm_bus.system.processes import Process, find, pid_of

_BYPASS = "--dangerously-skip-permissions"
_STATUS = {"idle": State.IDLE, "busy": State.BUSY, "waiting": State.BLOCKED}


class Claude(Host):
    name = "claude"
    title = "Claude Code"
    oldest_version = "2.1.224"  # the first with an inbox socket
    session_variable = "CLAUDE_CODE_SESSION_ID"
    tool_variable = "CLAUDECODE"
    private_variables = (
        "CLAUDECODE",
        "CLAUDE_PID",
        "CLAUDE_PROJECT_DIR",
        *(f"CLAUDE_CODE_{part}" for part in ("SESSION", "MESSAGING", "CHILD", "ENTRYPOINT")),
    )
    folder_variable = "CLAUDE_CONFIG_DIR"
    prompt_mark = "❯(\xa0|$)"  # history and menus follow the mark with a plain space
    settings_file = "settings.json"
    hooks = (
        *COMMON_HOOKS,
        Hook("PostToolUseFailure", "tool"),
        Hook("PreToolUse", "shell", "Bash|mcp__swarm__(inbox|join|leave)"),
        Hook("PreToolUse", "edit", "Edit|Write|MultiEdit|NotebookEdit"),
        # "async" keeps a version that lacks "asyncRewake" from waiting for the hook.
        Hook("Stop", "wait", options={"async": True, "asyncRewake": True, "timeout": 7 * 86400}),
    )
    after_install = "In Claude Code, type /join-swarm NAME."

    def runs_as(self, argv: Sequence[str]) -> bool:
        installed = ("/claude/versions/", "/claude-code/cli.js")
        return super().runs_as(argv) or any(path in " ".join(argv[:2]) for path in installed)

    def arguments(self, autonomous: bool) -> list[str]:
        return [_BYPASS] if autonomous else []

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"folder": self.folder(env)}

    def report(self, binding: Binding) -> State | None:
        return _STATUS.get(_own_record(binding).get("status", ""))

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        tail = transcript_tail(_transcript(binding))
        if tail is None:
            return None
        return any(
            re.search(rb'"type":"(user|queued_command)"', entry) and b'"tool_result"' not in entry
            for entry in entries_with(tail, line)
        )

    def most_continuations(self, env: Mapping[str, str]) -> float:
        chosen = env.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "")
        return int(chosen) if chosen.isdecimal() else 8

    def wakers(self, binding: Binding) -> list[Waker]:
        # With permissions bypassed, a message on the socket would open a dialog.
        path = _own_record(binding).get("messagingSocketPath")
        return [partial(_post, path)] if path and not _is_bypassing(binding) else []

    def rule_entries(self, commands: Sequence[str]) -> list[Entry]:
        return [Entry(("permissions", "allow"), f"Bash(swarm {name} *)") for name in commands]

    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        binding = Binding(Mode.AGENT, process=process.key, details=self.details(env, None))
        return _own_record(binding).get("sessionId")

    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        return [tool_input[key] for key in ("file_path", "notebook_path") if key in tool_input]

    def carry_on(self, words: str) -> dict[str, object]:
        # Blocking would work too, but shows the model its reason twice.
        return {"hookSpecificOutput": {"hookEventName": "Stop", "additionalContext": words}}

    def check_trust(self, env: Mapping[str, str], settings: dict[str, Any], script: str) -> Check:
        if settings.get("disableAllHooks"):
            fix = f"Remove disableAllHooks from {self.settings_file}."
            return Check("claude hook trust", Health.FAIL, "All hooks are switched off.", fix)
        return Check("claude hook trust", Health.OK, "hooks are on")

    def project_settings(self, project: str) -> list[str]:
        names = ("settings.json", "settings.local.json")
        return [os.path.join(project, ".claude", name) for name in names]

    def check_sandbox(self, layers: Sequence[Any], commands: Sequence[str]) -> Check | None:
        from fnmatch import fnmatchcase

        enabled, patterns = False, []
        for layer in layers:
            match layer:
                case {"sandbox": {"enabled": bool(chosen)}}:
                    enabled = chosen
            match layer:
                case {"sandbox": {"excludedCommands": list(excluded)}}:
                    patterns += [str(pattern).replace(":*", " *") for pattern in excluded]
        if not enabled:
            return None
        if all(any(fnmatchcase(f"swarm {name} …", p) for p in patterns) for name in commands):
            return Check("claude sandbox", Health.OK, "swarm runs outside it")
        detail = "Claude Code's Bash sandbox keeps swarm from its state folder and from terminals."
        fix = f'In {self.settings_file}, under "sandbox", add "excludedCommands": ["swarm *"].'
        return Check("claude sandbox", Health.FAIL, detail, fix)

    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        # A narrow pane cuts the footer short, but keeps the spinner: "✶ Thinking…".
        last = next((row.text for row in reversed(above) if row.text[:1].strip()), "")
        spinner = re.match(r"[·✢✳✶✻✽*] [^·]*…", last) or re.match("[⠁-⣿]", screen.title)
        return bool(spinner) or any("esc to int" in row.text.lower() for row in below)

    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        return any(row.text.startswith("  Send or clear your") for row in above[-3:])

    def is_placeholder(self, text: str) -> bool:
        return bool(re.fullmatch(r'Try "[^"\n]*["…]|Press up to edit queued messages', text))


def _own_record(binding: Binding) -> dict[str, Any]:
    """The file in which a running Claude Code describes itself. Its format is not official."""
    if not binding.process:
        return {}
    path = os.path.join(binding.details["folder"], "sessions", f"{pid_of(binding.process)}.json")
    try:
        with open(path, "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}


def _transcript(binding: Binding) -> str:
    """The path of the session's transcript, or nothing. Its folder is named for the project."""
    session = _own_record(binding).get("sessionId") or binding.session
    projects = os.path.join(binding.details["folder"], "projects")
    with suppress(OSError):
        for project in os.listdir(projects):
            path = os.path.join(projects, project, f"{session}.jsonl")
            if os.path.exists(path):
                return path
    return ""


def _is_bypassing(binding: Binding) -> bool:
    if mode := binding.details.get("permissions"):
        return mode == "bypassPermissions"
    try:
        process = find(binding.process) if binding.process else None
    except OSError:
        return True
    return bool(process and _BYPASS in process.argv)


def _post(path: str, text: str) -> bool:
    import socket

    line = json.dumps({"type": "user", "message": {"role": "user", "content": text}})
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.settimeout(2)
        try:
            inbox.connect(path)
            inbox.sendall(f"{line}\n".encode())
        except OSError:
            return False
    return True
