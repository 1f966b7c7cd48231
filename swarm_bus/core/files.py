"""A file on its way into a message."""

import re
from typing import NamedTuple

from swarm_bus.core.text import one_line

MAX_BYTES = 25 * 1024 * 1024
MAX_COUNT = 20  # in one message
MAX_LINKED_BYTES = 2 * MAX_BYTES  # of one message's files, where they travel in one record
NO_TEXT = "(files only)"
"""The body of a message that came with nothing else."""
_MAX_NAME = 255


class File(NamedTuple):
    name: str
    content: bytes


def label(name: str) -> str:
    """What readers are told that a file is called: its last part, as one printable line."""
    last = one_line(re.split(r"[/\\]", name)[-1])[-_MAX_NAME:]
    return last if last.strip(".") else "unnamed"
