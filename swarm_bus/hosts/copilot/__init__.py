"""GitHub Copilot CLI."""

import os
import re
import time
from collections.abc import Mapping, Sequence

from swarm_bus.hosts.base import Host

PROMPT_FLAG = "--interactive"
PLUGIN_VARIABLES = "SWARM_COPILOT_"
"""How the names start of the variables that hold the commands of `plugin/hooks.json`."""
LOCK = r"inuse\.(\d+)\.lock"
"""The name of the file that a process keeps in the folder of each session that it has open."""
_REAPED_WITHIN = 3.0


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    oldest_version = "1.0.102"
    session_variable = "COPILOT_AGENT_SESSION_ID"
    tool_variable = "COPILOT_CLI"
    private_variables = (
        "COPILOT_AGENT_SESSION_ID",
        "COPILOT_CLI",
        "COPILOT_LOADER_PID",
        "COPILOT_HOOK_DIR",
        "COPILOT_PROJECT_DIR",
        PLUGIN_VARIABLES,
    )
    folder_variable = "COPILOT_HOME"
    key_variables = (
        "COPILOT_GITHUB_TOKEN",
        "COPILOT_PROVIDER_API_KEY",
        "COPILOT_PROVIDER_BEARER_TOKEN",
    )
    stays_autonomous = True
    lacks = {  # noqa: RUF012
        "remote approvals": "its permission hook runs before it knows whether it will ask",
    }

    def runs_as(self, argv: Sequence[str]) -> bool:
        return super().runs_as(argv) or "/@github/copilot/npm-loader.js" in " ".join(argv[:2])

    def await_release(self, env: Mapping[str, str], session: str) -> None:
        """It stops at a dialog if a lock names a process that has died and is not yet reaped."""
        from pathlib import Path

        import psutil

        from swarm_bus.system import processes

        deadline = time.monotonic() + _REAPED_WITHIN
        files = Path(sessions_in(self.folder(env)), session).glob("*")
        locks = filter(None, (re.fullmatch(LOCK, file.name) for file in files))
        for pid in (int(lock[1]) for lock in locks):
            while (
                psutil.pid_exists(pid) and not processes.look(pid) and time.monotonic() < deadline
            ):
                time.sleep(0.05)

    def is_subagent(self, env: Mapping[str, str]) -> bool:
        # A subagent's commands get an id of their own, for which no folder is made.
        sessions = sessions_in(self.folder(env))
        own = os.path.join(sessions, env.get(self.session_variable, ""))
        return os.path.isdir(sessions) and not os.path.isdir(own)


HOST = Copilot()


def sessions_in(folder: str) -> str:
    """Where it keeps a folder for each session."""
    return os.path.join(folder, "session-state")


def only_if(text: str, command: str) -> str:
    """Shell code that runs a hook's command if its input holds this text."""
    return f"""input=$(cat); case $input in *'{text}'*) printf %s "$input" | {command} ;; esac"""


def arguments_around() -> list[str]:
    """The command line of the Copilot CLI that runs this hook."""
    from swarm_bus.system import processes

    lineage = processes.lineage(os.getppid())
    return next((process.argv for process in lineage if HOST.runs_as(process.argv)), [])
