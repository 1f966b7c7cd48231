"""One host's folder: what swarm wants there, and which of the things there are swarm's."""

import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from swarm_bus.hosts import HOSTS, assets
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.install import SCRIPT
from swarm_bus.install import disk
from swarm_bus.install.disk import Record
from swarm_bus.install.settings import Calls, Settings
from swarm_bus.system.paths import Home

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
        self.plan = disk.plan_of(host, env)
        self.root = Path(host.folder(env))
        self.script = self.root / SCRIPT
        self.record_path = self.root / disk.RECORD
        self.record = Record.load(self.record_path)
        self.calls = Calls(self.script, self.record.made, env)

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
        new = disk.skills_home(self.host, self.env) / name
        if os.path.realpath(old) == os.path.realpath(new):
            return new
        homes = [disk.skills_home(host, self.env) for host in HOSTS.values()]
        in_use = {os.path.realpath(home / "skills") for home in homes}
        is_shared = os.path.realpath(self.root / "skills") in in_use
        return old if is_shared or self.is_users(old) else new


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()
