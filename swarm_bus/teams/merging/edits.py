"""What a run's members without a worktree do in the user's checkout, which no merge takes.

The user may be at work there too, so only what changes during a member's turn counts as its own.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from swarm_bus.core.agent import Agent
from swarm_bus.store import Database, run_table
from swarm_bus.system.git import NOT_INTO_SUBMODULES, Repository, looking_into
from swarm_bus.teams.merging.project import MAKING, head_moves
from swarm_bus.teams.worktrees.caches import Caches

_UNTRACKED = "untracked"


class Snapshot(NamedTuple):
    files: dict[str, str]
    """A digest for each file that differs from HEAD."""
    commits: list[str]
    """Those that were made in the checkout."""


class Edits(NamedTuple):
    """One member's. They are stored with its run, and so outlast a resume."""

    checkout: str
    files: dict[str, str | None]
    """For each file that it has changed, the digest from before, or None if it was as in HEAD."""
    commits: list[str]
    before_turn: Snapshot | None = None
    """Kept while a turn goes on, in case that is killed."""

    def up_to(self, now: Snapshot) -> "Edits":
        """With what has changed since the last turn began, unless that has been counted."""
        if not self.before_turn:
            return self
        was, commits = self.before_turn
        changed = {path: was.get(path) for path in now.files if now.files[path] != was.get(path)}
        made = sorted({*now.commits} - {*commits})
        return Edits(self.checkout, changed | self.files, [*self.commits, *made])


class Missing(NamedTuple):
    name: str
    files: list[str]
    commits: list[str]


def watch(db: Database, run_id: int, name: str, checkout: str) -> None:
    """Have a member's edits noted from now on."""
    if name not in run_table.edits(db, run_id):
        run_table.set_edits(db, run_id, name, json.dumps(Edits(checkout, {}, [])))


@contextmanager
def noting(db: Database, agent: Agent) -> Iterator[None]:
    """Note what changes during a turn, if its member is watched."""
    runs = run_table.every(db, agent.swarm_id)
    stored = run_table.edits(db, runs[-1].id).get(agent.name) if runs else None
    if not stored:
        yield
        return
    edits = Edits(*json.loads(stored))
    repo = Repository(edits.checkout)
    now = _snapshot(repo)
    edits = edits.up_to(now)._replace(before_turn=now)
    run_table.set_edits(db, runs[-1].id, agent.name, json.dumps(edits))
    try:
        yield
    finally:
        run_table.set_edits(db, runs[-1].id, agent.name, json.dumps(edits.up_to(_snapshot(repo))))


def missing_from(db: Database, run_id: int, repo: Repository, commit: str) -> list[Missing]:
    """For each member who has any, its changed files and its commits that a commit lacks."""
    stored = run_table.edits(db, run_id)
    if not stored:
        return []
    now = _snapshot(repo)
    found = []
    for name, text in stored.items():
        edits = Edits(*json.loads(text)).up_to(now)
        files = [path for path, was in edits.files.items() if now.files.get(path, was) != was]
        commits = [
            each
            for each in edits.commits
            if not repo.contains(commit, each) and repo.is_on_a_ref(each)
        ]
        if files or commits:
            found.append(Missing(name, sorted(files), commits))
    return found


def _snapshot(repo: Repository) -> Snapshot:
    """Of a file that git does not track, only that it is there counts: it may be the run's log."""
    options = "--porcelain", "-z", "--no-renames", "--untracked-files=all", NOT_INTO_SUBMODULES
    caches = Caches(repo.root)
    files = {}
    for entry in repo.git(*looking_into(repo.root), "status", *options).split("\0")[:-1]:
        path = entry[3:]
        if not entry.startswith("??"):
            files[path] = _digest(os.path.join(repo.root, path))
        elif not caches.hold(path):
            files[path] = _UNTRACKED
    moves = head_moves(repo, repo.root)
    return Snapshot(files, [commit for commit, how in moves if how.startswith(MAKING)])


def _digest(path: str) -> str:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return "no file"
