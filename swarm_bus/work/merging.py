"""Gathering members' work on one branch. No checkout is touched: git merges in memory."""

from swarm_bus.errors import Conflict, NotFound, SwarmError
from swarm_bus.model import Clash, Merged
from swarm_bus.work.git import Repository
from swarm_bus.work.worktrees import Worktrees

_REFLOG = "swarm merge"


def merge(trees: Worktrees) -> Merged:
    """Make the target afresh from HEAD, so that nothing which was dropped or amended lingers."""
    repo, branches = trees.repo, trees.branches()
    if not branches:
        raise NotFound(f"No member has a branch in {repo.root}. Spawn one with --worktree.")
    before = _replaceable(repo, trees.target)
    heads = {name: trees.head(name) for name in branches}
    work = {n: heads[n] if repo.contains(heads[n], own) else own for n, own in branches.items()}
    tip = base = repo.resolve("HEAD")
    unchanged = repo.resolve(f"{base}^{{tree}}"), ()
    merged, conflicts = [], {}
    for name, revision in work.items():
        if _combine(repo, base, revision) == unchanged:
            continue
        tree, files = _combine(repo, tip, revision)
        if files:
            conflicts[name] = files
            continue
        if not repo.contains(tip, revision):
            parents = "-p", tip, "-p", revision
            tip = repo.git("commit-tree", tree, *parents, "-m", f"Merge {name}'s work")
        merged.append(name)
    ref = f"refs/heads/{trees.target}"
    repo.git("update-ref", "--create-reflog", "-m", _REFLOG, ref, tip, before)

    def clash(name: str, files: tuple[str, ...]) -> Clash:
        rivals = (n for n in merged if _changed(repo, work[name], work[n]).intersection(files))
        return Clash(name, branches[name], tuple(rivals), files)

    astray = (n for n in heads if not any(repo.contains(t, heads[n]) for t in (tip, work[n])))
    return Merged(
        branch=trees.target,
        merged=tuple(merged),
        conflicts=tuple(clash(name, files) for name, files in conflicts.items()),
        uncommitted=tuple(filter(trees.is_dirty, branches)),
        astray=tuple(astray),
    )


def _replaceable(repo: Repository, target: str) -> str:
    """The target's present commit, if it has one, provided that moving it takes nobody's work."""
    ref = f"refs/heads/{target}"
    if f"branch {ref}" in repo.git("worktree", "list", "--porcelain").split("\n"):
        raise Conflict(f"{target} is checked out. Switch away from it, then merge.")
    before = repo.resolve(ref)
    if before and not repo.contains("HEAD", before):
        last_move = repo.git("log", "--walk-reflogs", "-1", "--format=%gs", ref, "--")
        if last_move != _REFLOG:
            raise Conflict(
                f"{target} has commits that swarm did not put there. "
                "Merge it into your branch or rename it, then merge again."
            )
    return before


def _combine(repo: Repository, tip: str, revision: str) -> tuple[str, tuple[str, ...]]:
    """The merged tree, and the files in conflict."""
    options = "--write-tree", "--name-only", "--no-messages", "-z"
    done = repo.attempt("merge-tree", *options, tip, revision)
    if not done.stdout:
        raise SwarmError(f"git cannot merge {revision}: {done.stderr[:200]} (it needs git 2.38).")
    tree, *files = done.stdout.rstrip("\0").split("\0")
    return tree, tuple(files or ["(a folder was renamed)"] * bool(done.returncode))


def _changed(repo: Repository, other: str, revision: str) -> set[str]:
    """The files that a revision has changed since it parted from another."""
    listed = repo.git("diff", "--name-only", "--no-renames", "-z", f"{other}...{revision}")
    return set(listed.split("\0"))
