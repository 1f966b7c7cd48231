"""A session that can change no file.

Claude Code knows which shell commands only read, and can refuse all others. But an allow rule in
any settings file would let one through. So it loads none, and is handed the rest of the user's.
"""

from typing import Any

from swarm_bus.hosts import assets
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.claude import settings
from swarm_bus.hosts.claude.install import rules_allowing

_EDIT_TOOLS = ("Edit", "Write", "NotebookEdit", "EnterWorktree", "Agent(isolation:worktree)")


def flags_for(options: Options) -> list[str]:
    return ["--permission-mode=dontAsk", *settings.flags_loading("", options)]


def settings_for(options: Options) -> tuple[dict[str, Any], dict[str, str]]:
    """Its settings, and the variables that were among them: those may be secrets."""
    own = settings.of_user(options)
    env = settings.take_variables(own)
    refused = settings.refusals(own, *settings.of_project(options), settings.in_arguments(options))
    own["permissions"] = {
        "allow": rules_allowing(assets.HARMLESS.split()),
        "deny": [*_EDIT_TOOLS, *refused],
    }
    if "sandbox" in own:
        own["sandbox"]["autoAllowBashIfSandboxed"] = False
    return own, env | settings.WITH_PROJECT_NOTES
