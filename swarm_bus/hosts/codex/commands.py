"""Codex's command lines: for a tab, and for one turn with no terminal."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from swarm_bus.errors import TransportError
from swarm_bus.hosts.base.commands import (
    SERVER,
    BaseCommands,
    BaseOneTurn,
    CommandLine,
    Options,
    OutputLine,
    tool_server,
)
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.install import ONE_TURN_HOOKS, grouped
from swarm_bus.hosts.codex import HOST, NO_CMUX_HOOKS, sandbox, server
from swarm_bus.hosts.codex.install import EDIT_HOOK
from swarm_bus.hosts.codex.sandbox import setting


class Commands(BaseCommands):
    can_allow_tools = False  # its rules are files, which every session in a folder reads
    own_models = r"gpt-|o\d|codex-"
    loosening_flags = (
        *sandbox.OTHER_SANDBOXES,
        "--add-dir",
        "--ask-for-approval",
        "-a",
        "--profile",
        "-p",
    )
    overruled_flags = ("--sandbox", "-s")

    def renew_login(self, env: Mapping[str, str]) -> None:
        server.renew_login(env)

    def can_have_tools(self, *, read_only: bool, in_tab: bool) -> bool:
        return True

    def interactive(self, options: Options) -> CommandLine:
        self.renew_login(options.env)
        flags = ["--no-daemon"]  # only then does it keep to its pane
        flags += _for_any_session(options, server.Inquiry(options.env), tool_server())
        prompt = [] if options.prompt is None else [options.prompt]
        if options.resume:
            return CommandLine(["resume", *flags, "--", options.resume, *prompt])
        return CommandLine([*flags, "--", *prompt])


class OneTurn(BaseOneTurn):
    """Runs `codex exec`."""

    is_sandboxed = True  # and only a file in its own folder could let a command out

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        flags = ["--json", "--skip-git-repo-check", setting("approval_policy", "never")]
        flags.append(setting("allow_login_shell", False))  # which would reset the PATH
        hooks = grouped([*ONE_TURN_HOOKS, EDIT_HOOK], hook_for)
        hook_flags = [setting(f"hooks.{trigger}", groups) for trigger, groups in hooks.items()]
        inquiry = server.Inquiry(options.env, hook_flags)
        # As it exits, Codex waits up to 2 s for the process group that it gave a server to empty.
        # It reaps the server only afterwards, so one that stays in that group costs all of it.
        own_flags = _for_any_session(options, inquiry, tool_server("--in-parent-group"))
        flags += [*_trusted(hook_flags, inquiry), *own_flags]
        if options.read_only:
            flags.append("--ignore-rules")  # a command that one allows runs in no sandbox
            flags += _flags_distrusting(options)
        return CommandLine(["exec", *flags], {NO_CMUX_HOOKS: "1"})

    def resuming(self, session: str) -> list[str]:
        return ["resume", "--", session, "-"]

    def decode(self, event: Mapping[str, Any]) -> OutputLine:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                return OutputLine(session=session)
            case {"type": "item.started", "item": {"command": str(command)}}:
                return OutputLine(action=re.sub(r"^\S*sh -l?c ", "Bash ", command))
            case {"type": "item.started", "item": {"server": str(name), "tool": str(tool)}}:
                return OutputLine(action=f"mcp__{name}__{tool}")
            case {"type": "item.completed", "item": {"changes": [{"path": str(path)}, *_]}}:
                return OutputLine(action=f"apply_patch {path}")
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                return OutputLine(answer=text)
            case {"type": "turn.failed", "error": {"message": str(text)}}:
                return OutputLine(error=text)
        return OutputLine()


def _for_any_session(options: Options, inquiry: server.Inquiry, tools: object) -> list[str]:
    """All but the prompt and the conversation."""
    flags = ["--yolo"] if options.autonomous else []
    if options.with_tools:
        flags.append(setting(f"mcp_servers.{SERVER}", tools))
    if options.model:
        flags.append(f"--model={options.model}")
    if options.read_only:
        return [*flags, *sandbox.arguments_for_reading(options, inquiry)]
    return [*flags, *(sandbox.arguments_granting(options, inquiry) or options.extra_arguments)]


def _flags_distrusting(options: Options) -> list[str]:
    """Keep it from loading a project's own settings, whose MCP servers run in no sandbox."""
    folder = Path(options.folder).resolve()
    users = Path(HOST.folder(options.env)).resolve()
    projects = {
        str(each): {"trust_level": "untrusted"}
        for each in (folder, *folder.parents)
        if (each / ".codex/config.toml").exists() and each / ".codex" != users
    }
    return [setting("projects", projects)] if projects else []


def _trusted(flags: list[str], inquiry: server.Inquiry) -> list[str]:
    """Add swarm's hooks and trust them, for this session. Others stay as untrusted as they are."""
    try:
        listed = inquiry.hooks()
    except TransportError:
        return []  # its first turn then fails too, and says why
    ours = (hook for hook in listed if hook["source"] == "sessionFlags")
    trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in ours}
    return [*flags, setting("hooks.state", trust)]
