"""The user's checkout as a run began, and what has changed there since, whoever changed it."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.store import Database, run_table
from swarm_bus.system.git import Repository
from swarm_bus.teams import Team
from swarm_bus.worktrees import edits
from swarm_bus.worktrees.edits import Snapshot


class _Start(NamedTuple):
    root: str
    head: str
    snapshot: Snapshot


def describe(team: Team, folder: str) -> str | None:
    """The checkout around a folder, as a starting run stores it, if any member may write."""
    if not all(spec.read_only for spec in team.agents):
        with suppress(SwarmError):  # a team with no worktrees needs no repository
            repo = Repository(folder)
            return json.dumps(_Start(repo.root, repo.resolve("HEAD"), edits.snapshot(repo)))
    return None


def is_unchanged(db: Database, run_id: int, team: Team) -> bool:
    """Whether all members work where git sees it, and it sees nothing new since the run began."""
    start = _start_of(db, run_id)
    if not start:
        return False
    with suppress(SwarmError):
        repo = Repository(start.root)
        was, now = start.snapshot, edits.snapshot(repo)
        folders = {spec.cwd or team.folder for spec in team.agents if not spec.read_only}
        return (
            repo.resolve("HEAD") == start.head
            and now._replace(files=was.files) == was
            and not _edited(repo, was, now)
            and not any(path.endswith("/") for path in now.files)  # a repository inside it
            and all(_is_seen(repo, folder) for folder in folders)
        )
    return False


def changes_beyond(db: Database, run_id: int, commit: str) -> tuple[str, ...]:
    """The files that have changed since the run began, where a commit was made without that."""
    start = _start_of(db, run_id)
    if not start:
        return ()
    repo = Repository(start.root)
    now = edits.snapshot(repo)
    uncommitted = _edited(repo, start.snapshot, now) & now.files.keys()
    committed = _differing(repo, f"{start.head}..HEAD") & _differing(repo, f"{commit}...HEAD")
    return tuple(sorted(uncommitted | committed))


def _start_of(db: Database, run_id: int) -> _Start | None:
    stored = run_table.checkout(db, run_id)
    if not stored:
        return None
    root, head, snapshot = json.loads(stored)
    return _Start(root, head, Snapshot(*snapshot))


def _edited(repo: Repository, was: Snapshot, now: Snapshot) -> set[str]:
    paths = {path for path, _ in was.files.items() ^ now.files.items()}
    return {path for path in paths if not _is_own_output(os.path.join(repo.root, path))}


def _is_own_output(path: str) -> bool:
    """As with `swarm run > run.log`."""
    with suppress(OSError):
        return any(os.path.samestat(os.stat(path), os.fstat(stream)) for stream in (1, 2))
    return False


def _is_seen(repo: Repository, folder: str) -> bool:
    place = os.path.realpath(folder)
    if place == repo.root:
        return True
    return Repository(place).root == repo.root and not repo.ask("check-ignore", "--", place)


def _differing(repo: Repository, span: str) -> set[str]:
    options = "--name-only", "--no-renames", "--no-relative", "-z"
    return set(repo.attempt("diff", *options, span, "--").stdout.split("\0")[:-1])
