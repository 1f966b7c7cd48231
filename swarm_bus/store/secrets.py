"""The secrets that swarm knows of on this machine, and the private files that hold some of them.

Members' own variables and teams' values may be secrets, and so live in files. Each has a random
name, which a row of `launches`, `team_settings` or `runs` records. It goes once no row does, but
for the secrets that mail or tasks quote, which a report must still mask.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.store import Database, launch_table, run_table, team_table, tokens
from swarm_bus.system.paths import VARIABLES, Home
from swarm_bus.util.secrets import TOKEN, Mask, Secret, in_variables, quoted_in

FOLDER = VARIABLES
_NAME = r"swarm-env-[0-9a-f]{16}\.json"
_QUOTING = """SELECT title FROM tasks WHERE instr(title, ?1)
              UNION ALL SELECT note FROM task_steps WHERE instr(note, ?1)
              UNION ALL SELECT body FROM messages WHERE instr(body, ?1) LIMIT 1"""


def known(home: Home, *envs: Mapping[str, str]) -> Iterator[Secret]:
    """Its own tokens, and those among the variables of this process, of teams, and in `envs`."""
    yield from ((TOKEN, token) for token in tokens.every(home))
    for env in (os.environ, *envs, *_all_variables(home)):
        yield from in_variables(env)


def mask(home: Home, *envs: Mapping[str, str]) -> Mask:
    """For any text that is shown, posted or sent to another machine, but mail and tasks."""
    return Mask(known(home, *envs))


def keep_variables(db: Database, env: Mapping[str, str]) -> str | None:
    """Store any variables, in the transaction that records the file's name, which is returned."""
    if not env:
        return None
    name = f"swarm-env-{os.urandom(8).hex()}.json"
    path = os.path.join(db.home.folder(FOLDER), name)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump(env, file)
    return name


def load_variables(db: Database, name: str | None) -> dict[str, str]:
    if not name:
        return {}
    try:
        with open(db.home.file(FOLDER, name), "rb") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        raise NotFound(
            "This member's env is no longer kept, since no backup holds it. "
            "Once it has stopped, start it with `swarm up`."
        ) from None


def _all_variables(home: Home) -> Iterator[dict[str, str]]:
    """All that are kept, for a standing team's keeper too."""
    folder = home.file(FOLDER)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if re.fullmatch(rf"{_NAME}|keeper-\d+\.json", name):
            yield _read(home, name)


def forget_unused_variables(db: Database) -> None:
    """Delete the files that no row names."""
    folder = db.home.file(FOLDER)
    if not os.path.isdir(folder):
        return
    with db.write():
        used = launch_table.env_files(db) | team_table.values_files(db)
        used |= run_table.values_files(db)
        names = {name for name in os.listdir(folder) if re.fullmatch(_NAME, name)}
        kept = {value for name in names & used for _, value in in_variables(_read(db.home, name))}
        for name in names - used:
            env = _read(db.home, name)
            quoted = _quoted(db, [each for each in in_variables(env) if each[1] not in kept])
            kept.update(quoted.values())
            if not quoted or quoted != env:
                keep_variables(db, quoted)
                os.unlink(os.path.join(folder, name))


def _quoted(db: Database, secrets: Iterable[Secret]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in secrets:
        with suppress(Invalid):  # it is not UTF-8, so no stored text holds it
            found |= quoted_in(db.value(_QUOTING, value) or "", [(name, value)])
    return found


def _read(home: Home, name: str) -> dict[str, str]:
    """Nothing, for a file that is just being written or deleted."""
    with suppress(FileNotFoundError, ValueError), open(home.file(FOLDER, name)) as file:
        return dict(json.load(file))
    return {}
