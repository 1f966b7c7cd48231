"""Copilot CLI's `read` rules, and the paths that its sandbox hides."""

import os

from swarm_bus.hosts.base import rules
from swarm_bus.hosts.copilot import HOST


class Rules(rules.BaseRules):
    def against(self, path: str) -> str | None:
        argv = self.running.argv
        if "--disallow-temp-dir" in argv and rules.relative(path, self.folder) is None:
            return "--disallow-temp-dir"
        if "view" in rules.rules_in(rules.values_of(argv, "--excluded-tools", several=True)):
            return "--excluded-tools"
        for rule in rules.rules_in(rules.values_of(argv, "--deny-tool", several=True)):
            pattern = rules.pattern_of(rule, "read")
            if pattern and rules.covers(pattern, self.folder, path):
                return rule
        settings = rules.settings_in(os.path.join(HOST.folder(self.running.env), "settings.json"))
        for hidden in rules.listed(settings, "sandbox.userPolicy.filesystem.deniedPaths"):
            if rules.covers(hidden, self.folder, path):
                return f"deniedPaths {hidden}"
        return None
