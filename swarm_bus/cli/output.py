"""Printing. Whatever members wrote is made inert on its way to the terminal."""

import json
import sys
from collections.abc import Sequence
from datetime import datetime

import click

from swarm_bus.core.text import one_line, printable, unforged
from swarm_bus.model import to_json


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def writes_to_file() -> bool:
    return sys.stdout is not None and sys.stdout.seekable() and not sys.stdout.isatty()


def report(value: object, text: str) -> None:
    """Print the value for a program, or the text for a person."""
    if sys.stdout is None:
        raise BrokenPipeError(0, "stdout is closed")
    click.echo(json.dumps(to_json(value)) if wants_json() else printable(text))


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
