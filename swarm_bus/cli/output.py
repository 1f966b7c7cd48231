"""Printing, and asking the person. What members wrote is made inert on its way to the terminal."""

import json
import os
import stat
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

import click

from swarm_bus.errors import SwarmError
from swarm_bus.model import to_json
from swarm_bus.util.text import one_line, printable, unforged

_READER_WAIT = 0.5  # for a program that reads only once this one has ended
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask, even at a terminal.")


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def writes_to_file() -> bool:
    return sys.stdout is not None and sys.stdout.seekable() and not sys.stdout.isatty()


def report(value: object, text: str) -> None:
    """Print the value for a program, or the text for a person."""
    if sys.stdout is None:
        raise BrokenPipeError(0, "stdout is closed")
    click.echo(json.dumps(to_json(value)) if wants_json() else printable(text))


def report_whole(value: object, text: str) -> None:
    """Like `report`, but raise BrokenPipeError if a pipe's reader stops early, as `head` does.

    A pipe takes a whole text at once, so the last newline is held back until the rest is read.
    """
    if wants_json() or not _writes_to_pipe():
        report(value, text)
        return
    deadline = time.monotonic() + _READER_WAIT
    for part in (printable(text), "\n"):
        click.echo(part, nl=False)
        _await_reader(deadline)


def _writes_to_pipe() -> bool:
    try:
        return sys.stdout is not None and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:
        return False


def _await_reader(deadline: float) -> None:
    import fcntl
    import select
    import termios

    closing = select.poll()
    closing.register(sys.stdout, 0)
    while time.monotonic() < deadline:
        has_closed = closing.poll(0)
        if not any(fcntl.ioctl(sys.stdout, termios.FIONREAD, bytes(4))):
            return
        if has_closed:
            raise BrokenPipeError(0, "its reader has stopped")
        time.sleep(0.0002)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows in aligned columns. A column that is empty throughout takes no room."""
    cells = [[unforged(one_line(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def clock(time: datetime) -> str:
    """A time as the user's own clock shows it."""
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def ask(preview: Callable[[], str], *, yes: bool) -> None:
    """At a terminal, show what would go and stop unless the person agrees. Scripts go ahead.

    An empty preview means that there is nothing to lose, and so nothing to ask.
    """
    at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
    if yes or not at_terminal:
        return
    text = preview()
    if text and not click.confirm(f"{printable(text)}\nGo ahead?"):
        raise SwarmError("Nothing was changed.")


def amounts(counts: Mapping[str, int]) -> str:
    """Such as "2 members, 5 messages (1 unread), 1 task"."""
    parts = {}
    for kind, count in counts.items():
        noun = kind.replace("_", " ")
        one = noun.removesuffix("es" if noun.endswith("ches") else "s")
        parts[kind] = f"{count} {one if count == 1 else noun}"
    if "unread_messages" in parts:
        del parts["unread_messages"]
        parts["messages"] += f" ({counts['unread_messages']} unread)"
    return ", ".join(parts.values()) or "nothing"
