"""Clearing away the worktrees and branches that hold nothing of their own."""

import os
from collections.abc import Collection
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.model import Kept
from swarm_bus.util.limits import name_key
from swarm_bus.worktrees import Worktrees, commit_access
from swarm_bus.worktrees.extras import Caches
from swarm_bus.worktrees.own_work import OwnWork
from swarm_bus.worktrees.worktree import Worktree

_DROPPED = "refs/swarm/dropped"


class Removed(NamedTuple):
    """What went and what stayed. Worktrees go by their members' names."""

    worktrees: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()
    branches: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()
    """The folders that went with the worktrees only because they were caches."""


def remove_spent(
    trees: Worktrees, *, known: Collection[str], in_use: Collection[str], only_landed: bool = False
) -> Removed:
    """Clean up after all members but those `in_use`. The caller holds the worktrees' lock.

    `known` are the worktrees whose names a member of the swarm has, or once had. With
    `only_landed`, it is not enough that a member's work is on the merged branch.
    """
    busy = {name_key(name) for name in in_use}
    removed = []
    kept = []
    branches = []
    caches: list[str] = []
    for tree in trees.every():
        if name_key(tree.name) in busy:
            if tree.exists:
                kept.append(Kept(tree.name, "it is in use"))
            continue
        if only_landed and not _is_spent(trees, tree.branch):
            kept.append(Kept(tree.name, "its work has not landed"))
            continue
        if tree.exists:
            reason = _remove(trees, tree, caches, had_member=tree.name in known)
            if reason:
                kept.append(Kept(tree.name, reason))
                continue
            removed.append(tree.name)
        is_spent = _is_spent(trees, tree.branch) and trees.repo.made_by_swarm(tree.branch)
        if is_spent and delete_branch(trees, tree.branch, _visited(tree)):
            branches.append(tree.branch)
    if not kept:
        commit_access.close_access(trees)
    return Removed(tuple(removed), tuple(kept), tuple(branches), tuple(caches))


def _remove(trees: Worktrees, tree: Worktree, caches: list[str], *, had_member: bool) -> str | None:
    """Remove a worktree and add its caches to the list, or say why not.

    One that cannot be read holds up no other.
    """
    try:
        if not trees.repo.tip(tree.branch):
            return f"there is no branch {tree.branch}"
        if not (had_member or trees.repo.made_by_swarm(tree.branch)):
            return "nothing shows that swarm made it"
        reason = _unmerged_work(trees, tree)
        if reason:
            return reason
        held = Caches(tree.folder).outermost()
        visits = _visited(tree)
        reason = tree.remove()
        if reason:
            return reason
        _keep_dropped_commits(trees, tree.branch, visits)
        caches += [os.path.join(tree.folder, path) for path in held]
        return None
    except (SwarmError, OSError) as error:
        return str(error)


def _visited(tree: Worktree) -> list[str]:
    return [commit for commit, _ in tree.visits()]


def _keep_dropped_commits(trees: Worktrees, branch: str, visits: list[str], *going: str) -> None:
    """Copy what only the member's reflogs hold to one that stays, where git expires it as usual."""
    repo = trees.repo
    visited = "".join(f"{commit}\n" for commit in visits)
    holders = *going, "--branches", "--remotes", "--tags"
    dropped = repo.git("rev-list", "--stdin", "--not", *holders, input=visited).split()
    if not dropped:
        return
    kept = repo.git("rev-list", "--walk-reflogs", "--ignore-missing", _DROPPED).split()
    for commit in reversed([commit for commit in dropped if commit not in kept]):
        repo.git("update-ref", "--create-reflog", "-m", f"from {branch}", _DROPPED, commit)
    repo.git("update-ref", "-m", "your HEAD", _DROPPED, "HEAD")  # a ref's own commit never expires


def _unmerged_work(trees: Worktrees, tree: Worktree) -> str | None:
    """What the member has done and not handed over, as a reason to keep its worktree."""
    repo = trees.repo
    head = tree.head()
    tip = repo.tip(tree.branch)
    if tree.is_dirty():
        return "it has uncommitted changes"
    if not (repo.contains(tip, head) or trees.user_has(head)):
        return f"it has commits that are neither on {tree.branch} nor on your branch"
    own = OwnWork(trees, trees.base_branch)
    is_merged = any(
        repo.contains(repo.tip(trees.target), form) for form in {tip, own.last_copy(tip)}
    )
    if not (is_merged or own.has_landed(tip) or trees.is_unused(tree.branch)):
        return "it has commits that are not merged"
    return None


def is_with_user(trees: Worktrees, work: str) -> bool:
    """Whether the work has landed on the base or, with none, on the user's checked-out branch."""
    base = trees.base_branch
    return bool(base or trees.user_has("HEAD")) and OwnWork(trees, base).has_landed(work)


def delete_branch(trees: Worktrees, branch: str, visited: list[str]) -> bool:
    """Delete a branch, unless it is checked out. The commits that it has `visited` stay a while."""
    _keep_dropped_commits(trees, branch, visited, f"--exclude={branch}")
    return trees.repo.attempt("branch", "-D", branch).returncode == 0


def _is_spent(trees: Worktrees, branch: str) -> bool:
    """The merged branch does not count here, since each merge makes it afresh."""
    tip = trees.repo.tip(branch)
    return bool(tip) and (is_with_user(trees, tip) or trees.is_unused(branch))
