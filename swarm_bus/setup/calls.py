"""Telling which hook commands call swarm's script, and which of those are swarm's own."""

import os
import re
import shlex
from collections.abc import Container, Mapping
from pathlib import Path
from string import Template

from swarm_bus.hosts.base.install import hook_command
from swarm_bus.setup import plan
from swarm_bus.system import shell


class Calls:
    """Calls of the script at one path. `made` holds the paths at which swarm has had it."""

    def __init__(self, script: Path, made: Container[str], env: Mapping[str, str]) -> None:
        self._script = script
        self._made = made
        self._env = env

    def is_ours(self, command: str) -> bool:
        """Whether a command is just a call of the script, as install words it."""
        try:
            script, host, kind = shlex.split(command)
        except ValueError:
            return False
        was_here = script in self._made and script.endswith(f"/{plan.SCRIPT}")
        return (self._is_script(script) or was_here) and command == hook_command(script, host, kind)

    def calls_script(self, command: str) -> bool:
        return self.arguments_in(command) is not None

    def arguments_in(self, command: str) -> tuple[str, str] | None:
        """The host and event with which a command calls the script, however it is worded."""
        for words in shell.commands(command):
            for word, host, kind in zip(words, words[1:], words[2:], strict=False):
                if self._is_script(self._expanded(word)):
                    return host, kind
        return None

    def _expanded(self, word: str) -> str:
        """A word with its variables and its `~` filled in."""
        return Template(re.sub("^~/", "$HOME/", word)).safe_substitute(self._env)

    def _is_script(self, path: str) -> bool:
        try:
            return os.path.realpath(path) == os.path.realpath(self._script)
        except ValueError:  # it has a character that no path can have
            return False
