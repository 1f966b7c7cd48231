"""Claude Code's `Read` rules, and the paths that its sandbox hides."""

import os
from collections.abc import Iterator
from glob import glob
from typing import Any

from swarm_bus.hosts.base import rules
from swarm_bus.hosts.claude import HOST
from swarm_bus.system import checkouts
from swarm_bus.system.config import read_text

MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


class Rules(rules.BaseRules):
    def against(self, path: str) -> str | None:
        for source, settings in self._layers():
            refusals = rules.listed(settings, "permissions.deny")
            for rule in refusals + rules.listed(settings, "permissions.ask"):
                pattern = rules.pattern_of(rule, "Read")
                if pattern and self._covers(pattern, source, path):
                    return rule
            for hidden in rules.listed(settings, "sandbox.filesystem.denyRead"):
                if any(rules.covers(hidden, top, path) for top in (source, self.folder)):
                    return f"denyRead {hidden}"
        return None

    def _covers(self, pattern: str, source: str, path: str) -> bool:
        """Two slashes start a full path. One starts at the folder that the settings belong to."""
        if pattern.startswith("//"):
            return rules.covers(pattern[1:], "/", path)
        if pattern.startswith("/"):
            pattern = pattern[1:] or "**"
        return any(rules.covers(pattern, top, path) for top in (self.folder, source))

    def _layers(self) -> Iterator[tuple[str, Any]]:
        """All the settings that the session may have loaded, each with its folder."""
        argv = self.running.argv
        own = HOST.folder(self.running.env)
        for name in ("settings.json", "remote-settings.json"):
            yield own, rules.settings_in(os.path.join(own, name))
        for project in {*rules.folders_around(self.folder), checkouts.main_of(self.folder)}:
            for name in ("settings.json", "settings.local.json"):
                yield project, rules.settings_in(os.path.join(project, ".claude", name))
        for managed in MANAGED:
            for name in ("managed-settings.json", *glob("*.d/*.json", root_dir=managed)):
                yield managed, rules.settings_in(os.path.join(managed, name))
        for given in rules.values_of(argv, "--settings", "--managed-settings"):
            if given.lstrip().startswith("{"):
                yield self.folder, rules.parsed(given, "--settings")
            else:
                file = os.path.join(self.folder, given)
                yield os.path.dirname(file), rules.parsed(read_text(file), file)
        denied = rules.values_of(argv, "--disallowedTools", "--disallowed-tools", several=True)
        yield self.folder, {"permissions": {"deny": rules.rules_in(denied)}}
