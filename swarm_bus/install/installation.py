"""One host's folder: what swarm wants there, and which of the things there are swarm's."""

import json
import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid, NotFound, TransportError
from swarm_bus.hosts import HOSTS, assets
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.install import SCRIPT, InstallPlan
from swarm_bus.install import disk
from swarm_bus.install.settings import HookCalls, Settings
from swarm_bus.operations import UNASKED
from swarm_bus.system import versions
from swarm_bus.system.paths import Home

_RECORD = "swarm/installed.json"
# The first release recorded no digests, so here are those of its files.
_FIRST_RELEASE = {
    "0e2fd465cf3abbbd4bc5730f423e8269767512de0882ff30f940bd650f5aff94",  # join-swarm
    "e5fe20011a5e715025b5fdacdef0505c0935887d98fd5482b8956b184eae2d47",  # leave-swarm
    "a5e509454aa4c5cf0e1da9025455a11736f45f8089457ff02734c93648a7057f",  # reset-swarm
    "525d0603f057e835e05800b717e07f9c30d91866fe167d4742eaae82302de0e5",  # swarm
    "60db86fbda16ee226f01d411eb24c1fc115b8dbb1cd9ed5a2dacbe66d463b632",  # swarm.rules
    "5c28c30553a5d3b83186e6996254e49e9777f7d0575e46490a8d44be0a4c8ca8",  # hook.sh, no paths
}
_PATHS_IN_SCRIPT = re.compile(rb"(?m)^(python|imports|home)=['/].*")


class Installation:
    def __init__(self, host: Host, home: Home, env: Mapping[str, str]) -> None:
        self.host = host
        self.env = env
        self.plan = plan_of(host, env)
        self.root = Path(host.folder(env))
        self.script = self.root / SCRIPT
        self.record_path = self.root / _RECORD
        self.record = Record.load(self.record_path)
        self.calls = HookCalls(self.script, self.record.made, env)

        skills = assets.skills()
        self.hook_files = {self.script: assets.script(home, self.plan.script)}
        self.hook_files |= {self.root / name: text for name, text in self.plan.hook_files.items()}
        self.rule_files = {self.root / name: text for name, text in self.plan.rule_files.items()}
        texts = [*self.hook_files.values(), *skills.values(), *self.rule_files.values()]
        self.digests = {_digest(os.fsencode(text)) for text in texts}.union(self.record.digests)
        """Of every text that swarm writes or has written."""
        self.skills = {self._place_of_skill(name): text for name, text in skills.items()}
        self.files = {**self.hook_files, **self.skills, **self.rule_files}
        """The whole files that swarm wants, with their texts."""
        self.earlier_files = [self.root / name for name in (*self.record.files, *skills)]
        """Where an earlier install may have left files."""

    def settings(self) -> Settings | None:
        """The user's settings file as it is now, if the host needs anything in one."""
        if not self.plan.settings:
            return None
        return Settings(self.root, self.plan.settings, self.record.added, self.calls)

    def is_users(self, path: Path) -> bool:
        """Whether what is at one of swarm's paths was edited, linked or put there by the user."""
        if path.is_symlink() or (path.name == "SKILL.md" and path.parent.is_symlink()):
            return True
        if not path.exists():
            return False
        if not path.is_file() or path.stat().st_size > disk.MAX_BYTES:
            return True
        content = path.read_bytes()
        if _digest(content) in self.digests:
            return False
        return _digest(_PATHS_IN_SCRIPT.sub(rb"\1=", content)) not in _FIRST_RELEASE

    def _place_of_skill(self, name: str) -> Path:
        """A host that has moved its skills still reads the old folder, and would show both copies.

        So a skill stays there if it is the user's, or if a link shares the folder with a host.
        """
        old = self.root / name
        new = _skills_home(self.host, self.env) / name
        if os.path.realpath(old) == os.path.realpath(new):
            return new
        homes = [_skills_home(host, self.env) for host in HOSTS.values()]
        in_use = {os.path.realpath(home / "skills") for home in homes}
        is_shared = os.path.realpath(self.root / "skills") in in_use
        return old if is_shared or self.is_users(old) else new


class Record(NamedTuple):
    """What swarm has put in a host's folder. It is kept in a file there."""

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
            stored = disk.load_json(path)
        except Invalid as error:
            raise _damaged(str(error).removesuffix(disk.UNTOUCHED).rstrip()) from None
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


def hosts_present(env: Mapping[str, str]) -> list[Host]:
    """The hosts that this user has."""
    return [
        host
        for host in HOSTS.values()
        if os.path.isdir(host.folder(env)) or _is_installed(host, env)
    ]


def _is_installed(host: Host, env: Mapping[str, str]) -> bool:
    """The PATH is not enough: Cmux puts a wrapper there even if it has nothing to wrap."""
    try:
        with TemporaryDirectory() as scratch:  # a host may make its folder whatever it is asked
            versions.ask([host.name, "--version"], {**env, host.folder_variable: scratch})
    except NotFound:
        return False
    except TransportError:
        return True  # slow or broken, but there
    return True


def plan_of(host: Host, env: Mapping[str, str]) -> InstallPlan:
    """What a host says that it needs."""
    return host.install.plan(str(Path(host.folder(env), SCRIPT)), UNASKED)


def hook_script(host: Host, env: Mapping[str, str]) -> str:
    """The script that an install would write, for a plugin that keeps its own copy."""
    return assets.script(Home.find(env), plan_of(host, env).script)


def _skills_home(host: Host, env: Mapping[str, str]) -> Path:
    """The folder whose `skills` a host reads."""
    return Path(host.folder(env), plan_of(host, env).skills_home)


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


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()
