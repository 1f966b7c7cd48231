"""Gathering members' work on one branch. None of the user's checkouts is touched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Clash, FailedCheck, Merged
from swarm_bus.system.git import Repository
from swarm_bus.system.scripts import Pulse, pause
from swarm_bus.teams import merged_branch
from swarm_bus.teams.check import Checker
from swarm_bus.teams.merged_branch import Merge
from swarm_bus.teams.project import Project, Work
from swarm_bus.util.text import excerpt, one_line
from swarm_bus.worktrees.worktree import Worktree

_LISTED = 300  # characters
_REPOSITORY_MODE = "160000"
_END_OF_OUTPUT = 300


def merge(
    scope: Scope,
    names: Sequence[str],
    progress: Callable[[str], None],
    confirm: Callable[[str], None],
) -> Merged:
    """Gather the work, and write to whoever is left out. `confirm` may refuse, by raising."""
    project = Project(scope)
    unknown = project.unknown_lines()
    if unknown:
        confirm(unknown)
    merged = gather(project, names, progress)
    return merged._replace(told=merged_branch.tell_left_out(scope, merged))


def gather(
    project: Project, names: Sequence[str], progress: Callable[[str], None], pulse: Pulse = pause
) -> Merged:
    """Add the work of the named members, or of all, to what was merged before.

    The repository is not locked while a check runs, so that members can be started meanwhile.
    """
    trees = project.trees
    with project.alone(progress):
        checker = Checker(project, progress, pulse)
        with trees.locked():
            members, lookalikes = project.members()
            chosen = project.named(names) if names else members
            before = merged_branch.replaceable(trees)
            offers = {member.name: _offer_of(project, member) for member in members}
            earlier = merged_branch.merges(trees.repo, before, project.base)
            accepted = [*_still_own(project, members, earlier)]
        work = {name: offer.work for name, offer in offers.items()}
        candidate = _Candidate(trees.repo, project.base, earlier, checker)
        made = [offers[member.name] for member in chosen]
        offered = [offer.work for offer in made if not offer.refusal]
        for each in offered:
            project.require_related(each)
        candidate.gather(_still_wanted(project, accepted, work, offered), offered)
        with trees.locked():
            saved = merged_branch.move(trees, before, candidate.tip)
        whole = [name for name in work if candidate.has_added(work[name])]
        refusals = [offer.refusal for offer in made if offer.refusal]
        from_setup = {path for name in whole for path in offers[name].from_setup}
        if from_setup:
            files = _listed(sorted(from_setup))
            progress(f"The merged work has files that setup made, and no member wrote: {files}")
        return Merged(
            branch=trees.target,
            merged=tuple(whole),
            conflicts=tuple(candidate.clashes.values()),
            uncommitted=tuple(each.name for each in chosen if project.has_uncommitted(each)),
            astray=tuple(
                each.name for each in chosen if project.has_work_elsewhere(each, candidate.tip)
            ),
            other_branches=tuple(lookalikes),
            saved=saved,
            failed=(*refusals, *candidate.failures.values()),
            earlier_only=tuple(name for name in candidate.names() if name not in whole),
            check=project.rules.check,
            base=project.rules.base,
            commit=candidate.tip,
            checked=bool(project.rules.check) and candidate.tip != project.base,
            from_setup=tuple(sorted(from_setup)),
        )


def _still_own(
    project: Project, members: Sequence[Worktree], earlier: Sequence[merged_branch.Merge]
) -> Iterator[merged_branch.Merge]:
    """The earlier merges, each with its work less the commits that have landed or were dropped."""
    by_name = {member.name: member for member in members}
    for each in earlier:
        if each.name in by_name and project.is_of_this_job(by_name[each.name], each.work):
            dropped = project.own.dropped(by_name[each.name], each.work)
            commit, conflicts = project.own.moved(each.work, dropped)
            if not conflicts:
                yield each._replace(work=commit)


def _still_wanted(
    project: Project,
    earlier: Sequence[merged_branch.Merge],
    work: Mapping[str, Work],
    offered: Sequence[Work],
) -> list[Work]:
    """What was merged before, less what a member has dropped or amended in the work it offers."""
    wanted = []
    for each in earlier:
        now = work.get(each.name)
        if now and (now not in offered or project.repo.contains(now.commit, each.work)):
            wanted.append(now._replace(commit=each.work))
    return wanted


class _Offer(NamedTuple):
    """What a member's branch has to merge, without what the member was only given."""

    work: Work
    refusal: FailedCheck | None = None
    """Why it is not to be merged at all."""
    from_setup: Sequence[str] = ()
    """The files in it that are just as `setup` left them."""


def _offer_of(project: Project, member: Worktree) -> _Offer:
    """The caller holds the repository's lock."""
    work = project.work_of(member)
    dropped = project.own.dropped(member, work.commit)
    commit, conflicts = project.own.moved(work.commit, dropped)
    if conflicts:
        return _refused(
            work,
            f"its changes to {_listed(conflicts)} build on commits that the base no longer has",
            f"Run `git merge {project.trees.target}`, and resolve any conflict. Take out of those "
            "files whatever neither you nor that branch put there, and commit.",
        )
    given = project.own.given_files(member, commit)
    if given.unsafe:
        return _refused(
            work,
            f"its commits have links or copies that only a worktree needs: {_listed(given.unsafe)}",
            "Take those out of every commit of yours: `git reset --soft` to before the first that "
            "has one, `git rm -r --cached` them, and commit again without them.",
        )
    inner = _inner_repositories(project, commit)
    if inner:
        return _refused(
            work,
            f"its commits have none of the files in {_listed(inner)}, which has a .git of its own",
            "For each such folder, `git rm --cached` it, delete the .git in it, `git add` it, and "
            "commit. If it is meant to be a submodule, use `git submodule add`.",
        )
    return _Offer(work._replace(commit=commit), from_setup=given.others)


def _inner_repositories(project: Project, commit: str) -> list[str]:
    """The new folders of which git has kept only a commit's id, and no place to fetch it from."""
    repo = project.repo
    options = "--raw", "-z", "--no-renames", "--diff-filter=AT", "--ignore-submodules=none"
    fields = repo.attempt("diff", *options, f"{project.base}...{commit}", "--").stdout.split("\0")
    changes = zip(fields[:-1:2], fields[1::2], strict=True)
    linked = {path for about, path in changes if about.split()[1] == _REPOSITORY_MODE}
    if not linked:
        return []
    query = f"--blob={commit}:.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"
    entries = repo.attempt("config", *query).stdout.split("\0")
    return sorted(linked - {entry.partition("\n")[2] for entry in entries})


def _refused(work: Work, reason: str, advice: str) -> _Offer:
    return _Offer(work, FailedCheck(*work, reason, output="", base_fails=False, advice=advice))


def _listed(paths: Sequence[str]) -> str:
    """As many of the paths as fit in a message."""
    return excerpt(", ".join(paths), _LISTED)


def _whose(several: Sequence[Work]) -> str:
    names = list(dict.fromkeys(work.name for work in several))
    return f"{names[0]}'s work" if len(names) == 1 else f"the work of {_listed(names)}"


class _Candidate:
    """What the merged branch is to hold: the base, and whatever merges and passes the check.

    Git merges in memory, and no branch moves here.
    """

    def __init__(
        self, repo: Repository, base: str, earlier: Sequence[Merge], checker: Checker
    ) -> None:
        self._repo = repo
        self._base = base
        self._earlier = earlier
        self._checker = checker
        self._taken: dict[str, Work] = {}
        self._merges: dict[tuple[str, Work], tuple[str, tuple[str, ...]]] = {}
        self.tip = base
        self.clashes: dict[str, Clash] = {}
        self.failures: dict[str, FailedCheck] = {}

    def gather(self, kept: Sequence[Work], offered: Sequence[Work]) -> None:
        """Take what is `kept` from earlier merges, and then as much as can be of what is offered.

        All is tried together first. If that fails it goes in that order, so that new work never
        pushes out what has been accepted.
        """
        latest = {work.name: work for work in (*kept, *offered)}
        adding_nothing = {name: work for name, work in latest.items() if not self._adds(work)}
        kept = [work for work in kept if work.name not in adding_nothing and self._adds(work)]
        waiting = {work.name: work for work in offered if work.name not in adding_nothing}
        self._take_together(self._without_conflicts([*kept, *waiting.values()]))
        if not self._take_together(kept, "what was merged before"):
            accepted = {work.name: work for work in kept}
            self._take_each(list(accepted.values()))
            waiting = accepted | waiting
        self._take_each(list(waiting.values()))
        self._take_each([work for work in adding_nothing.values() if self._takes_back(work)])
        lost = [self.failures[work.name] for work in kept if work.name in self.failures]
        if lost and self.tip == self._base and lost[0].base_fails:
            raise SwarmError(
                "The check now fails on the base, and on what has passed before, so the merged "
                f"branch stays as it is: {lost[0].reason}. Mend the cause, and merge again. "
                f"{one_line(lost[0].output[-_END_OF_OUTPUT:])}".rstrip()
            )

    def has_added(self, work: Work) -> bool:
        """Whether the tip has all of the work, and the base has not."""
        if not self._repo.contains(self.tip, work.commit):
            return False
        return work.name in self._taken or self._adds(work)

    def names(self) -> list[str]:
        """The members of whose work some has been taken."""
        return sorted(self._taken)

    def _without_conflicts(self, several: Sequence[Work]) -> list[Work]:
        """Those that git can merge with the tip, one after the other. That takes no check."""
        tip = self.tip
        fitting = []
        for work in several:
            tip, conflicts = self._merge(tip, work)
            if not conflicts:
                fitting.append(work)
        return fitting

    def _take_together(self, several: Sequence[Work], what: str = "") -> bool:
        """Take all after a single check, or else none."""
        tip = self.tip
        for work in several:
            tip, conflicts = self._merge(tip, work)
            if conflicts:
                return False
        if tip != self.tip and self._checker.run(tip, what or _whose(several)):
            return False
        self.tip = tip
        self._taken |= {work.name: work for work in several}
        return True

    def _take_by_halves(self, several: Sequence[Work]) -> None:
        """Halve what fails, until the work at fault stands alone."""
        if not self._take_together(self._without_conflicts(several)) and len(several) > 1:
            middle = len(several) // 2
            self._take_by_halves(several[:middle])
            self._take_by_halves(several[middle:])

    def _take_each(self, several: Sequence[Work]) -> None:
        """What is left out is tried again once the tip has grown: tests may need later code."""
        self._take_by_halves(several)
        tried_on: dict[Work, str] = {}
        waiting = list(several)
        while any(tried_on.get(work) != self.tip for work in waiting):
            work = waiting.pop(0)
            tried_on[work] = self.tip
            if not self._take(work):
                waiting.append(work)

    def _take(self, work: Work) -> bool:
        """Take one member's work, or note why not."""
        self.clashes.pop(work.name, None)
        self.failures.pop(work.name, None)
        tip, conflicts = self._merge(self.tip, work)
        if conflicts:
            rivals = self._rivals(work, conflicts)
            self.clashes[work.name] = Clash(work.name, work.branch, rivals, conflicts, work.commit)
            return False
        failure = self._checker.run(tip, _whose([work])) if tip != self.tip else None
        if failure:
            base_fails = self.tip == self._base and bool(self._checker.run(self.tip, "the base"))
            self.failures[work.name] = FailedCheck(*work, *failure, base_fails)
            return False
        self.tip = tip
        self._taken[work.name] = work
        return True

    def _merge(self, onto: str, work: Work) -> tuple[str, tuple[str, ...]]:
        """A commit that has both, or else the files in conflict. An earlier one is used again."""
        if (onto, work) not in self._merges:
            self._merges[onto, work] = self._find_or_make_merge(onto, work)
        return self._merges[onto, work]

    def _find_or_make_merge(self, onto: str, work: Work) -> tuple[str, tuple[str, ...]]:
        if self._repo.contains(onto, work.commit):
            return onto, ()
        for merge in self._earlier:
            is_same = (merge.onto, merge.work) == (onto, work.commit)
            if is_same and merged_branch.is_users(self._repo, merge.commit):
                return merge.commit, ()
        tree, conflicts = self._repo.combine(onto, work.commit)
        if conflicts:
            return onto, conflicts
        return merged_branch.commit(self._repo, tree, onto, work.commit, work.name), ()

    def _adds(self, work: Work) -> bool:
        """Whether the work would change the base, which may have it under other commits."""
        unchanged = self._repo.resolve(f"{self._base}^{{tree}}"), ()
        return self._repo.combine(self._base, work.commit) != unchanged

    def _takes_back(self, work: Work) -> bool:
        """Whether work that adds nothing undoes commits that have come in with another member's."""
        shared = self._repo.git("merge-base", "--all", self.tip, work.commit).split()
        if all(self._repo.contains(self._base, commit) for commit in shared):
            return False
        tree, conflicts = self._repo.combine(self.tip, work.commit)
        return bool(conflicts) or tree != self._repo.resolve(f"{self.tip}^{{tree}}")

    def _rivals(self, work: Work, files: Sequence[str]) -> tuple[str, ...]:
        """The members who have changed any of the files since they parted from the work."""
        rivals = []
        for name in self.names():
            span = f"{work.commit}...{self._taken[name].commit}"
            changed = self._repo.git("diff", "--name-only", "--no-renames", "-z", span)
            if set(changed.split("\0")).intersection(files):
                rivals.append(name)
        return tuple(rivals)
