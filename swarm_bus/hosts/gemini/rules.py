"""What keeps a file from Gemini CLI's `read_file`: its own list, ignore files and policies."""

import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from glob import glob
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import rules
from swarm_bus.hosts.gemini import HOST
from swarm_bus.system.config import parse_toml, read_text

_TOOL = "read_file"
_SYSTEM = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
_SYSTEM_VARIABLES = ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
_BUILT_IN = (
    *(".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template", "!.env.dist"),
    *("node_modules", "gha-creds-*.json"),
)


class Rules(rules.BaseRules):
    def against(self, path: str) -> str | None:
        below = rules.relative(path, self.folder) or path
        if rules.ignores(_BUILT_IN, below):
            return "that it has built in"
        for name in (".geminiignore", *self._listed("context.fileFiltering.customIgnoreFilePaths")):
            file = os.path.join(self.folder, name)
            if os.path.lexists(file) and rules.ignores(read_text(file).splitlines(), below):
                return f"in {name}"
        for key in ("tools.exclude", "tools.confirmationRequired"):
            if any(tool.startswith((_TOOL, "ReadFile")) for tool in self._listed(key)):
                return key
        for file in self._policy_files():
            for rule in parse_toml(read_text(file), file).get("rule", []):
                if _refuses(rule, [path, below, f"./{below}"]):
                    return f"in {file}"
        return None

    def _policy_files(self) -> Iterator[str]:
        given = rules.values_of(self.running.argv, "--policy", "--admin-policy", several=True)
        places = [os.path.join(folder, "policies") for folder in self._folders]
        places += [each for value in given for each in value.split(",")]
        for name in places + self._listed("policyPaths") + self._listed("adminPolicyPaths"):
            place = os.path.join(self.folder, os.path.expanduser(name))
            if os.path.isfile(place):
                yield place
            yield from (os.path.join(place, file) for file in glob("*.toml", root_dir=place))

    def _listed(self, key: str) -> list[str]:
        return [each for layer in self._settings for each in rules.listed(layer, key)]

    @property
    def _folders(self) -> list[str]:
        return [HOST.folder(self.running.env), os.path.join(self.folder, ".gemini"), *_SYSTEM]

    @cached_property
    def _settings(self) -> list[Any]:
        names = "settings.json", "system-defaults.json"
        files = [os.path.join(folder, name) for folder in self._folders for name in names]
        files += filter(None, map(self.running.env.get, _SYSTEM_VARIABLES))
        return [rules.settings_in(file) for file in files]


def _refuses(rule: Any, spellings: list[str]) -> bool:
    """Whether a policy's rule denies a call with one of these paths, or asks about it."""
    if not isinstance(rule, dict):
        raise Invalid("a policy has a malformed rule")
    tools = rule.get("toolName", "*")
    names = tools if isinstance(tools, list) else [tools]
    is_for_others = rule.keys() & {"mcpName", "commandPrefix", "commandRegex"}
    if rule.get("decision") == "allow" or is_for_others:
        return False
    if not any(fnmatchcase(_TOOL, str(name)) for name in names):
        return False
    pattern = str(rule.get("argsPattern", ""))
    if re.search(r"\[:\^?\w+:\]", pattern):  # Python would take such a class for plain letters
        raise Invalid(f"the pattern {pattern} has a syntax that swarm does not know")
    arguments = [f'"file_path":{json.dumps(each, ensure_ascii=False)}' for each in spellings]
    calls = [f"{{{mark}{each}{mark}}}" for each in arguments for mark in ("", "\0")]
    try:
        return any(re.search(pattern, call, re.IGNORECASE) for call in calls)
    except re.error as error:
        raise Invalid(f"the pattern {pattern} has a syntax that swarm does not know") from error
