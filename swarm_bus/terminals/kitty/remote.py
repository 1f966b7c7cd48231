"""kitty's remote control protocol: JSON inside an escape code, on a Unix socket.

`kitty @` does the same, but starts a Python of its own for each command.
"""

import json
import socket
from typing import Any, NamedTuple

from swarm_bus.errors import TransportError
from swarm_bus.terminals import wire
from swarm_bus.terminals.base import Refused

OLDEST_VERSION = "0.26.5"
_PEER = "kitty"
_START, _END = b"\x1bP@kitty-cmd", b"\x1b\\"
_PROTOCOL = (0, 26, 0)  # kitty refuses a client that is newer than itself


class Window(NamedTuple):
    """What kitty calls a window, and swarm a pane."""

    pid: int
    title: str
    rows: int
    tab_title: str
    """The title that its tab has been given, or "" if the tab shows a window's."""
    is_shown: bool


def ask(server: str, command: str, **payload: object) -> Any:
    """Have kitty carry out a command, and return what it says, if anything."""
    request = json.dumps({"cmd": command, "version": _PROTOCOL, "payload": payload})
    address = f"\0{server[1:]}" if server.startswith("@") else server
    with wire.socket_to(address, _PEER) as connection:
        connection.sendall(_START + request.encode() + _END)
        # Text that was sent gets no answer. kitty hangs up when it has dealt with all it was given.
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as stream:
            said = stream.read()
        if not said and command == "send-text":
            return None
        if not said:
            raise TransportError("kitty hung up without an answer.")
        reply = json.loads(said.removeprefix(_START).removesuffix(_END))
        if not reply["ok"]:
            raise Refused(f"kitty: {reply['error']}")
        return reply.get("data")


def windows(server: str) -> dict[str, Window]:
    """All of a kitty's windows, by id."""
    with wire.parsing(_PEER):
        tabs = [tab for frame in json.loads(ask(server, "ls")) for tab in frame["tabs"]]
        return {str(each["id"]): _window(each, tab) for tab in tabs for each in tab["windows"]}


def _window(window: dict[str, Any], tab: dict[str, Any]) -> Window:
    is_automatic = any(each["title"] == tab["title"] for each in tab["windows"])
    is_covered = tab["layout"] == "stack" and not _is_active(window, "window")
    return Window(
        pid=window["pid"],
        title=window["title"],
        rows=window["lines"],
        tab_title="" if is_automatic else tab["title"],
        is_shown=_is_active(tab, "tab") and not is_covered,
    )


def _is_active(item: dict[str, Any], kind: str) -> bool:
    """Versions differ in what they call this."""
    return bool(item.get("is_active") or item.get(f"is_active_{kind}"))
