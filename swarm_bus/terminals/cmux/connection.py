"""The Cmux app's socket: finding it, being let in, and making one request."""

import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from swarm_bus.terminals import wire
from swarm_bus.terminals.base import Refused

PEER = "Cmux"
_FOLDERS = ("~/.local/state/cmux", "~/Library/Application Support/cmux")  # the second is older
_PATIENCE = 2.0


class Declined(Refused):
    """The app turned down this one request. Its messages are localized, and its codes are not."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"Cmux: {code}: {message}")
        self.code = code


class Busy(Refused):
    """The app did not look at the request, and says when to ask again."""

    def __init__(self, milliseconds: int) -> None:
        super().__init__("Cmux is too busy to answer. Try again.")
        self.wait = milliseconds / 1000


def find(env: Mapping[str, str]) -> str | None:
    """The socket on which the app listens. One that has quit may have left its file behind."""
    named = env.get("CMUX_SOCKET_PATH")
    if named:
        return named if os.path.exists(named) else None
    for folder in map(os.path.expanduser, _FOLDERS):
        usual = os.path.join(folder, "cmux.sock")
        latest = _saved(folder, "last-socket-path")
        per_user = os.path.join(folder, f"cmux-{os.getuid()}.sock")
        for path in filter(None, (usual, latest, per_user)):
            with suppress(Refused), wire.connect(path, PEER):
                return path
    return None


def call(server: str, method: str, **params: object) -> Any:
    """Make a request, again if the app is busy, and return its result.

    Each has a connection of its own, as with the app's command line: reads on a shared one would
    be rationed to ten a second.
    """
    request = json.dumps({"id": "1", "method": method, "params": params})
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            with wire.connect(server, PEER) as connection:
                _log_in(connection)
                return _result(_ask(connection, request))
        except Busy as busy:
            if time.monotonic() + busy.wait > deadline:
                raise
            time.sleep(busy.wait)


def _log_in(connection: wire.Connection) -> None:
    password = _password()
    if not password:
        return
    reply = _ask(connection, f"auth {password}")
    wants_none = "Unknown command 'auth'" in reply
    if reply.startswith("ERROR:") and not wants_none:
        raise _refusal(reply)


def _password() -> str:
    given = os.environ.get("CMUX_SOCKET_PASSWORD")
    if given:
        return given
    saved = (_saved(os.path.expanduser(folder), "socket-control-password") for folder in _FOLDERS)
    return next(filter(None, saved), "")


def _saved(folder: str, name: str) -> str:
    """The line that the app keeps in one of its files, or nothing."""
    try:
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            return file.readline().strip()
    except (OSError, UnicodeError):
        return ""


def _ask(connection: wire.Connection, request: str) -> str:
    # The capability admits a process that is no longer the app's descendant, such as a courier.
    capability = os.environ.get("CMUX_SOCKET_CAPABILITY")
    return connection.ask(f"_cmux_capability_v1 {capability} {request}" if capability else request)


def _result(reply: str) -> Any:
    if reply.startswith("ERROR:"):
        raise _refusal(reply)
    answer = json.loads(reply)
    if answer["ok"]:
        return answer["result"]
    error = answer["error"]
    if error["code"] in ("rate_limited", "overloaded"):
        raise Busy(error["data"]["retry_after_ms"])
    if error["code"] == "auth_required":
        raise _refusal("it wants its password")
    raise Declined(error["code"], error.get("message", ""))


def _refusal(reply: str) -> Refused:
    """The error for a reply in plain text, which is how the app turns a connection away."""
    reason = reply.removeprefix("ERROR:").strip()
    busy = re.match(r"overloaded retry_after_ms=(\d+)", reason)
    if busy:
        return Busy(int(busy[1]))
    if "password" in reason.lower():
        advice = "Set CMUX_SOCKET_PASSWORD to the password in its settings."
    else:
        advice = 'Run it in a Cmux tab, or set automation.socketControlMode to "automation".'
    return Refused(f"Cmux turned swarm away ({reason}). {advice}")
