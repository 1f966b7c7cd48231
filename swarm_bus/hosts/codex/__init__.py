"""Codex. By default its sessions run in one shared daemon, far from the panes that show them."""

import os
from collections.abc import Mapping, Sequence

from swarm_bus.hosts.base import Host

QUESTION_TOOL = "request_user_input_async"  # it returns at once, and the answer is a later prompt
NO_CMUX_HOOKS = "CMUX_CODEX_HOOKS_DISABLED"
"""Set to 1, it keeps the Cmux app's shim around `codex` from adding flags of its own."""


class Codex(Host):
    name = "codex"
    title = "Codex"
    oldest_version = "0.156.0"  # the first with --no-daemon
    session_variable = "CODEX_THREAD_ID"
    tool_variable = "CODEX_THREAD_ID"
    private_variables = (
        "CODEX_THREAD",
        "CODEX_SESSION",
        "CODEX_SANDBOX",
        "CODEX_TOOL",
        "CODEX_PERMISSION",
        "CODEX_CI",
    )
    folder_variable = "CODEX_HOME"
    key_variables = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY")

    def is_sandbox(self, argv: Sequence[str]) -> bool:
        return bool(argv) and os.path.basename(argv[0]) == "codex-linux-sandbox"

    def is_shared(self, argv: Sequence[str]) -> bool:
        return "app-server" in argv[1:]

    def is_subagent(self, env: Mapping[str, str]) -> bool:
        thread = env.get(self.session_variable)
        return env.get("CODEX_SESSION_ID", thread) != thread

    def variables_of_call(self, meta: Mapping[str, object]) -> dict[str, str]:
        return {"CODEX_SESSION_ID": str(meta["sessionId"])} if "sessionId" in meta else {}


HOST = Codex()
