"""Moving members' worktrees on to today's base. What they held stays on a branch.

Ignored files stay where they are, and so does whatever `setup` has built.
"""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from swarm_bus.errors import Conflict
from swarm_bus.system.git import Repository, looking_into
from swarm_bus.util.limits import name_key
from swarm_bus.util.text import one_line
from swarm_bus.worktrees import Worktrees, extras, unsaved_work
from swarm_bus.worktrees.extras import MadeFiles
from swarm_bus.worktrees.own_work import OwnWork
from swarm_bus.worktrees.setup import WorktreeSpec
from swarm_bus.worktrees.worktree import RENEWAL, Worktree

_ENDED_BY_CHECKOUT = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "locked")
_UNCOMMITTED = "Keep what {} had not committed"


def renew(
    swarm: str,
    members: Sequence[WorktreeSpec],
    tell: Callable[[str], None],
    *,
    in_use: Collection[str] = (),
    only_landed: bool = False,
) -> None:
    """Put a team's worktrees on its base, for a new job. Raises if one cannot be moved.

    Those of former members go too, or their work would be merged with the job's. With
    `only_landed` the job goes on, so a member moves only if the base has all of its commits.
    """
    busy = set(map(name_key, in_use))
    named = {name_key(member.name or "") for member in members if member.worktree}
    places = {(member.cwd or ".", member.base) for member in members if member.worktree}
    for root, base in {(Repository(folder).root, base) for folder, base in places}:
        trees = Worktrees(root, swarm)
        with trees.locked():
            today = _Today(trees, base, tell)
            for tree in trees.every():
                key = name_key(tree.name)
                is_swarms = (key in named and tree.exists) or (
                    trees.repo.tip(tree.branch) and trees.repo.made_by_swarm(tree.branch)
                )
                if key in busy or not is_swarms or not _can_move(trees.repo, tree):
                    continue
                if not only_landed:
                    today.start_over(tree)
                elif key in named:
                    today.catch_up(tree)


def _can_move(repo: Repository, tree: Worktree) -> bool:
    """What is in the way here also keeps the member from starting, and is reported then."""
    if tree.exists and not (tree.is_whole and os.path.isdir(tree.folder)) and tree.remove():
        return False
    return bool(tree.head()) and repo.checkout_of(tree.branch) in (None, tree.folder)


class _Today:
    """One repository's base. The caller holds the repository's lock."""

    def __init__(self, trees: Worktrees, base: str | None, tell: Callable[[str], None]) -> None:
        self._trees = trees
        self._repo = trees.repo
        self._base = trees.repo.commit_of(base or "HEAD")
        self._own = OwnWork(trees, base, self._base)
        self._tell = tell

    def start_over(self, tree: Worktree) -> None:
        """Set all that the member has aside, and move it."""
        under_way = unsaved_work.under_way(tree.git_dir, but=_ENDED_BY_CHECKOUT)
        if under_way:
            raise _cannot_move(tree, f"{under_way}.")
        self._commit_changes(tree)
        for commit in self._unlanded(tree):
            self._tell(f"{tree.name}: its earlier work is on {self._keep(tree, commit)}")
        self._move(tree)

    def catch_up(self, tree: Worktree) -> None:
        """Move the member if its commits have landed. What it has not committed goes with it."""
        if self._repo.contains(tree.head(), self._base):
            return
        if self._unlanded(tree) or unsaved_work.under_way(tree.git_dir, but=["locked"]):
            cause = "its work has not landed"
        else:
            try:
                self._move(tree)
                return
            except Conflict:
                cause = "the base would overwrite what it has not committed"
        self._tell(
            f"{tree.name}: stays behind the base, as {cause}. "
            "To set that aside, run `swarm down` and `swarm up --fresh`."
        )

    def _unlanded(self, tree: Worktree) -> list[str]:
        """What it has checked out and what is on its branch, if those hold work of its own."""
        head, tip = tree.head(), self._repo.tip(tree.branch)
        ends = [head] if not tip or self._repo.contains(head, tip) else [head, tip]
        return [
            end
            for end in ends
            if not self._own.has_landed(end) and end not in self._own.dropped(tree, end)
        ]

    def _keep(self, tree: Worktree, commit: str) -> str:
        """A branch that holds the commit, and that no later job moves."""
        trees = self._trees
        places = (f"refs/heads/{prefix}" for prefix in (trees.runs_prefix, trees.earlier_prefix))
        form = "--format=%(refname:strip=2)", "--count=1", "--sort=committerdate"
        branch = self._repo.git("for-each-ref", *form, "--contains", commit, *places)
        if not branch:
            name = tree.branch.removeprefix(trees.prefix)
            branch = f"{trees.earlier_prefix}{name}-{commit[:8]}"
            self._repo.create_branch(branch, commit)
        return branch

    def _commit_changes(self, tree: Worktree) -> None:
        """First what is staged, since the files may no longer have that, and then the files."""
        if not tree.is_dirty():
            return
        # Git would record only a commit's id for a repository, whose files stay where they are.
        paths = [path for path in tree.changes() if not path.endswith("/")]
        listed = "".join(f"{path}\0" for path in paths)
        self._commit_index(tree)
        update = "update-index", "--add", "--remove", "--replace", "-z", "--stdin"
        self._repo.git(*looking_into(tree.folder), *update, input=listed)
        self._commit_index(tree)

    def _commit_index(self, tree: Worktree) -> None:
        repo = self._repo
        there = looking_into(tree.folder)
        head = tree.head()
        staged = repo.attempt(*there, "write-tree").stdout.strip()  # nothing, during a conflict
        if staged and staged != repo.resolve(f"{head}^{{tree}}"):
            commit = repo.git(
                "commit-tree", "-p", head, "-m", _UNCOMMITTED.format(tree.name), staged
            )
            repo.git(*there, "update-ref", "--no-deref", "-m", "commit: set aside", "HEAD", commit)

    def _move(self, tree: Worktree) -> None:
        """Nothing is forced, so git refuses if a file would be lost."""
        repo = self._repo
        ref = f"refs/heads/{tree.branch}"
        before = tree.head()
        if tree.exists:
            there = *looking_into(tree.folder), "-c", "submodule.recurse=false"
            made = MadeFiles(tree.folder, tree.git_dir)
            differing = repo.git("diff-tree", "-r", "-z", "--name-only", before, self._base)
            for path in filter(made.hold, differing.split("\0")[:-1]):
                Path(tree.folder, path).unlink()
            checkout = "checkout", "--quiet", "--no-overwrite-ignore", "--detach", self._base
            done = repo.attempt(*there, *checkout, env={"GIT_REFLOG_ACTION": RENEWAL})
            if done.returncode:
                raise _cannot_move(tree, f"git says: {one_line(done.stderr)}")
        repo.git("update-ref", "--create-reflog", "-m", RENEWAL, ref, self._base)
        if tree.exists:
            repo.git(*there, "symbolic-ref", "-m", RENEWAL, "HEAD", ref)
            if os.path.isfile(os.path.join(tree.folder, ".gitmodules")):
                with made.noting(tree.edited):
                    extras.follow_submodules(repo, repo.root, tree.folder)
        if before != self._base:
            self._tell(f"{tree.name}: starts from {self._base[:8]}, where the base is now")


def _cannot_move(tree: Worktree, reason: str) -> Conflict:
    return Conflict(
        f"{tree.name} cannot start from the base, because {reason} "
        f"Put that right in {tree.folder}, and try again."
    )
