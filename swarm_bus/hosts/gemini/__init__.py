"""Gemini CLI."""

import os
from collections.abc import Mapping, Sequence

from swarm_bus.hosts.base import Host


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    oldest_version = "0.72.0"  # with 0.61.0, mail can stall after Esc
    session_variable = "GEMINI_SESSION_ID"
    tells_session = False
    tool_variable = "GEMINI_CLI"
    private_variables = (
        "GEMINI_SESSION_ID",
        "GEMINI_CLI_IN_SHELL",
        "GEMINI_CLI_NO_RELAUNCH",
        "GEMINI_CWD",
        "GEMINI_PLANS_DIR",
        "GEMINI_PROJECT_DIR",
    )
    folder_variable = "GEMINI_CLI_HOME"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    takes_back_turns = True
    lacks: Mapping[str, str] = {
        "native wake": "only keys start a turn, so mail waits behind a draft, or with no pane",
        "remote approvals": "its hooks cannot answer a dialog",
    }

    def folder(self, env: Mapping[str, str]) -> str:
        """Its variable stands in for the home folder."""
        home = os.path.expanduser(env.get(self.folder_variable) or "~")
        return os.path.abspath(os.path.join(home, ".gemini"))

    def runs_as(self, argv: Sequence[str]) -> bool:
        """It starts itself again, with options for Node."""
        words = [word for word in argv if not word.startswith("-")][:2]
        is_node = bool(words) and os.path.basename(words[0]) == "node"
        return super().runs_as(words if is_node else argv)


HOST = Gemini()
