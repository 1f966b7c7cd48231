"""A session that can change no file.

Claude Code knows which shell commands only read, and can refuse all others. But an allow rule in
any settings file would let one through. So it loads none, and is handed the rest of the user's.
"""

from typing import Any

from swarm_bus.hosts import assets
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.claude import settings
from swarm_bus.hosts.claude.install import rules_allowing, settings_files

_EDIT_TOOLS = ("Edit", "Write", "NotebookEdit", "EnterWorktree", "Agent(isolation:worktree)")


def flags_for(options: Options) -> list[str]:
    """With no settings, it finds the project's CLAUDE.md only as that of an added folder."""
    return ["--permission-mode=dontAsk", "--setting-sources=", f"--add-dir={options.folder}"]


def settings_for(options: Options) -> tuple[dict[str, Any], dict[str, str]]:
    """Its settings, and the variables that were among them: those may be secrets."""
    own, *projects = map(settings.in_file, settings_files(options.env, [options.folder]))
    env = settings.take_variables(own)
    env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
    refused = [
        rule
        for layer in (own, *projects, settings.in_arguments(options))
        for verdict in ("deny", "ask")
        for rule in layer.get("permissions", {}).get(verdict, [])
    ]
    own["permissions"] = {
        "allow": rules_allowing(assets.HARMLESS.split()),
        "deny": [*_EDIT_TOOLS, *refused],
    }
    if "sandbox" in own:
        own["sandbox"]["autoAllowBashIfSandboxed"] = False
    return own, env
