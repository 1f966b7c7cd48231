"""What a member's `command` does to its host's command line.

A script can add anything. So swarm runs the command once beforehand, with a stand-in for the
host first on the PATH, and looks at the arguments that arrive there.
"""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from swarm_bus.errors import Invalid
from swarm_bus.hosts import Host
from swarm_bus.system.paths import Home
from swarm_bus.system.scripts import Script

# It stands for swarm's arguments. No host knows it, so a real one that is reached starts nothing.
_MARK = "--swarm-is-checking-this-command"
_PATIENCE = 30


def require_limits_kept(
    home: Home, host: Host, command: list[str], folder: str, env: Mapping[str, str]
) -> None:
    """Refuse a command through which a read-only member might write."""
    calls = [words for words in _calls(home, host, command, folder, env) if _MARK in words]
    if not calls or any(words[-1] != _MARK or "--" in words for words in calls):
        raise Invalid(
            f'This "command" may keep a read-only member\'s limits from {host.title}. Have it run '
            f'{host.name} from the PATH, with its own arguments last, as in: exec {host.name} "$@"'
        )
    lifting = host.commands.loosening_flags + host.commands.overruled_flags
    for word in (word for words in calls for word in words):
        if word.startswith(lifting):
            raise Invalid(
                f'This "command" adds {word[:80]}, which could let a read-only member write. '
                "Remove one of the two."
            )


def _calls(
    home: Home, host: Host, command: list[str], folder: str, env: Mapping[str, str]
) -> list[list[str]]:
    """The arguments with which the command starts the host, each time that it does."""
    path = env.get("PATH", os.defpath)
    if command[0] == which(host.name, path=path):
        command = [host.name, *command[1:]]
    with TemporaryDirectory(dir=home.folder("tickets")) as own:
        stand_in = Path(own, host.name)
        stand_in.write_text(f"#!/bin/sh\nprintf '%s\\0' \"$@\" >{shlex.quote(own)}/call.$$\n")
        stand_in.chmod(0o700)
        variables = {**env, "PATH": os.pathsep.join([own, path])}
        with Script(shlex.join([*command, _MARK]), folder, variables, _PATIENCE) as script:
            script.wait()
        return [
            os.fsdecode(call.read_bytes()).split("\0")[:-1] for call in Path(own).glob("call.*")
        ]
