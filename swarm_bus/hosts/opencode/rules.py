"""OpenCode's `read` permissions, as OpenCode itself lists them for the session's agent."""

import os
import re
from functools import cached_property
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import rules
from swarm_bus.hosts.opencode import HOST
from swarm_bus.hosts.opencode.sessions import History, database_for
from swarm_bus.system import checkouts, programs


class Rules(rules.BaseRules):
    def against(self, path: str) -> str | None:
        tops = {self.folder, checkouts.top_of(self.folder) or self.folder}
        for spelling in (path, *(os.path.relpath(path, top) for top in tops)):
            action, pattern = self._last("read", spelling)
            if action != "allow":
                return f"{action} {pattern}"
        if rules.relative(path, self.folder) is None:
            action, pattern = self._last("external_directory", f"{os.path.dirname(path)}/*")
            # By default it asks about every other folder, the temporary one included.
            if action != "allow" and (action, pattern) != ("ask", "*"):
                return f"external_directory {action} {pattern}"
        return None

    def _last(self, permission: str, subject: str) -> tuple[str, str]:
        """The action and the pattern of the last rule that fits, which decides."""
        for rule in reversed(self._rules):
            if _fits(rule["permission"], permission) and _fits(rule["pattern"], subject):
                return rule["action"], rule["pattern"]
        return "ask", "*"

    @cached_property
    def _rules(self) -> list[dict[str, Any]]:
        _, env, _, session = self.running
        agent = History(database_for(env), session or "").last_message().get("agent", "build")
        # Unlike `debug agent`, this loads no tool or plugin, which the agent might have written.
        argv = [HOST.name, "agent", "list", "--pure"]
        listing = programs.run(argv, env=env, cwd=self.folder, timeout=60).stdout
        found = re.search(rf"(?ms)^{re.escape(agent)} \(\w+\)\n(.*?^\])", listing)
        if not found:
            raise Invalid(f"`opencode agent list` does not give the permissions of {agent}")
        return list(rules.parsed(found[1], "its list of permissions"))


def _fits(pattern: str, subject: str) -> bool:
    """Only * and ? are wildcards, and both match a slash."""
    expression = re.escape(rules.folded(pattern)).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression, rules.folded(subject), re.DOTALL) is not None
