"""The log of what went wrong where nobody was watching: in hooks and couriers."""

import os
import time
from contextlib import suppress

from swarm_bus.paths import Home

MAX_BYTES = 1024 * 1024


def write(home: Home, text: str) -> None:
    """Append an entry, keeping one older file. A log that cannot be written stops nothing."""
    path = home.file("swarm.log")
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    with suppress(OSError), open(path, "a", encoding="utf-8", errors="replace") as file:
        file.write(f"{stamp} [{os.getpid()}] {text.rstrip()}\n")
        if file.tell() > MAX_BYTES:
            os.replace(path, f"{path}.1")


def exception(home: Home, where: str) -> None:
    from traceback import format_exc

    write(home, f"{where}: {format_exc()}")
