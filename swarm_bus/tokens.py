"""Bearer tokens. They live in private files of their own, and never in the database."""

import os
from collections.abc import Mapping
from contextlib import suppress

from swarm_bus.errors import Invalid
from swarm_bus.paths import Home
from swarm_bus.store import Database


def from_variable(env: Mapping[str, str], variable: str) -> str:
    # The name is not echoed: it is easy to pass the token itself by mistake.
    token = env.get(variable, "").strip()
    if not token:
        raise Invalid("The token's variable is not set. Give its name, without $.")
    if not (token.isascii() and token.isprintable()):
        raise Invalid("The token has characters that a header cannot carry. Check its variable.")
    return token


def load(home: Home, owner: int | str) -> str | None:
    try:
        with open(path(home, owner), encoding="utf-8") as file:
            return file.read().strip()
    except FileNotFoundError:
        return None


def save(home: Home, owner: int | str, token: str | None) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path(home, owner))
    if token:
        descriptor = os.open(path(home, owner), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(f"{token}\n")


def path(home: Home, owner: int | str) -> str:
    return os.path.join(home.folder("tokens"), str(owner))


def sweep(db: Database) -> None:
    """Forget the tokens of endpoints that are no longer members."""
    for name in os.listdir(db.home.folder("tokens")):
        registered = "SELECT 1 FROM agents WHERE id = ? AND left_at IS NULL AND mode = 'a2a'"
        if name.isdigit() and not db.value(registered, int(name)):
            save(db.home, name, None)
