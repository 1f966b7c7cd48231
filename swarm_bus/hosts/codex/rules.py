"""The paths that Codex's sandbox hides.

At each turn, the transcript gets the folder and the permissions that all settings have come to.
"""

import json
import os
from functools import cached_property
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import rules
from swarm_bus.hosts.codex import HOST

_SPECIAL_PATHS = {"slash_tmp": "/tmp", "root": "/"}


class Rules(rules.BaseRules):
    @property
    def folder(self) -> str:
        return str(self._turn["cwd"])

    def against(self, path: str) -> str | None:
        """The entry with the longest path decides, but a pattern that denies always holds."""
        deciding = (-1, True, "of its sandbox, which does not open that folder")
        for entry in self._entries():
            is_denied = entry.get("access") not in ("read", "write")
            match entry.get("path"):
                case {"type": "glob_pattern", "pattern": str(pattern)}:
                    if is_denied and self._matches(pattern, path):
                        return f"deny {pattern}"
                case place:
                    top = self._path_of(place)
                    if top is None and is_denied:
                        raise Invalid(f"its sandbox denies {json.dumps(place)}")
                    if top and _holds(top, path):
                        deciding = max(deciding, (len(top), is_denied, f"deny {top}"))
        _, is_denied, rule = deciding
        return rule if is_denied else None

    def _matches(self, pattern: str, path: str) -> bool:
        """The folder's own name may hold what looks like a wildcard."""
        below = rules.relative(pattern, self.folder)
        return rules.covers(below or pattern, self.folder, path)

    def _path_of(self, place: Any) -> str | None:
        match place:
            case {"type": "path", "path": str(path)}:
                return path
            case {"type": "special", "value": {"kind": "tmpdir"}}:
                return self.running.env.get("TMPDIR", "")
            case {"type": "special", "value": {"kind": str(kind)}}:
                return _SPECIAL_PATHS.get(kind)
        return None

    def _entries(self) -> list[dict[str, Any]]:
        match self._turn.get("permission_profile"):
            case {"file_system": {"type": "restricted", "entries": list(entries)}}:
                return entries
            case {"type": "disabled" | "external"} | {"file_system": {"type": "unrestricted"}}:
                return [{"path": {"type": "path", "path": "/"}, "access": "read"}]
        raise Invalid("its transcript has permissions in an unknown form")

    @cached_property
    def _turn(self) -> dict[str, Any]:
        path = HOST.sessions.details(self.running.env, self.running.session)["transcript"]
        try:
            with open(path, "rb") as transcript:
                lines = [line for line in transcript if b'"type":"turn_context"' in line]
            entries = (json.loads(line) for line in reversed(lines))
            return next(dict(each["payload"]) for each in entries if each["type"] == "turn_context")
        except (OSError, ValueError, KeyError, StopIteration):
            raise Invalid("it keeps no transcript that tells this turn's permissions") from None


def _holds(top: str, path: str) -> bool:
    return any(rules.relative(path, each) is not None for each in (top, os.path.realpath(top)))
