"""A run's own branch: putting the result there, showing it, and deleting it once it has landed."""

import re
from contextlib import suppress
from itertools import count

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.model import Change, ChangedFile, Diff, PatchPage
from swarm_bus.runs import commits
from swarm_bus.store import Database, agent_table, run_table, swarm_table, team_table
from swarm_bus.store.run_table import StoredRun
from swarm_bus.system.git import Repository
from swarm_bus.teams import merged_branch, project
from swarm_bus.teams.merged_branch import Merge
from swarm_bus.util.limits import name_key
from swarm_bus.util.secrets import Mask
from swarm_bus.util.text import printable
from swarm_bus.worktrees import Worktrees, removal

_PAGE = 64 * 1024  # bytes of a patch
_MARGIN = 8 * 1024  # by which a page may run over, to end with its line


def put(trees: Worktrees, run: StoredRun, commit: str) -> str:
    """Move the run's branch to a commit, and return its name.

    It gets another if the user has taken the branch up, or if a run in another state folder had
    the same number.
    """
    repo = trees.repo
    first = f"{trees.runs_prefix}{run.id}"
    names = (f"{first}-{number}" if number > 1 else first for number in count(1))
    with trees.locked():
        name = next(name for name in names if not repo.tip(name) or _is_its_own(repo, run, name))
        repo.require_room(name)
        move = "update-ref", "--create-reflog", "-m", _signature(run)
        repo.git(*move, f"refs/heads/{name}", commit, repo.tip(name))
    return name


def remove_landed(trees: Worktrees, run: StoredRun) -> int:
    """Delete the run's branches whose work the user has taken, and return how many that was."""
    repo = trees.repo
    with trees.locked():
        landed = [
            name
            for name in repo.branches(trees.runs_prefix)
            if _is_its_own(repo, run, name) and removal.is_with_user(trees, repo.tip(name))
        ]
        return sum(removal.delete_branch(trees, name, [repo.tip(name)]) for name in landed)


def with_earlier_work(db: Database, run: StoredRun) -> StoredRun:
    """A run that went on, and ended with nothing merged, still has what it had merged before."""
    if run.outcome.branch or not run.ended_at or not (run.request.merge or run.request.check):
        return run
    for trees in repositories(db, run):
        for name in reversed(trees.repo.branches(trees.runs_prefix)):
            is_named_for_it = f"{name}-".startswith(f"{trees.runs_prefix}{run.id}-")
            if is_named_for_it and _has_moved_alone(trees.repo, run, name):
                outcome = run.outcome._replace(branch=name, commit=trees.repo.tip(name))
                return run._replace(outcome=outcome)
    return run


def diff(db: Database, run: StoredRun, name: str | None = None, *, stat: bool) -> Diff:
    """What the run has added to the base, or one member's part in that."""
    run = with_earlier_work(db, run)
    trees, commit = _find_commit(db, run)
    repo = trees.repo
    merges = _merges(db, repo, run, commit) if run.outcome.branch else []
    base = merges[0].onto if merges else commit
    if name is not None:
        members = [*run_table.answers(db, run.id), *(merge.name for merge in merges)]
        if name_key(name) not in map(name_key, members):
            known = ", ".join(dict.fromkeys(members))
            raise NotFound(f'Run {run.id} had no member "{name[:80]}". It had: {known}.')
        own = [merge.work for merge in merges if name_key(merge.name) == name_key(name)]
        commit = own[-1] if own else base
    files, patch = project.changes(repo, f"{base}...{commit}", stat=stat)
    return Diff(name or f"Run {run.id}", run.outcome.branch or "", commit, files, patch, "", ())


def files(db: Database, run: StoredRun, mask: Mask) -> list[ChangedFile]:
    """The files that `diff` shows. There are none while the run has merged nothing."""
    run = with_earlier_work(db, run)
    if not (run.outcome.commit and run.outcome.branch):
        return []
    trees, base, commit = _range_of(db, run)
    return [
        each._replace(
            path=_shown(each.path, mask), old_path=each.old_path and _shown(each.old_path, mask)
        )
        for each in project.changed_files(trees.repo, f"{base}...{commit}")
    ]


def patch(db: Database, run: StoredRun, path: str, page: int, mask: Mask) -> PatchPage:
    """One page of the diff of a file that `files` names."""
    if page < 1:
        raise Invalid("Pages are numbered from 1.")
    trees, base, commit = _range_of(db, with_earlier_work(db, run))
    span = f"{base}...{commit}"
    changed = project.changed_paths(trees.repo, span)
    # Two names may be shown alike, and neither file may hide behind the other.
    paths = [name for each in changed if _shown(each[-1], mask) == path for name in each]
    if not paths:
        raise NotFound(f"Run {run.id} has not changed that file. See: swarm diff --run {run.id}")
    offset = (page - 1) * _PAGE
    margin = min(offset, _MARGIN)
    part = range(offset - margin, offset + _PAGE + _MARGIN)
    data = project.part_of_patch(trees.repo, span, paths, part)
    start, end = _break_after(data, margin) if offset else 0, _break_after(data, margin + _PAGE)
    if start >= len(data):
        raise NotFound(f"That diff has no page {page}. Begin with page 1.")
    before, text = (each.decode(errors="replace") for each in (data[:start], data[start:end]))
    begins_in_line = bool(before) and not before.endswith("\n")
    return PatchPage(path, mask.after(before, text), page, end < len(data), begins_in_line)


def _break_after(data: bytes, offset: int) -> int:
    """Where a page ends: after the next line break if that is near, or else between characters."""
    line_end = data.find(b"\n", offset, offset + _MARGIN - 1)
    if line_end >= 0:
        return line_end + 1
    continued = re.match(b"[\x80-\xbf]{0,3}", data[offset : offset + 3])
    return offset + len(continued[0] if continued else b"")


def _shown(path: str, mask: Mask) -> str:
    """A file's name need not be UTF-8."""
    return mask(printable(path))


def _range_of(db: Database, run: StoredRun) -> tuple[Worktrees, str, str]:
    """Where the run's work is, the commit that it was built on, and its own."""
    trees, commit = _find_commit(db, run)
    merges = _merges(db, trees.repo, run, commit) if run.outcome.branch else []
    return trees, merges[0].onto if merges else commit, commit


def change(db: Database, run: StoredRun) -> tuple[Repository, Change]:
    """Where the run's work is, and the size of what `diff` shows."""
    trees, base, commit = _range_of(db, run)
    counts = project.changed_files(trees.repo, f"{base}...{commit}")
    added = sum(each.added or 0 for each in counts)
    removed = sum(each.removed or 0 for each in counts)
    landed = removal.is_with_user(trees, commit)
    others = int(
        trees.repo.git("rev-list", "--count", base, f"^{trees.base_branch or 'HEAD'}", "--")
    )
    on_branch = trees.repo.tip(run.outcome.branch or "") == commit
    found = Change(len(counts), added, removed, landed, others, trees.base_branch, on_branch)
    return trees.repo, found


def repositories(db: Database, run: StoredRun) -> list[Worktrees]:
    """Its swarm's worktrees, in each repository in which it may have worked."""
    agents = agent_table.past_and_present(db, run.swarm_id)
    base = team_table.load(db, run.swarm_id).base
    found = commits.repositories(swarm_table.get(db, run.swarm), agents, base)
    with suppress(NotFound, Invalid):
        found.append(Worktrees(run.request.folder, run.swarm, base))
    return list({trees.repo.root: trees for trees in found}.values())


def _find_commit(db: Database, run: StoredRun) -> tuple[Worktrees, str]:
    commit = run.outcome.commit
    if not commit:
        raise NotFound(f"Run {run.id} has merged nothing. {_where_else(db, run)}")
    for trees in repositories(db, run):
        if trees.repo.resolve(f"{commit}^{{commit}}"):
            return trees, commit
    raise NotFound(f"{run.request.folder} no longer has {commit[:12]}, the commit of run {run.id}.")


def _where_else(db: Database, run: StoredRun) -> str:
    if run.request.has_had_writers is False:
        return f"Its team is read-only. For its answer: swarm report --run {run.id}"
    if any(trees.every() for trees in repositories(db, run)):
        return f"For a member's own branch: swarm diff AGENT --swarm {run.swarm}"
    return f"No member has a worktree. For what they did: swarm report --run {run.id}"


def _merges(db: Database, repo: Repository, run: StoredRun, commit: str) -> list[Merge]:
    """The run's own. The user may have taken another run's while this one was at work."""
    base = run.base if run.base and repo.resolve(f"{run.base}^{{commit}}") else None
    merges = merged_branch.merges(repo, commit, base)
    others = {other.outcome.commit for other in run_table.every(db)} - {commit}
    ends = [place + 1 for place, merge in enumerate(merges) if merge.commit in others]
    return merges[max(ends, default=0) :]


def _is_its_own(repo: Repository, run: StoredRun, branch: str) -> bool:
    """Whether nothing but this run has ever moved a branch, and nobody has it checked out."""
    return _has_moved_alone(repo, run, branch) and not repo.checkout_of(branch)


def _has_moved_alone(repo: Repository, run: StoredRun, branch: str) -> bool:
    return {how for _, how in repo.moves(branch)} == {_signature(run)}


def _signature(run: StoredRun) -> str:
    return f"swarm run {run.id}, started at {run.started_at}"
