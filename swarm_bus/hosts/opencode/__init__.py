"""OpenCode. It has no command hooks, so a plugin, `hooks.js`, calls swarm's script for it."""

import os
from collections.abc import Mapping, Sequence

from swarm_bus.hosts.base import Host

PLUGIN_OPTIONS = "SWARM_OPENCODE"
"""Holds what swarm's plugins are told of one start, as JSON."""
_SERVERS = ("serve", "web", "acp")


class OpenCode(Host):
    name = "opencode"
    title = "OpenCode"
    oldest_version = "1.18.33"  # the oldest on which the tests have been run
    session_variable = "SWARM_OPENCODE_SESSION"  # the plugin sets it
    tool_variable = "OPENCODE_PID"
    private_variables = (tool_variable, PLUGIN_OPTIONS)
    folder_variable = "XDG_CONFIG_HOME"
    key_variables = (  # it works with the models of every maker
        "OPENCODE_API_KEY",
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
    )

    def folder(self, env: Mapping[str, str]) -> str:
        parent = env.get(self.folder_variable) or os.path.expanduser("~/.config")
        return os.path.abspath(os.path.join(parent, self.name))

    def is_shared(self, argv: Sequence[str]) -> bool:
        return any(word in _SERVERS for word in argv[1:2])


HOST = OpenCode()
