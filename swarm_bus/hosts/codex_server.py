"""Talking to Codex's app server: the running daemon, or one started for a single question."""

import json
import os
import re
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from swarm_bus import __version__
from swarm_bus.errors import TransportError

LOG_LAG = 12.0  # the daemon writes its log every ten seconds
_HELLO = {"clientInfo": {"name": "swarm", "version": __version__}}


def start_turn(folder: str, thread: str, text: str) -> bool:
    """Have the daemon start a turn. Unlike `codex queue`, this works after Esc."""
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import unix_connect

    path = os.path.realpath(os.path.join(folder, "app-server-control", "app-server-control.sock"))
    turn = {"threadId": thread, "input": [{"type": "text", "text": text}]}
    try:
        with unix_connect(path, compression=None, open_timeout=3, close_timeout=0.2) as daemon:
            replies = iter(lambda: daemon.recv(timeout=5), None)
            daemon.send(_request("initialize", _HELLO))
            _result("initialize", replies)
            daemon.send(_request("turn/start", turn))
            _result("turn/start", replies)
    except (OSError, WebSocketException, TransportError):
        return False
    return True


def listed_hooks(env: Mapping[str, str]) -> list[dict[str, Any]]:
    from swarm_bus.system.programs import converse

    questions = f"{_request('initialize', _HELLO)}\n{_request('hooks/list', {})}\n"
    with converse(["codex", "app-server"], questions, env=env, timeout=20) as replies:
        return [hook for place in _result("hooks/list", replies)["data"] for hook in place["hooks"]]


def window_of(folder: str, thread: str) -> str | None:
    """The daemon's connection that opened a thread, which stands for one Codex window.

    Nothing official ties a thread to the one that /clear replaces it with. The daemon's log does.
    """
    path = os.path.join(folder, "logs_2.sqlite")
    if not os.path.exists(path):
        return None
    try:
        with closing(sqlite3.connect(path, timeout=1)) as log:
            row = log.execute(
                """SELECT process_uuid, feedback_log_body FROM logs WHERE thread_id = ?
                   AND (feedback_log_body LIKE '%method="thread/start"%'
                        OR feedback_log_body LIKE '%method="thread/resume"%')
                   ORDER BY id DESC LIMIT 1""",
                (thread,),
            ).fetchone()
    except sqlite3.Error:
        return None
    found = row and re.search(r"connection_id=(\d+)", row[1])
    return f"{row[0]}/{found[1]}" if found else None


def _request(method: str, params: Mapping[str, object]) -> str:
    return json.dumps({"id": method, "method": method, "params": params})


def _result(method: str, replies: Iterable[str | bytes | None]) -> Any:
    for line in replies:
        try:
            reply = json.loads(line or "")
        except ValueError:
            continue
        if reply.get("id") == method and "result" in reply:
            return reply["result"]
        if reply.get("id") == method:
            break
    raise TransportError(f"Codex did not answer {method}.")
