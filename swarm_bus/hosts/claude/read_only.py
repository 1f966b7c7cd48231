"""A session that can change no file.

Claude Code knows which shell commands only read, and can refuse all others. But an allow rule in
any settings file would let one through. So it loads none, and is handed the rest of the user's.
"""

import json
import os
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts import assets
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.claude.install import rules_allowing, settings_files
from swarm_bus.system.config import read_text

_EDIT_TOOLS = ("Edit", "Write", "NotebookEdit", "EnterWorktree")


def flags_for(options: Options) -> list[str]:
    """With no settings, it finds the project's CLAUDE.md only as that of an added folder."""
    return ["--permission-mode=dontAsk", "--setting-sources=", f"--add-dir={options.folder}"]


def settings_for(options: Options) -> tuple[dict[str, Any], dict[str, str]]:
    """Its settings, and the variables that were among them: those may be secrets."""
    own, *projects = map(_load, settings_files(options.env, [options.folder]))
    env = {name: str(value) for name, value in own.pop("env", {}).items()}
    env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
    refused = [
        rule
        for layer in (own, *projects)
        for verdict in ("deny", "ask")
        for rule in layer.get("permissions", {}).get(verdict, [])
    ]
    own["permissions"] = {
        "allow": rules_allowing(assets.HARMLESS.split()),
        "deny": [*_EDIT_TOOLS, *refused],
    }
    if "sandbox" in own:
        own["sandbox"]["autoAllowBashIfSandboxed"] = False
    return own, env


def _load(path: str) -> dict[str, Any]:
    if not os.path.exists(path):
        return {}
    try:
        return dict(json.loads(read_text(path).strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise Invalid(f"{path} is not a JSON object: {error}. Mend it.") from error
