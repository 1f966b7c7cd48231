"""Running `nats-server` as a hub."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable

from swarm_bus.errors import NotFound, TransportError
from swarm_bus.system import programs

PROGRAM = "nats-server"
_USUAL_FOLDER = "/usr/sbin"  # Debian's, which is not on a user's PATH


def run(folder: str, host: str, port: int, token: str, ready: Callable[[int], None]) -> None:
    """Serve until interrupted, with the streams in a folder. `ready` is told the port."""
    program = shutil.which(PROGRAM) or shutil.which(PROGRAM, path=_USUAL_FOLDER)
    if not program:
        raise NotFound(
            f"{PROGRAM} is missing. Get it with `sudo apt install {PROGRAM}` "
            f"or `brew install {PROGRAM}`."
        )
    settings = {
        "host": host,
        "port": port or -1,
        "authorization": {"token": token},
        "jetstream": {"store_dir": folder},
    }
    # The file has no name, so no token is left behind however this ends.
    with tempfile.TemporaryFile("w", encoding="utf-8", dir=folder) as file:
        file.write(json.dumps(settings, ensure_ascii=False, indent=1))
        file.seek(0)
        argv = [program, "--config", f"/dev/fd/{file.fileno()}"]
        with subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=[file.fileno()]
        ) as server:
            try:
                with programs.tied(server.pid):
                    last_words = _follow(server, ready)
            finally:
                server.terminate()
    if server.returncode:
        raise TransportError(f"{PROGRAM} has ended: {last_words.replace(token, '…')}")


def _follow(server: subprocess.Popen[bytes], ready: Callable[[int], None]) -> str:
    """Read its log to the end, and return the last line."""
    line = ""
    for line in map(os.fsdecode, server.stderr or ()):
        listening = re.search(r"Listening for client connections on \S+:(\d+)", line)
        if listening:
            ready(int(listening[1]))
    server.wait()
    return line.rpartition("] ")[2].strip()
