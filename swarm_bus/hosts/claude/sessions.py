"""Claude Code's running sessions: the files that it keeps on them, and their inbox sockets."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from swarm_bus.core.agent import Binding, Mode
from swarm_bus.hosts.base.sessions import BaseSessions, Waker, entries_with, transcript_tail
from swarm_bus.hosts.claude import BYPASS_FLAG, HOST
from swarm_bus.model import State
from swarm_bus.system import processes
from swarm_bus.system.processes import Process

_STATUS = {"idle": State.IDLE, "busy": State.BUSY, "waiting": State.BLOCKED}


class Sessions(BaseSessions):
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"folder": HOST.folder(env)}

    def wakers(self, binding: Binding) -> list[Waker]:
        path = _own_record(binding).get("messagingSocketPath")
        # With permissions bypassed, a message on the socket would open a dialog.
        if not path or _is_bypassing(binding):
            return []
        return [partial(_post, path)]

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

    def can_resume(self, binding: Binding) -> bool:
        return bool(_transcript(binding))

    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        binding = Binding(Mode.AGENT, process=process.key, details=self.details(env, None))
        return _own_record(binding).get("sessionId")


def _own_record(binding: Binding) -> dict[str, Any]:
    """The file in which a running Claude Code describes itself. Its format is not official."""
    if not binding.process:
        return {}
    pid = processes.pid_of(binding.process)
    path = os.path.join(binding.details["folder"], "sessions", f"{pid}.json")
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
    """Whether permissions may be bypassed: as its hooks last said, or else by its command line."""
    mode = binding.details.get("permissions")
    if mode:
        return mode == "bypassPermissions"
    try:
        process = processes.find(binding.process) if binding.process else None
    except OSError:
        return True
    return bool(process and BYPASS_FLAG in process.argv)


def _post(path: str, text: str) -> bool:
    """Write a message to a session's inbox socket."""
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
