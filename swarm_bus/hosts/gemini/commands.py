"""Gemini CLI's command lines: for a tab, and for one turn with no terminal."""

import glob
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from swarm_bus.errors import Invalid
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
from swarm_bus.hosts.base.install import grouped
from swarm_bus.hosts.gemini import HOST
from swarm_bus.hosts.gemini.install import (
    IN_TURN_HOOKS,
    POLICY,
    SETTINGS,
    hook,
    policy_allowing,
    rule_allowing,
)
from swarm_bus.operations import UNASKED
from swarm_bus.system.config import read_text
from swarm_bus.system.programs import MARK
from swarm_bus.util import jsonc

# In GitHub Actions, a command gets only the variables that are allowed under this setting.
_REDACTION = "environmentVariableRedaction"
_NEEDED = ("SWARM_HOME", "SWARM_NAME", "SWARM_AGENT_NAME", MARK)
READ_ONLY = Path(__file__).with_name("read_only.toml")
SYSTEM_POLICIES = ("/etc/gemini-cli/policies", "/Library/Application Support/GeminiCli/policies")
_HOOKS = (hook("SessionStart", "start", "startup"), *IN_TURN_HOOKS)


class Commands(BaseCommands):
    can_allow_tools = True
    own_models = "gemini-"
    loosening_flags = ("--yolo", "-y", "--approval", "--admin", "--allowed-tools", "--allowedTools")

    def can_have_tools(self, *, read_only: bool, in_tab: bool) -> bool:
        """Only settings can name a server, and only a runner gives it settings of its own."""
        return not (read_only or in_tab)

    def interactive(self, options: Options) -> CommandLine:
        resume = [f"--resume={options.resume}"] if options.resume else []
        prompt = [] if options.prompt is None else [f"--prompt-interactive={options.prompt}"]
        return CommandLine([*resume, *prompt, *_for_any_session(options)])


class OneTurn(BaseOneTurn):
    """Runs `gemini` with its prompt on stdin."""

    # It exits with the low byte of the API's status, or with its own for a login or its settings.
    final_statuses = (*(status % 256 for status in (400, 401, 403, 404)), 41, 52)
    project_code = (".gemini/settings.json", ".gemini/.env", ".gemini/agents", ".env")

    def __init__(self) -> None:
        self._answer = ""
        """It comes in pieces."""

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        arguments = ["--output-format=stream-json", *_for_any_session(options)]
        folder = Path(options.scratch, "home")
        _make_home(folder, options, grouped(_HOOKS, hook_for))
        return CommandLine(arguments, overrides={HOST.folder_variable: str(folder)})

    def decode(self, event: Mapping[str, Any]) -> OutputLine:
        match event:
            case {"type": "init", "session_id": str(session)}:
                self._answer = ""
                return OutputLine(session=session)
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                self._answer += piece
                return OutputLine(answer=self._answer)
            case {"type": "tool_use", "tool_name": str(tool)}:
                self._answer = ""
                return OutputLine(action=describe_call(tool, event.get("parameters")))
            case {"type": "tool_result", "error": {"type": "policy_violation"}}:
                return OutputLine(action="was refused that, which needs a permission")
            case {"type": "result", "status": "error", "error": {"message": str(error)}}:
                return OutputLine(error=error)
        return OutputLine()


def _for_any_session(options: Options) -> list[str]:
    """All but the prompt and the conversation."""
    flags = ["--approval-mode=yolo"] if options.autonomous else _allowing(options)
    if options.model:
        flags.append(f"--model={options.model}")
    if options.read_only:
        _require_policy_to_hold()
        flags += ["--approval-mode=default", f"--admin-policy={READ_ONLY}"]
    return [*flags, *options.extra_arguments]


def _allowing(options: Options) -> list[str]:
    """Once it is allowed some shell commands by name, it refuses all others, swarm's included."""
    tools = list(options.allowed_tools)
    if any("(" in tool for tool in tools):
        tools += [f"run_shell_command(swarm {command})" for command in UNASKED]
    return [f"--allowed-tools={tool}" for tool in tools]


def _require_policy_to_hold() -> None:
    """In these cases it would start without the policy."""
    for folder in SYSTEM_POLICIES:
        if glob.glob("*.toml", root_dir=folder):
            raise Invalid(
                f"Gemini CLI cannot be read-only here: {folder} overrides swarm's policy."
            )
    if "," in str(READ_ONLY):
        raise Invalid(f"Gemini CLI cannot load {READ_ONLY}. Install swarm at a path with no comma.")


def _make_home(home: Path, options: Options, hooks: Mapping[str, Sequence[object]]) -> None:
    """Make a home for one runner: the user's own, but for its hooks, tools, variables and policy.

    No flag gives a session hooks. So the settings are a copy, and everything else is a link.
    """
    users = Path(HOST.folder(options.env))
    own = home / users.name
    policy = own / POLICY
    settings = _own_settings(users / SETTINGS, hooks, with_tools=options.with_tools)
    for lasting in ("tmp", "history"):  # conversations have to outlast the runner
        (users / lasting).mkdir(parents=True, exist_ok=True)
    home.mkdir(mode=0o700, parents=True)  # the settings may hold secrets
    policy.parent.mkdir(parents=True)
    check = rule_allowing(options.check) if options.check else ""
    policy.write_text(policy_allowing(UNASKED) + check, encoding="utf-8")
    (own / SETTINGS).write_text(json.dumps(settings), encoding="utf-8")
    _link_the_rest(users / policy.parent.name, policy.parent)
    _link_the_rest(users, own)
    for name in (".agents", ".env"):
        if (users.parent / name).exists():
            (home / name).symlink_to(users.parent / name)


def _own_settings(
    path: Path, hooks: Mapping[str, Sequence[object]], *, with_tools: bool
) -> dict[str, Any]:
    text = read_text(str(path)) if path.exists() else ""
    try:
        settings = dict(json.loads(jsonc.strict(text).strip() or "{}"))
        for trigger, groups in hooks.items():
            settings.setdefault("hooks", {}).setdefault(trigger, []).extend(groups)
        if with_tools:
            settings.setdefault("mcpServers", {})[SERVER] = tool_server() | {"trust": True}
        redaction = settings.setdefault("security", {}).setdefault(_REDACTION, {})
        redaction.setdefault("allowed", []).extend(_NEEDED)
    except (ValueError, TypeError, AttributeError) as error:
        raise Invalid(f"{path} does not hold valid settings: {error}. Mend it.") from error
    return settings


def _link_the_rest(source: Path, target: Path) -> None:
    for path in source.glob("*"):
        if not os.path.lexists(target / path.name):
            (target / path.name).symlink_to(path)
