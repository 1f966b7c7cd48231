"""The log of what went wrong where nobody was watching: in hooks and couriers."""

import os
import re
import sys
import time
from contextlib import suppress
from itertools import count

from swarm_bus.system.paths import Home, is_blank

MAX_BYTES = 1024 * 1024
_ENTRY = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ \[\d+\] "


def write(home: Home, text: str) -> None:
    """Append an entry, keeping one older file. A log that cannot be written stops nothing."""
    path = home.file("swarm.log")
    with suppress(OSError):
        _append(path, text)
        if os.path.getsize(path) > MAX_BYTES:
            numbered = (f"{path}.{number}" for number in count(1))
            older = next(filter(_may_replace, numbered))
            os.replace(path, older)
            _append(path, f"Earlier entries are in {older}.")  # and this marks the file as ours


def _append(path: str, text: str) -> None:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with open(descriptor, "a", encoding="utf-8", errors="replace") as file:
        file.write(f"{stamp} [{os.getpid()}] {text.rstrip()}\n")


def _may_replace(path: str) -> bool:
    """A file that does not begin with one of swarm's entries may be the user's."""
    if is_blank(path):
        return True
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return bool(re.match(_ENTRY, file.read(100)))


def exception(home: Home, where: str) -> None:
    """Log the exception that is being handled. It is named first: a full disk may cut the rest."""
    from traceback import format_exc, format_exception_only

    write(home, f"{where}: {format_exception_only(sys.exception())[0]}{format_exc()}")
