"""Clearing away the worktrees and branches that hold nothing of their own."""

from collections.abc import Collection
from typing import NamedTuple

from swarm_bus.core.limits import name_key
from swarm_bus.errors import SwarmError
from swarm_bus.model import Kept
from swarm_bus.teams.worktrees import Worktrees, committing
from swarm_bus.teams.worktrees.worktree import Worktree


class Removed(NamedTuple):
    """What went and what stayed. Worktrees go by their members' names."""

    worktrees: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()
    branches: tuple[str, ...] = ()


def remove_spent(trees: Worktrees, *, known: Collection[str], in_use: Collection[str]) -> Removed:
    """Clean up after all members but those `in_use`. The caller holds the worktrees' lock.

    `known` are the worktrees whose names a member of the swarm has, or once had.
    """
    busy = {name_key(name) for name in in_use}
    removed = []
    kept = []
    branches = []
    for tree in trees.every():
        if name_key(tree.name) in busy:
            if tree.exists:
                kept.append(Kept(tree.name, "it is in use"))
            continue
        if tree.exists:
            reason = _remove(trees, tree, had_member=tree.name in known)
            if reason:
                kept.append(Kept(tree.name, reason))
                continue
            removed.append(tree.name)
        if _delete_branch(trees, tree.branch):
            branches.append(tree.branch)
    if not kept:
        committing.close_access(trees)
    return Removed(tuple(removed), tuple(kept), tuple(branches))


def _remove(trees: Worktrees, tree: Worktree, *, had_member: bool) -> str | None:
    """Remove a worktree, or say why not. One that cannot be read holds up no other."""
    try:
        if not trees.repo.tip(tree.branch):
            return f"there is no branch {tree.branch}"
        if not (had_member or trees.repo.made_by_swarm(tree.branch)):
            return "nothing shows that swarm made it"
        return _unmerged_work(trees, tree) or tree.remove()
    except (SwarmError, OSError) as error:
        return str(error)


def _unmerged_work(trees: Worktrees, tree: Worktree) -> str | None:
    """What the member has done and not handed over, as a reason to keep its worktree."""
    repo = trees.repo
    head = tree.head()
    tip = repo.tip(tree.branch)
    if tree.is_dirty():
        return "it has uncommitted changes"
    if not (repo.contains(tip, head) or trees.user_has(head)):
        return f"it has commits that are neither on {tree.branch} nor on your branch"
    is_merged = repo.contains("HEAD", tip) or repo.contains(repo.tip(trees.target), tip)
    if not (is_merged or trees.is_unused(tree.branch)):
        return "it has commits that are not merged"
    return None


def _delete_branch(trees: Worktrees, branch: str) -> bool:
    """A branch goes only once the user's own has it, since each merge makes the target afresh."""
    repo = trees.repo
    tip = repo.tip(branch)
    if not (tip and repo.made_by_swarm(branch)):
        return False
    if not (trees.user_has(tip) or trees.is_unused(branch)):
        return False
    deletion = repo.attempt("branch", "-D", branch)  # git refuses one that is checked out
    return deletion.returncode == 0
