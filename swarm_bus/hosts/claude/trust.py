"""Folders that the user has not told Claude Code to trust.

With `--print` it asks nothing, and would run their hooks and MCP servers.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from swarm_bus.errors import SwarmError
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.claude import HOST
from swarm_bus.system.git import Repository


def is_given(options: Options) -> bool:
    """Whether the user has accepted its dialog for the folder."""
    folder = options.env.get(HOST.folder_variable) or "~"
    state = os.path.join(os.path.expanduser(folder), ".claude.json")
    try:
        with open(state, "rb") as file:
            projects = json.load(file)["projects"]
    except (OSError, ValueError, LookupError):
        return False
    return any(
        projects.get(str(each), {}).get("hasTrustDialogAccepted") is True
        for each in _covering(Path(options.folder).resolve())
    )


def _covering(folder: Path) -> list[Path]:
    """A folder's trust covers those below it and its worktrees, but no other repository."""
    folders = []
    for each in (folder, *folder.parents):
        folders.append(each)
        if (each / ".git").exists():
            with suppress(SwarmError):
                shared = Path(Repository(str(each)).git_dir)
                folders += [shared.parent] if shared.name == ".git" else []
            break
    return folders
