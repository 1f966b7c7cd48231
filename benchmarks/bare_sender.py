"""The least that a sender in Python can do: it stores nothing, and checks nothing.

With `send ADDRESS TEXT` it sends that. With no arguments it is an MCP server. An address
is Claude Code's socket, or a pane of the tmux server that this runs in.
"""

import _socket
import datetime  # noqa: F401
import json
import os
import sqlite3  # noqa: F401
import sys
import typing  # noqa: F401


def send(_, to: str, text: str):
    if to.startswith("%"):
        keys = f"\x1b[200~{text}\x1b[201~\r"
        os.spawnlp(os.P_WAIT, "tmux", "tmux", "send-keys", "-t", to, "-l", keys)
    else:
        line = json.dumps({"type": "user", "message": {"role": "user", "content": text}})
        inbox = _socket.socket(_socket.AF_UNIX)
        inbox.connect(to)
        inbox.sendall(f"{line}\n".encode())
        inbox.close()
    return "sent"


if sys.argv[1:]:
    send(None, *sys.argv[2:])
else:
    from swarm_bus.util.tool_server import ServedTool, Server

    Server("swarm", "0", "", [ServedTool("send", send, {"readOnlyHint": True}, {})]).run()
