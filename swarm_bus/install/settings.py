"""Adding swarm's entries to a host's JSON settings, and taking exactly those out again."""

import json
import os
import re
import shlex
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base.install import (
    SCRIPT,
    Found,
    Handler,
    ListEntry,
    SettingsPlan,
    hook_command,
)
from swarm_bus.install import disk
from swarm_bus.install.json_edit import JsonText
from swarm_bus.system import shell


class Settings:
    """One settings file, edited in memory.

    `added` records the rules and the containers that swarm made, as a user may have the same of
    their own. Hooks need no record: `calls` tells them by their command.
    """

    def __init__(
        self, root: Path, plan: SettingsPlan, added: list[list[Any]], calls: "HookCalls"
    ) -> None:
        self.path = root / plan.file
        self.added = list(added)
        self.original = disk.read_json(self.path, plan.allows_comments)
        self.remarks: list[str] = []
        self._plan = plan
        self._calls = calls
        self._document = JsonText(self.original or "{}\n")
        self._require([], dict)

    @property
    def text(self) -> str:
        return self._document.text

    def get(self, *path: str | int) -> Any:
        """The value at a path, or None."""
        return self._document.get(path)

    def is_empty(self, *path: str | int) -> bool:
        """Whether an object or a list is at the path, with not even a comment in it."""
        return self.get(*path) in ({}, []) and not self._document.holds_comment(path)

    def missing_hooks(self) -> list[Handler]:
        """The planned hooks that are absent or outdated."""
        present = [found.handler for found in self._our_hooks()]
        return [hook for hook in self._needed_hooks() if hook not in present]

    def missing_rules(self) -> list[ListEntry]:
        return [rule for rule in self._plan.rules if not self._has(rule)]

    def users_calls(self) -> list[Handler]:
        """The hooks that call the script in the user's own words, say through `~` or `sh`."""
        handlers = [found.handler for found in self._plan.layout.find(self.get())]
        calling = [hook for hook in handlers if self._calls.calls_script(hook.command)]
        return [hook for hook in calling if not self._calls.is_ours(hook.command)]

    def install(self) -> None:
        """Make swarm's entries exactly the planned ones."""
        self._set_hooks(self._needed_hooks())
        self._set_rules(self._plan.rules)
        self._tidy()

    def uninstall(self) -> None:
        """Take all of swarm's entries out."""
        self._set_hooks([])
        self._set_rules([])
        self._tidy()

    def _needed_hooks(self) -> list[Handler]:
        """The planned hooks, but for those that would run twice beside one of the user's."""

        def effect(hook: Handler) -> object:
            return hook.trigger, self._calls.arguments_in(hook.command)

        met = {effect(hook) for hook in self.users_calls()}
        return [hook for hook in self._plan.hooks if effect(hook) not in met]

    def _set_hooks(self, hooks: Sequence[Handler]) -> None:
        """An outdated hook is replaced where it stands."""
        layout = self._plan.layout
        unmet = {_purpose(hook): hook for hook in hooks}
        surplus = []
        for found in self._our_hooks():
            wanted = unmet.pop(_purpose(found.handler), None)
            if wanted is None:
                surplus.append(found)
            elif wanted != found.handler:
                self._document.replace(found.path, wanted.fields)
                was = json.dumps(found.handler.fields)
                self.remarks.append(f"Replaced swarm's {wanted.trigger} hook, which was {was}.")
        for found in reversed(surplus):  # so that the paths of the others stay true
            removal = layout.removal_of(found, self.get())
            self._document.remove(removal.path)
            if removal.remark:
                self.remarks.append(removal.remark)
        for hook in unmet.values():
            self._append(layout.entry_for(hook))

    def _set_rules(self, rules: Sequence[ListEntry]) -> None:
        for rule in rules:
            if not self._has(rule):
                self._append(rule)
                if [list(rule.path), rule.value] not in self.added:
                    self.added.append([list(rule.path), rule.value])
        for addition in list(self.added):
            match addition:
                case [path, value] if ListEntry(tuple(path), value) not in rules:
                    self.added.remove(addition)
                    if value in self._list(*path):  # once only: a second is the user's
                        self._document.remove((*path, self._list(*path).index(value)))

    def _tidy(self) -> None:
        """Remove swarm's containers that are empty, and forget whatever is no longer there."""
        for addition in reversed(self.added):
            match addition:
                case [path] if self.is_empty(*path):
                    self._document.remove(path)
        self.added = [addition for addition in self.added if self._is_there(*addition)]

    def _append(self, entry: ListEntry) -> None:
        """Add an entry to its list, making that and the objects around it as needed."""
        path = entry.path
        for depth, key in enumerate(path, 1):
            kind = list if depth == len(path) else dict
            if key not in self.get(*path[: depth - 1]):
                self._document.add(path[: depth - 1], kind(), key=key)
                self.added.append([list(path[:depth])])
            self._require(path[:depth], kind)
        self._document.add(path, entry.value)

    def _our_hooks(self) -> list[Found]:
        everyones = self._plan.layout.find(self.get())
        return [found for found in everyones if self._calls.is_ours(found.handler.command)]

    def _has(self, entry: ListEntry) -> bool:
        return entry.value in self._list(*entry.path)

    def _list(self, *path: str | int) -> list[Any]:
        """The list at a path, or an empty one if anything else is there."""
        values = self.get(*path)
        return values if isinstance(values, list) else []

    def _is_there(self, path: list[str], rule: str | None = None) -> bool:
        """Whether a container or a rule that swarm added is still in the settings."""
        if rule is None:
            return self.get(*path) is not None
        return rule in self._list(*path)

    def _require(self, path: Sequence[str], kind: type) -> None:
        """Refuse settings that have some other kind of value at the path."""
        if not isinstance(self.get(*path), kind):
            what = f'"{".".join(path)}"' if path else "the top level"
            shape = "a list" if kind is list else "an object"
            raise Invalid(f"{self.path}: {what} should be {shape}. {disk.UNTOUCHED}")


class HookCalls:
    """Tells which hook commands call the script, and which of those are swarm's own.

    `made` holds the paths at which swarm has had the script.
    """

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
        was_here = script in self._made and script.endswith(f"/{SCRIPT}")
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


def _purpose(hook: Handler) -> tuple[str, str, str]:
    """What stays the same of one of swarm's hooks when its script moves or its options change."""
    return hook.trigger, hook.matcher, hook.command.split()[-1]
