"""Adding swarm's entries to a host's JSON settings, and taking exactly those out again."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import Entry
from swarm_bus.setup import disk
from swarm_bus.setup.jsonedit import Document


class Handler(NamedTuple):
    """One hook. In the settings it stands in a group, which may hold the user's hooks too."""

    trigger: str
    matcher: str
    fields: dict[str, Any]

    @property
    def purpose(self) -> tuple[str, str, str]:
        """What stays the same when the hook's script moves or its options change."""
        return self.trigger, self.matcher, self.fields["command"].split()[-1]


class _Found(NamedTuple):
    handler: Handler
    group: int
    position: int


class Settings:
    """One settings file, edited in memory.

    `added` records the rules and the containers that swarm made, as a user may have the same of
    their own. Hooks need no record: `is_ours` tells them by their command.
    """

    def __init__(self, path: Path, added: list[list[Any]], is_ours: Callable[[str], bool]) -> None:
        self.path, self.added, self._is_ours = path, list(added), is_ours
        self.original = disk.read_json(path)
        self.notes: list[str] = []
        self._document = Document(self.original or "{}\n")
        self._require([], dict)

    @property
    def text(self) -> str:
        return self._document.text

    def get(self, *path: str | int) -> Any:
        return self._document.get(path)

    def missing_hooks(self, hooks: list[Handler]) -> list[Handler]:
        present = [found.handler for found in self._our_hooks()]
        return [hook for hook in hooks if hook not in present]

    def missing_rules(self, rules: list[Entry]) -> list[Entry]:
        return [rule for rule in rules if rule.value not in self._list(*rule.path)]

    def hold(self, hooks: list[Handler], rules: list[Entry], *, keep_positions: bool) -> None:
        """Make swarm's entries exactly these."""
        self._hold_hooks(hooks, keep_positions)
        self._hold_rules(rules)
        for path, *rule in reversed(self.added):
            if not rule and self.get(*path) in ({}, []):
                self._document.remove(path)
        self.added = [addition for addition in self.added if self._stands(*addition)]

    def _hold_hooks(self, hooks: list[Handler], keep_positions: bool) -> None:
        """An outdated hook is replaced where it stands."""
        unmet = {hook.purpose: hook for hook in hooks}
        surplus = []
        for found in list(self._our_hooks()):
            wanted = unmet.pop(found.handler.purpose, None)
            if wanted is None:
                surplus.append(found)
            elif wanted != found.handler:
                path = ("hooks", wanted.trigger, found.group, "hooks", found.position)
                self._document.replace(path, wanted.fields)
                was = json.dumps(found.handler.fields)
                self.notes.append(f"Replaced swarm's {wanted.trigger} hook, which was {was}.")
        for found in reversed(surplus):
            self._remove_hook(found, keep_positions)
        for hook in unmet.values():
            matcher = {"matcher": hook.matcher} if hook.matcher else {}
            self._append(("hooks", hook.trigger), {**matcher, "hooks": [hook.fields]})

    def _remove_hook(self, found: _Found, keep_positions: bool) -> None:
        trigger = found.handler.trigger
        path = ("hooks", trigger, found.group)
        group = self.get(*path)
        holds_more = len(group["hooks"]) > 1 or group.keys() - {"matcher", "hooks"}
        is_last = found.group == len(self.get("hooks", trigger)) - 1
        if keep_positions and found.position < len(group["hooks"]) - 1:
            self.notes.append(f"A {trigger} hook of yours has moved up, and needs trusting again.")
        if holds_more or (keep_positions and not is_last):
            self._document.remove((*path, "hooks", found.position))
        else:
            self._document.remove(path)

    def _hold_rules(self, rules: list[Entry]) -> None:
        for rule in self.missing_rules(rules):
            self._append(rule.path, rule.value)
            if [list(rule.path), rule.value] not in self.added:
                self.added.append([list(rule.path), rule.value])
        for path, value in [addition for addition in self.added if len(addition) == 2]:
            if Entry(tuple(path), value) not in rules:
                self.added.remove([path, value])
                if value in self._list(*path):  # once only: a second is the user's
                    self._document.remove((*path, self._list(*path).index(value)))

    def _append(self, path: tuple[str, ...], value: object) -> None:
        """Add to the list at the path, making it and the objects around it as needed."""
        for depth, key in enumerate(path, 1):
            kind = list if depth == len(path) else dict
            if key not in self.get(*path[: depth - 1]):
                self._document.add(path[: depth - 1], kind(), key=key)
                self.added.append([list(path[:depth])])
            self._require(path[:depth], kind)
        self._document.add(path, value)

    def _our_hooks(self) -> Iterator[_Found]:
        triggers = self.get("hooks")
        for trigger in triggers if isinstance(triggers, dict) else ():
            for number, group in enumerate(self._list("hooks", trigger)):
                for position, fields in enumerate(self._list("hooks", trigger, number, "hooks")):
                    match fields:
                        case {"command": str(command)} if self._is_ours(command):
                            handler = Handler(trigger, str(group.get("matcher", "")), fields)
                            yield _Found(handler, number, position)

    def _list(self, *path: str | int) -> list[Any]:
        values = self.get(*path)
        return values if isinstance(values, list) else []

    def _stands(self, path: list[str], rule: str | None = None) -> bool:
        return self.get(*path) is not None if rule is None else rule in self._list(*path)

    def _require(self, path: Sequence[str], kind: type) -> None:
        if not isinstance(self.get(*path), kind):
            what = f'"{".".join(path)}"' if path else "the top level"
            shape = "a list" if kind is list else "an object"
            raise Invalid(f"{self.path}: {what} should be {shape}. {disk.UNTOUCHED}")
