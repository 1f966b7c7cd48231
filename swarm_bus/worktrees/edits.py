"""What a run's members leave where no merge looks: in the user's checkout, the stash or a branch.

The user may be at work there too, so only what changes during a member's turn can be its own.
Where that is too little to go by, one of the turn's tool calls has to name what has changed.
In a tab, only the files that its edit tools have named to its hooks can be.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, run_table
from swarm_bus.system import checkouts
from swarm_bus.system.git import MAKING, NOT_INTO_SUBMODULES, Repository, looking_into
from swarm_bus.worktrees import unsaved_work
from swarm_bus.worktrees.extras import Caches

_UNTRACKED = "untracked "
_LARGE = 2**20
_NEW_WORKTREE = r"worktree add|^EnterWorktree"


class Snapshot(NamedTuple):
    files: dict[str, str]
    """A digest for each file that differs from HEAD."""
    commits: list[str]
    """Those that were made in the checkout."""
    branches: list[str]
    stashes: list[str]


class Edits(NamedTuple):
    """One member's. They are stored with its run, and so outlast a resume."""

    checkout: str
    has_worktree: bool
    since: int
    files: dict[str, str | None]
    """For each file that it has changed, the digest from before, or None if it was as in HEAD."""
    commits: list[str]
    branches: list[str]
    """Those that it has made."""
    stashes: list[str]
    before_turn: Snapshot | None = None
    """Kept while a turn goes on, in case that is killed."""
    heads: Mapping[str, str] = {}
    """For each of the files that a hook has noted, the checkout's commit at the time."""

    def with_commits(self, repo: Repository, now: Snapshot) -> "Edits":
        """With the commits in the checkout that have taken in a file since a hook noted it."""
        found = set(self.commits)
        for path, head in self.heads.items():
            since = "rev-list", "--ignore-missing", "--all", f"^{head}"
            found |= {*repo.git(*since, "--", f":(literal){path}").split()} & {*now.commits}
        return self._replace(commits=sorted(found))

    def up_to(self, now: Snapshot, tool_calls: Sequence[str] = ()) -> "Edits":
        """With what has changed since the last turn began, unless that has been counted."""
        if not self.before_turn:
            return self
        was = Snapshot(*self.before_turn)
        calls = "\n".join(tool_calls)
        changed = {
            path: was.files.get(path)
            for path, digest in now.files.items()
            if digest != was.files.get(path) and self._is_own(path, was.files.get(path), calls)
        }
        was_there = not self.has_worktree or _mentions(calls, self.checkout)
        commits = _new(now.commits, was.commits) if was_there else []
        branches = _new(now.branches, was.branches)
        if not re.search(_NEW_WORKTREE, calls, re.MULTILINE):  # which may choose the name itself
            branches = [branch for branch in branches if _mentions(calls, branch)]
        stashes = _new(now.stashes, was.stashes) if _mentions(calls, "stash") else []
        return self._replace(
            files=changed | self.files,
            commits=self.commits + commits,
            branches=self.branches + branches,
            stashes=self.stashes + stashes,
            before_turn=None,
        )

    def files_changed(self, now: Snapshot) -> list[str]:
        """Those that it has changed, and that are neither committed nor as they were before."""
        return sorted(
            path
            for path, was in self.files.items()
            if now.files.get(path, was) not in (was, f"{_UNTRACKED}{was}")
        )

    def _is_own(self, path: str, before: str | None, calls: str) -> bool:
        file = PurePath(path)
        if before and before.startswith(_UNTRACKED) and file.name not in calls:
            return False  # it may be the run's log
        places = (str(PurePath(self.checkout, each)) for each in (file, *file.parents))
        return not self.has_worktree or any(_mentions(calls, place) for place in places)


class Missing(NamedTuple):
    name: str
    has_worktree: bool
    files: list[str]
    commits: list[str]
    branches: list[str]
    has_stashed: bool


def watch(db: Database, run_id: int, name: str, checkout: str, *, has_worktree: bool) -> None:
    """Have a member's edits noted from now on."""
    stored = run_table.edits(db, run_id).get(name)
    edits = Edits(checkout, has_worktree, int(time.time()), {}, [], [], [])
    earlier = Edits(*json.loads(stored)) if stored else edits
    if earlier.checkout == checkout or _has_work(earlier):  # its `cwd` may have changed since
        edits = earlier._replace(has_worktree=has_worktree)
    if not stored or edits != earlier:  # a member in a tab may have noted a file meanwhile
        run_table.set_edits(db, run_id, name, json.dumps(edits))


@contextmanager
def noting(db: Database, agent: Agent) -> Iterator[list[str]]:
    """Note what changes during a turn, if its member is watched. The list is for its tool calls."""
    tool_calls: list[str] = []
    run = run_table.running_in(db, agent.swarm_id)
    stored = run_table.edits(db, run.id).get(agent.name) if run else None
    if not run or not stored:
        yield tool_calls
        return
    edits = Edits(*json.loads(stored))
    repo = Repository(edits.checkout)
    now = snapshot(repo)
    edits = edits.up_to(now)._replace(before_turn=now)
    run_table.set_edits(db, run.id, agent.name, json.dumps(edits))
    try:
        yield tool_calls
    finally:
        edits = edits.up_to(snapshot(repo), tool_calls)
        run_table.set_edits(db, run.id, agent.name, json.dumps(edits))


def note_files(db: Database, run_id: int, name: str, paths: Sequence[str]) -> None:
    """Note how files in the checkout are, just before a watched member's tool edits them."""
    edits = _load(db, run_id, name)
    own = {os.path.relpath(path, edits.checkout) for path in paths if _is_in(path, edits.checkout)}
    new = {path: _digest(os.path.join(edits.checkout, path)) for path in own - {*edits.files}}
    if not new:
        return
    heads = dict.fromkeys(new, Repository(edits.checkout).resolve("HEAD"))
    with db.write():  # its tools may run side by side
        edits = _load(db, run_id, name)
        edits = edits._replace(files={**new, **edits.files}, heads={**heads, **edits.heads})
        run_table.set_edits(db, run_id, name, json.dumps(edits))


def forget_unchanged(db: Database, run_id: int, name: str) -> None:
    """After a turn in a tab: where an edit was refused or undone, the file is the user's again."""
    with db.write():
        edits = _load(db, run_id, name)
        files = {
            path: was
            for path, was in edits.files.items()
            if _digest(os.path.join(edits.checkout, path)) != was
        }
        heads = {path: head for path, head in edits.heads.items() if path in files}
        run_table.set_edits(db, run_id, name, json.dumps(edits._replace(files=files, heads=heads)))


def missing_from(
    db: Database, run_id: int, repo: Repository, commit: str, heads: Sequence[str] = ()
) -> list[Missing]:
    """For each watched member, its changed files, and what else it has made that a commit lacks.

    What the members' `heads` have has been offered to the merge, and is for that to report.
    """
    stored = run_table.edits(db, run_id)
    if not stored:
        return []
    now = snapshot(repo)
    found = []
    for name, text in stored.items():
        edits = Edits(*json.loads(text)).up_to(now)
        if edits.checkout != repo.root:
            continue
        edits = edits.with_commits(repo, now)
        commits = [
            each
            for each in edits.commits
            if not repo.contains(commit, each) and repo.is_on_a_ref(each)
        ]
        recent = "rev-list", "-1", f"--max-age={edits.since}"
        branches = [
            branch
            for branch in sorted({*edits.branches} & {*now.branches})
            if repo.git(*recent, repo.tip(branch), "--not", commit, *heads, *commits, "--")
            and repo.adds_to(commit, repo.tip(branch))
        ]
        has_stashed = any(each in now.stashes for each in edits.stashes)
        found.append(
            Missing(
                name, edits.has_worktree, edits.files_changed(now), commits, branches, has_stashed
            )
        )
    return found


def changed_outside(db: Database, run_id: int, checkout: str | None) -> dict[str, str]:
    """By member, the checkout in which it has left work, where that is not the one given."""
    watched = run_table.edits(db, run_id).items()
    every = {name: Edits(*json.loads(text)) for name, text in watched}
    return {
        name: edits.checkout
        for name, edits in every.items()
        if edits.checkout != checkout and _has_work(edits)
    }


def _has_work(edits: Edits) -> bool:
    """Whether its checkout still has a change, a commit or a stash entry of the member's."""
    if not os.path.isdir(edits.checkout):
        return False
    repo = Repository(edits.checkout)
    now = snapshot(repo)
    edits = edits.up_to(now).with_commits(repo, now)
    return bool(
        edits.files_changed(now)
        or any(map(repo.is_on_a_ref, edits.commits))
        or {*edits.stashes} & {*now.stashes}
    )


def _load(db: Database, run_id: int, name: str) -> Edits:
    return Edits(*json.loads(run_table.edits(db, run_id)[name]))


def _is_in(path: str, checkout: str) -> bool:
    """Whether a file, which may be new, is in the checkout and not in a worktree inside that."""
    folder = next(each for each in PurePath(path).parents if os.path.isdir(each))
    return checkouts.top_of(str(folder)) == checkout


def _mentions(calls: str, name: str) -> bool:
    """Whether the name is there whole, and not as a part of a longer one or of a path."""
    return bool(re.search(rf"(?<![\w/.-]){re.escape(name)}/?(?![\w/.-])", calls))


def _new(now: Sequence[str], before: Sequence[str]) -> list[str]:
    return sorted({*now} - {*before})


def snapshot(repo: Repository) -> Snapshot:
    options = "--porcelain", "-z", "--no-renames", "--untracked-files=all", NOT_INTO_SUBMODULES
    entries = repo.git(*looking_into(repo.root), "status", *options).split("\0")[:-1]
    with suppress(SwarmError):  # the user may not have fetched a submodule's commit
        entries += (f" M {path}" for path in unsaved_work.in_submodules(repo, repo.root))
    caches = Caches(repo.root)
    files = {
        entry[3:]: (_UNTRACKED if entry.startswith("??") else "")
        + _digest(os.path.join(repo.root, entry[3:]))
        for entry in entries
        if not caches.hold(entry[3:])
    }
    commits = [commit for commit, how in repo.head_moves(repo.root) if how.startswith(MAKING)]
    stashes = repo.git("stash", "list", "--no-show-signature", "--format=%H").split()
    return Snapshot(files, commits, repo.branches(""), stashes)


def _digest(path: str) -> str:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            about = os.fstat(file.fileno())
            if about.st_size > _LARGE:
                return f"{about.st_size} bytes at {about.st_mtime_ns}"
            return hashlib.file_digest(file, "sha256").hexdigest()
    return "no file"
