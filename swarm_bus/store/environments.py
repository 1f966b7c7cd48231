"""Members' own variables, and teams' values. They may be secrets, and so live in private files.

A file has a random name, which a row of `launches`, `team_settings` or `runs` records. It goes once
no row does.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from swarm_bus.errors import NotFound
from swarm_bus.store import Database, launch_table, run_table, team_table
from swarm_bus.system.paths import Home

_FOLDER = "environments"
_NAME = r"swarm-env-[0-9a-f]{16}\.json"


def keep(db: Database, env: Mapping[str, str]) -> str | None:
    """Store any variables, in the transaction that records the file's name, which is returned."""
    if not env:
        return None
    name = f"swarm-env-{os.urandom(8).hex()}.json"
    path = os.path.join(db.home.folder(_FOLDER), name)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump(env, file)
    return name


def load(db: Database, name: str | None) -> dict[str, str]:
    if not name:
        return {}
    try:
        with open(db.home.file(_FOLDER, name), "rb") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        raise NotFound(
            "This member's env is no longer kept, since no backup holds it. "
            "Once it has stopped, start it with `swarm up`."
        ) from None


def every(home: Home) -> Iterator[dict[str, str]]:
    """All that are kept, but for a file that is just being written or deleted."""
    folder = home.file(_FOLDER)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if re.fullmatch(_NAME, name):
            with suppress(FileNotFoundError, ValueError), open(home.file(_FOLDER, name)) as file:
                yield json.load(file)


def forget_unused(db: Database) -> None:
    """Delete the files that no row names."""
    folder = db.home.file(_FOLDER)
    if not os.path.isdir(folder):
        return
    with db.write():
        used = launch_table.env_files(db) | team_table.values_files(db)
        used |= run_table.values_files(db)
        for name in set(os.listdir(folder)) - used:
            if re.fullmatch(_NAME, name):
                os.unlink(os.path.join(folder, name))
