"""Gathering members' work on one branch. No checkout is touched: git merges in memory."""

from swarm_bus.errors import Conflict, NotFound, SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Clash, Merged
from swarm_bus.store import agent_table
from swarm_bus.system.git import Repository
from swarm_bus.teams.worktrees import Worktrees
from swarm_bus.teams.worktrees.worktree import Worktree

_REFLOG = "swarm merge"
_SUBJECT = "Merge {}'s work"
_SAVED = "refs/swarm/saved"


def merge(scope: Scope) -> Merged:
    """Make the target afresh from HEAD, so that nothing which was dropped or amended lingers."""
    swarm = scope.swarm()
    trees = Worktrees.nearest(swarm)
    with trees.locked():
        members = []
        strangers = []
        for tree in trees.every():
            known = agent_table.by_name(scope.db, swarm.id, tree.name)
            if known or tree.exists or trees.repo.made_by_swarm(tree.branch):
                members.append(tree)
            else:
                strangers.append(tree.branch)
        if not members:
            raise _nothing_to_merge(trees, swarm.name)
        return _gather(trees, members)._replace(other_branches=tuple(strangers))


def _nothing_to_merge(trees: Worktrees, swarm: str) -> NotFound:
    """Once a project has moved, its folder no longer selects its swarm."""
    options = " or ".join(f"--swarm {name}" for name in trees.other_swarms())
    advice = f"Try {options}." if options else "Spawn one with --worktree."
    return NotFound(f'No member of swarm "{swarm}" has a branch in {trees.repo.root}. {advice}')


def _gather(trees: Worktrees, members: list[Worktree]) -> Merged:
    """Merge each member's work in turn, leaving out those in conflict, and move the target."""
    repo = trees.repo
    before = _replaceable(trees)
    work = {tree.name: _work_of(repo, tree) for tree in members}
    base = repo.resolve("HEAD")
    tip = base
    unchanged = repo.resolve(f"{base}^{{tree}}"), ()
    merged = []
    conflicts = []
    for member in members:
        revision = work[member.name]
        if _combine(repo, base, revision) == unchanged:
            continue
        tree, files = _combine(repo, tip, revision)
        if files:
            conflicts.append((member, files))
            continue
        if not repo.contains(tip, revision):
            parents = "-p", tip, "-p", revision
            tip = repo.git("commit-tree", tree, *parents, "-m", _SUBJECT.format(member.name))
        merged.append(member.name)
    saved = _save(repo, trees.target, before, tip) if before else None
    ref = f"refs/heads/{trees.target}"
    repo.git("update-ref", "--create-reflog", "-m", _REFLOG, ref, tip, before)

    def clash(member: Worktree, files: tuple[str, ...]) -> Clash:
        own = work[member.name]
        rivals = (name for name in merged if _changed(repo, own, work[name]).intersection(files))
        return Clash(member.name, member.branch, tuple(rivals), files)

    def is_astray(member: Worktree) -> bool:
        """Whether it has checked out commits that do not count as its work."""
        head = member.head()
        return not (repo.contains(tip, head) or repo.contains(work[member.name], head))

    return Merged(
        branch=trees.target,
        merged=tuple(merged),
        conflicts=tuple(clash(member, files) for member, files in conflicts),
        uncommitted=tuple(member.name for member in members if member.is_dirty()),
        astray=tuple(member.name for member in members if is_astray(member)),
        saved=saved,
    )


def _work_of(repo: Repository, member: Worktree) -> str:
    """What the member has checked out, unless that does not build on its branch."""
    head = member.head()
    own = repo.tip(member.branch)
    if own and not repo.contains(head, own):
        return own
    return head or "HEAD"


def _replaceable(trees: Worktrees) -> str:
    """The target's present commit, if it has one, provided that moving it takes nobody's work."""
    repo = trees.repo
    target = trees.target
    repo.require_room(target)
    if repo.checkout_of(target):
        raise Conflict(f"{target} is checked out. Switch away from it, then merge.")
    before = repo.tip(target)
    if not before:
        return before
    moves = [how for _, how in repo.moves(target)]
    if moves and _REFLOG not in moves:
        raise Conflict(f"{target} is not a branch that swarm made. Rename it, then merge again.")
    if moves[:1] != [_REFLOG] and not trees.user_has(before):
        raise Conflict(
            f"{target} has commits that swarm did not put there. "
            "Merge it into your branch or rename it, then merge again."
        )
    return before


def _save(repo: Repository, target: str, before: str, after: str) -> str | None:
    """Give the old target a ref of its own, and return that, if no other holds all of its work."""
    holders = after, f"--exclude={target}", "--branches", "--tags", f"--glob={_SAVED}"
    not_swarms = "--invert-grep", f"--grep=^{_SUBJECT.format('.*')}$"
    if not repo.git("rev-list", "-1", *not_swarms, before, "--not", *holders):
        return None
    ref = f"{_SAVED}/{before[:12]}"
    repo.git("update-ref", ref, before, "")
    return ref


def _combine(repo: Repository, tip: str, revision: str) -> tuple[str, tuple[str, ...]]:
    """The merged tree, and the files in conflict."""
    options = "--write-tree", "--name-only", "--no-messages", "-z"
    done = repo.attempt("merge-tree", *options, tip, revision)
    if not done.stdout:
        raise SwarmError(f"git cannot merge {revision}: {done.stderr[:200]} (it needs git 2.38).")
    tree, *files = done.stdout.rstrip("\0").split("\0")
    if done.returncode and not files:
        return tree, ("(a folder was renamed)",)
    return tree, tuple(files)


def _changed(repo: Repository, other: str, revision: str) -> set[str]:
    """The files that a revision has changed since it parted from another."""
    listed = repo.git("diff", "--name-only", "--no-renames", "-z", f"{other}...{revision}")
    return set(listed.split("\0"))
