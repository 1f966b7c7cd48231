"""The files in a host's folder: where they go, reading and replacing them, and swarm's record."""

import json
import os
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.hosts import HOSTS, assets, versions
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.install import SCRIPT, InstallPlan
from swarm_bus.system.paths import Home
from swarm_bus.util import jsonc

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 100
UNTOUCHED = "It is untouched; fix it and run this again."
RECORD = "swarm/installed.json"


# Reading and replacing the files in a host's folder.


def read(path: Path) -> bytes | None:
    """A file's content, or None if there is no such file."""
    if not path.exists():
        return None
    if not path.is_file():
        raise Invalid(f"{path} is not a file. {UNTOUCHED}")
    if path.stat().st_size > MAX_BYTES:
        raise Invalid(f"{path} is over the 4 MiB limit. {UNTOUCHED}")
    return path.read_bytes()


def read_json(path: Path, allows_comments: bool = False) -> str | None:
    """The text of a JSON file, checked. None if the file is absent or blank."""
    try:
        text = (read(path) or b"").decode()
        if not text.strip("\ufeff \t\r\n"):
            return None
        strict = jsonc.strict(text) if allows_comments else text
        too_deep = _depth(json.loads(strict.removeprefix("\ufeff"))) > MAX_DEPTH
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: not valid JSON ({error.msg})"
        raise Invalid(f"{path}, {problem}. {UNTOUCHED}") from None
    except ValueError:
        raise Invalid(f"{path} has a number that is too long to read. {UNTOUCHED}") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise Invalid(f"{path} is nested past the limit of {MAX_DEPTH} levels. {UNTOUCHED}")
    return text


def load_json(path: Path) -> Any:
    """The value in a JSON file. One that is absent or blank counts as an empty object."""
    return json.loads((read_json(path) or "{}").removeprefix("\ufeff"))


def write(path: Path, text: str, mode: int) -> None:
    """Replace a file in one step, keeping its mode and any link that points to it."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".swarm-") as scratch:
        draft = Path(scratch, "new")
        with draft.open("wb") as file:
            file.write(os.fsencode(text))
            file.flush()
            os.fsync(file.fileno())
        if target.exists():  # a script stays one that its owner can run
            mode = target.stat().st_mode | (mode & stat.S_IXUSR)
        draft.chmod(mode)
        draft.replace(target)


def _depth(value: Any) -> int:
    """How many objects and arrays deep a JSON value goes."""
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return 0
    return 1 + max(map(_depth, value), default=0)


# Where swarm's files go in a host's folder, by the host's own plan.


def hosts_present(env: Mapping[str, str]) -> list[Host]:
    """The hosts that this user has."""
    return [
        host
        for host in HOSTS.values()
        if os.path.isdir(host.folder(env)) or versions.is_installed(host, env)
    ]


def plan_of(host: Host, env: Mapping[str, str]) -> InstallPlan:
    """What a host says that it needs."""
    return host.install.plan(str(Path(host.folder(env), SCRIPT)), assets.HARMLESS.split())


def hook_script(host: Host, env: Mapping[str, str]) -> str:
    """The script that an install would write, for a plugin that keeps its own copy."""
    return assets.script(Home.find(env), plan_of(host, env).script)


def skills_home(host: Host, env: Mapping[str, str]) -> Path:
    """The folder whose `skills` a host reads."""
    return Path(host.folder(env), plan_of(host, env).skills_home)


# swarm's record of what it put in a host's folder.


class Record(NamedTuple):
    files: list[str]
    """The whole files that were installed. Those in the host's folder are relative to it."""
    digests: list[str]
    """The SHA-256 of each text that swarm has written. The first release kept none."""
    made: list[str]
    """The files and folders that were not there before."""
    added: list[list[Any]]
    """What was added to the settings: [path] for a container, [path, rule] for a rule."""

    @classmethod
    def empty(cls) -> "Record":
        return cls([], [], [], [])

    @classmethod
    def load(cls, path: Path) -> "Record":
        """The record at a path, which is empty if there is no file."""
        try:
            stored = load_json(path)
        except Invalid as error:
            raise _damaged(str(error).removesuffix(UNTOUCHED).rstrip()) from None
        if isinstance(stored, dict):
            record = cls(*(stored.get(field, []) for field in cls._fields))
            if record._is_well_formed():
                return record
        raise _damaged(f"{path} is not as swarm wrote it.")

    @property
    def text(self) -> str:
        return json.dumps(self._asdict(), indent=2) + "\n"

    def _is_well_formed(self) -> bool:
        return (
            all(map(_is_list_of_text, (self.files, self.digests, self.made)))
            and isinstance(self.added, list)
            and all(map(_is_addition, self.added))
        )


def _is_addition(value: object) -> bool:
    match value:
        case [path] | [path, str()]:
            return bool(path) and _is_list_of_text(path)
    return False


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(word, str) and "\0" not in word for word in value
    )


def _damaged(cause: str) -> Invalid:
    return Invalid(
        f"{cause} Nothing was changed. Delete that record and run this again: "
        "swarm will then leave whatever it cannot tell is its own."
    )
