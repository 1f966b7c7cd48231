"""Saying what a command deletes, and asking a person first."""

import sys
from collections.abc import Callable, Mapping

import click

from swarm_bus.core.text import printable
from swarm_bus.errors import SwarmError

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask, even at a terminal.")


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
        parts[kind] = f"{count} {noun.removesuffix('s') if count == 1 else noun}"
    if "unread_messages" in parts:
        del parts["unread_messages"]
        parts["messages"] += f" ({counts['unread_messages']} unread)"
    return ", ".join(parts.values()) or "nothing"
