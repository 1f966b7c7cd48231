"""Claude Code's command lines: for a tab, and for one turn with no terminal."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from swarm_bus.errors import SwarmError
from swarm_bus.hosts.base.commands import (
    SERVER,
    BaseCommands,
    BaseOneTurn,
    CommandLine,
    Options,
    OutputLine,
    describe_call,
    tool_server,
)
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.install import ONE_TURN_HOOKS, grouped
from swarm_bus.hosts.claude import BYPASS_FLAG, HOST, settings
from swarm_bus.hosts.claude.install import APPROVAL_HOOK, TOOL_HOOKS, rules_allowing
from swarm_bus.hosts.claude.rules import MANAGED
from swarm_bus.operations import UNASKED
from swarm_bus.system.git import Repository

_EDIT_TOOLS = ("Edit", "Write", "NotebookEdit", "EnterWorktree", "Agent(isolation:worktree)")
_CMUX_KEEPS = "CMUX_PRESERVE_CLAUDE_AUTH_SELECTION_ENV"
_CMUX_KEEPS_NAMES = f"{_CMUX_KEEPS}_KEYS"
# The Cmux app's wrapper would add a hook that holds each refusal for two minutes.
_NO_CMUX_HOOKS = {"CMUX_CLAUDE_HOOKS_DISABLED": "1"}


class Commands(BaseCommands):
    can_allow_tools = True
    own_models = "claude-|opus|sonnet|haiku"
    loosening_flags = (BYPASS_FLAG, "--allow-dangerously", "--allowedTools", "--allowed-tools")

    def can_have_tools(self, *, read_only: bool, in_tab: bool) -> bool:
        """Where an organisation lists the servers, it refuses to start with another."""
        return not any(os.path.exists(os.path.join(each, "managed-mcp.json")) for each in MANAGED)

    def interactive(self, options: Options) -> CommandLine:
        line = _for_any_session(options)
        resume = [f"--resume={options.resume}"] if options.resume else []
        prompt = [] if options.prompt is None else ["--", options.prompt]
        return line._replace(arguments=[*resume, *line.arguments, *prompt])


class OneTurn(BaseOneTurn):
    """Runs `claude --print`."""

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        allowed = [*options.allowed_tools, *rules_allowing(UNASKED)]
        hooks = grouped([*ONE_TURN_HOOKS, *TOOL_HOOKS, APPROVAL_HOOK], hook_for)
        is_trusted = options.read_only or _is_trusted(options)  # the first loads even less
        options = options._replace(allowed_tools=allowed)
        line = _for_any_session(options, hooks, is_trusted=is_trusted)
        printing = ["--print", "--output-format=stream-json", "--verbose"]
        return line._replace(arguments=[*line.arguments, *printing], overrides=_NO_CMUX_HOOKS)

    def decode(self, event: Mapping[str, Any]) -> OutputLine:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                return OutputLine(session=session)
            case {"type": "system", "subtype": "permission_denied", "tool_name": str(tool)}:
                return OutputLine(action=f"was refused {tool}, which needs a permission")
            case {"type": "system", "subtype": "background_tasks_changed", "tasks": list(tasks)}:
                kinds = {task.get("task_type") for task in tasks}  # a subagent is worth the wait
                return OutputLine(lingers=kinds == {"local_bash"})
            case {"message": {"content": [*_, {"type": "tool_use", "name": tool} as call]}}:
                return OutputLine(action=describe_call(tool, call.get("input")))
            case {"type": "result", "is_error": True}:
                errors = " ".join(map(str, event.get("errors") or []))
                return OutputLine(error=str(event.get("result") or errors or event.get("subtype")))
            case {"type": "result", "result": str(answer)}:
                return OutputLine(answer=answer)
        return OutputLine()


def _for_any_session(
    options: Options, hooks: Mapping[str, Sequence[object]] = {}, *, is_trusted: bool = True
) -> CommandLine:
    """All but the prompt and the conversation. Of two flags the later wins, so limits come last.

    Of a folder that is not trusted, it takes only CLAUDE.md and the rules that refuse.
    """
    flags = [BYPASS_FLAG] if options.autonomous else []
    if options.with_tools:
        server = tool_server() | {"alwaysLoad": True}  # or the model would have to search for them
        flags.append(f"--mcp-config={json.dumps({'mcpServers': {SERVER: server}})}")
        flags.append(f"--allowedTools=mcp__{SERVER}")
    if not is_trusted:
        flags += settings.flags_loading("user", options)
    flags += [f"--allowedTools={tool}" for tool in options.allowed_tools]
    if options.model:
        flags.append(f"--model={options.model}")
    flags += options.extra_arguments
    if options.read_only:
        flags += ["--permission-mode=dontAsk", *settings.flags_loading("", options)]
        given, env = _read_only_settings(options)
    else:
        given = settings.in_arguments(options) if hooks else {}
        env = settings.take_variables(given)
    if not is_trusted:
        refused = settings.refusals(*settings.of_project(options))
        given.setdefault("permissions", {}).setdefault("deny", []).extend(refused)
        env |= settings.WITH_CLAUDE_MD
    for trigger, groups in hooks.items():
        given.setdefault("hooks", {}).setdefault(trigger, []).extend(groups)
    if given:
        flags.append(f"{settings.FLAG}={json.dumps(given)}")
    return CommandLine(flags, env | _kept_in_cmux([*options.own_variables, *env], options.env))


def _kept_in_cmux(names: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """Have the Cmux app's wrapper pass on a member's own key and model, which it would drop.

    Only those are named: a key from the user's shell would move a subscriber to paying by use.
    """
    own = [name for name in names if name.startswith(("ANTHROPIC_", "CLAUDE_"))]
    already = env.get(_CMUX_KEEPS_NAMES, "") if env.get(_CMUX_KEEPS) else None
    if not own or already == "":  # with no names, it keeps them all
        return {}
    return {_CMUX_KEEPS: "1", _CMUX_KEEPS_NAMES: ",".join(filter(None, [already, *own]))}


def _read_only_settings(options: Options) -> tuple[dict[str, Any], dict[str, str]]:
    """The settings of a session that can change no file, and the variables that were among them.

    Claude Code knows which shell commands only read, and can refuse all others. But an allow rule
    in any settings file would let one through. So it loads none, and is handed the rest of the
    user's. The variables go apart, as they may be secrets.
    """
    own = settings.of_user(options)
    env = settings.take_variables(own)
    refused = settings.refusals(own, *settings.of_project(options), settings.in_arguments(options))
    own["permissions"] = {
        "allow": rules_allowing(UNASKED),
        "deny": [*_EDIT_TOOLS, *refused],
    }
    if "sandbox" in own:
        own["sandbox"]["autoAllowBashIfSandboxed"] = False
    return own, env | settings.WITH_CLAUDE_MD


def _is_trusted(options: Options) -> bool:
    """Whether the user has told Claude Code to trust the folder.

    With `--print` it asks nothing, and would run any folder's hooks and MCP servers.
    """
    folder = options.env.get(HOST.folder_variable) or "~"
    state = os.path.join(os.path.expanduser(folder), ".claude.json")
    try:
        with open(state, "rb") as file:
            projects = json.load(file)["projects"]
    except (OSError, ValueError, LookupError):
        return False
    return any(
        projects.get(str(each), {}).get("hasTrustDialogAccepted") is True
        for each in _covering(Path(options.folder).resolve())
    )


def _covering(folder: Path) -> list[Path]:
    """A folder's trust covers those below it and its worktrees, but no other repository."""
    folders = []
    for each in (folder, *folder.parents):
        folders.append(each)
        if (each / ".git").exists():
            with suppress(SwarmError):
                shared = Path(Repository(str(each)).git_dir)
                folders += [shared.parent] if shared.name == ".git" else []
            break
    return folders
