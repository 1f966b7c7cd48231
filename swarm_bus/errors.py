"""Every way that swarm refuses or fails. A message is one line: the cause, then the next step."""

import sys
from collections.abc import Container, Iterable


class SwarmError(Exception):
    """The base of all errors that the API raises on purpose."""

    exit_code = 1


class Invalid(SwarmError):
    """The input is malformed or past a limit."""


class NotFound(SwarmError):
    """No such swarm, member, message or task."""


class NotJoined(SwarmError):
    """The caller has to be a member, and is not."""


class Conflict(SwarmError):
    """Someone else holds the name, the task or the file."""


class StorageError(SwarmError):
    """The state folder or its database cannot be used."""


class TransportError(SwarmError):
    """A terminal, an endpoint or another program refused, or could not be reached."""


class WaitTimeout(SwarmError):
    """A wait ended without what it was waiting for."""

    exit_code = 3


def suggest(word: str, choices: Iterable[str], never: Container[str] = ()) -> str:
    """A sentence offering the choice nearest to a mistyped word, unless that is one of `never`."""
    from difflib import get_close_matches

    spelling = {choice.casefold(): choice for choice in choices}
    near = [spelling[match] for match in get_close_matches(word.casefold(), spelling, n=1)]
    return f' Did you mean "{near[0]}"?' if near and near[0] not in never else ""


def how_to_add(extra: str) -> str:
    """The step that adds an optional part, whether swarm came from a clone, a wheel or a URL."""
    import shlex

    # Only this Python's pip is sure to find swarm installed, and not to fetch a package by name.
    line = shlex.join([sys.executable, "-m", "pip", "install", f"swarm-agent-bus[{extra}]"])
    return f"Run ./install.sh again or, if you installed with pip: {line}"
