"""Claude Code's settings for a session: its `Read` rules, and the paths that its sandbox hides."""

import json
import os
import re
from collections.abc import Iterator
from glob import glob
from itertools import pairwise
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import rules
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.claude import HOST
from swarm_bus.hosts.claude.install import settings_files
from swarm_bus.system import checkouts
from swarm_bus.system.config import read_text

FLAG = "--settings"
WITH_PROJECT_NOTES = {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
"""Without the project's settings, it finds CLAUDE.md only as that of an added folder."""
_FROM_ITS_FOLDER = r"^((?:Read|Edit)\()/(?!/)"
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


# Reading the settings that a session would have, in order to hand it others.


def flags_loading(sources: str, options: Options) -> list[str]:
    """They go with `WITH_PROJECT_NOTES`."""
    return [f"--setting-sources={sources}", f"--add-dir={options.folder}"]


def settings_of_project(options: Options) -> list[dict[str, Any]]:
    """A worktree or a subfolder also has the local settings of the main checkout."""
    folder = options.folder
    main = checkouts.main_of(checkouts.top_of(folder) or folder)
    _, shared, local, _, of_main = settings_files(options.env, [folder, main])
    return [_anchored(_in_file(path), folder) for path in (shared, local, of_main)]


def of_user(options: Options) -> dict[str, Any]:
    [path] = settings_files(options.env, [])
    return _anchored(_in_file(path), os.path.dirname(path))


def refusals(*layers: dict[str, Any]) -> list[str]:
    """Their deny and ask rules, which come to the same where nobody is asked."""
    rules = (
        rule
        for layer in layers
        for verdict in ("deny", "ask")
        for rule in layer.get("permissions", {}).get(verdict, [])
    )
    return list(dict.fromkeys(rules))


def _anchored(settings: dict[str, Any], folder: str) -> dict[str, Any]:
    """Spell out the folder that `Read(/name)` starts from, which a command line would lose."""
    top = re.sub(r"[][*\\(){}$]", "?", os.path.realpath(folder).rstrip("/"))
    for verdict in ("deny", "ask"):
        rules = settings.get("permissions", {}).get(verdict, [])
        rules[:] = [re.sub(_FROM_ITS_FOLDER, lambda tool: f"{tool[1]}/{top}/", r) for r in rules]
    return settings


def _in_file(path: str) -> dict[str, Any]:
    """Nothing, if there is no such file."""
    return _parse(read_text(path), path) if os.path.exists(path) else {}


def settings_in_arguments(options: Options) -> dict[str, Any]:
    """Those of the user's own `--settings`, which a later one of swarm's would replace."""
    given = ""
    for before, word in pairwise(["", *options.extra_arguments]):
        if before == FLAG or word.startswith(f"{FLAG}="):
            given = word.removeprefix(f"{FLAG}=").strip()
    if not given or given.startswith("{"):
        return _parse(given, FLAG)
    path = os.path.join(options.folder, given)
    return _anchored(_parse(read_text(path), path), os.path.dirname(path))


def take_variables(settings: dict[str, Any]) -> dict[str, str]:
    """Remove and return their `env`. It may hold secrets, which a command line would show."""
    return {name: str(value) for name, value in settings.pop("env", {}).items()}


def _parse(text: str, source: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise Invalid(f"{source} is not a JSON object: {error}. Mend it.") from error


# Claude Code's `Read` rules, and the paths that its sandbox hides.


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
        for managed in _MANAGED:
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
