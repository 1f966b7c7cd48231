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


def remove_spent(trees: Worktrees, *, known: Collection[str], in_use: Collection[str]) -> Removed:
    """Clean up after all members but those `in_use`. The caller holds the worktrees' lock.

    `known` are the worktrees whose names a member of the swarm has, or once had.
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
        if tree.exists:
            reason = _remove(trees, tree, caches, had_member=tree.name in known)
            if reason:
                kept.append(Kept(tree.name, reason))
                continue
            removed.append(tree.name)
        if _delete_branch(trees, tree):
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
        visits = tree.visits()
        reason = tree.remove()
        if reason:
            return reason
        _keep_dropped_commits(trees, tree.branch, visits)
        caches += [os.path.join(tree.folder, path) for path in held]
        return None
    except (SwarmError, OSError) as error:
        return str(error)


def _keep_dropped_commits(trees: Worktrees, branch: str, visits: list[tuple[str, str]]) -> None:
    """Copy what only the member's reflogs hold to one that stays, where git expires it as usual."""
    repo = trees.repo
    visited = "".join(f"{commit}\n" for commit, _ in visits)
    holders = "--branches", "--remotes", "--tags"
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
    own = OwnWork(trees)
    is_merged = any(
        repo.contains(repo.tip(trees.target), form) for form in {tip, own.last_copy(tip)}
    )
    if not (is_merged or own.has_landed(tip) or trees.is_unused(tree.branch)):
        return "it has commits that are not merged"
    return None


def is_with_user(trees: Worktrees, work: str) -> bool:
    """Whether the work has landed on a branch of the user's own, which they have checked out."""
    return trees.user_has("HEAD") and OwnWork(trees).has_landed(work)


def _delete_branch(trees: Worktrees, tree: Worktree) -> bool:
    """A branch goes only once the user's own has it, since each merge makes the target afresh."""
    repo = trees.repo
    branch = tree.branch
    tip = repo.tip(branch)
    if not (tip and repo.made_by_swarm(branch)):
        return False
    if not (is_with_user(trees, tip) or trees.is_unused(branch)):
        return False
    _keep_dropped_commits(trees, branch, tree.visits())
    deletion = repo.attempt("branch", "-D", branch)  # git refuses one that is checked out
    return deletion.returncode == 0
