"""A run's result: the team's work, merged and checked, and any of it that is left out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from swarm_bus.errors import SwarmError
from swarm_bus.hosts import HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.model import LeftOut, Merged, RunState
from swarm_bus.runs import branch, checkout
from swarm_bus.store import run_table
from swarm_bus.store.run_table import RunResult, StoredRun
from swarm_bus.system import checkouts
from swarm_bus.system.git import Repository
from swarm_bus.system.paths import is_within
from swarm_bus.teams import Team, check, merge
from swarm_bus.teams.project import Project
from swarm_bus.util.text import excerpt
from swarm_bus.worktrees import Worktrees, commit_access, edits

_LISTED = 300  # characters
_NOT_YOURS = "The user may be working there too: never undo a change that you did not make."


class Omission(NamedTuple):
    """Work that is not where a merge would find it."""

    who: LeftOut
    problem: str
    request: str
    """What its member is asked to do, if it can do anything."""


class Result(NamedTuple):
    problem: str | None = None
    """A conflict, or a failed check."""
    output: str = ""
    """The end of what a failed check wrote."""
    check: str | None = None
    """The command line that has passed, unless there is a problem."""
    commit: str | None = None
    merged: Merged | None = None
    omissions: Sequence[Omission] = ()
    branches: Sequence[str] = ()
    """The members' branches that have work, in a run that merges nothing."""
    branch: str | None = None
    """The run's own, which has the `commit`, if any work was merged."""
    unchanged: bool = False
    checkout_changes: tuple[str, ...] = ()

    def request(self) -> str:
        """The problem, in words for the entry member."""
        output = f" The check's output ends:\n\n{self.output}\n\n" if self.output else " "
        return f"The job is not finished. {self.problem}{output}See that this is mended."

    def outcome(self) -> RunResult:
        """How the run ends, if it ends with this."""
        merged, own = self.merged, self.branch
        problems = [*(each.problem for each in self.omissions), self.problem]
        if not any(problems):
            done = RunResult(RunState.DONE, None, own, self.check, self.commit, bool(self.check))
            return done._replace(unchanged=self.unchanged, checkout_changes=self.checkout_changes)
        left_out = [each.who for each in self.omissions]
        if merged:
            left_out += [LeftOut(each.name, "conflict") for each in merged.conflicts]
            left_out += [LeftOut(each.name, "check") for each in merged.failed]
        error = " ".join(filter(None, problems))
        commit = self.commit if own else None
        return RunResult(RunState.FAILED, error, own, commit=commit, left_out=tuple(left_out))


class Collector:
    """Merges and checks as the team file said when the run began, whatever it says by now."""

    def __init__(
        self,
        scope: Scope,
        run: StoredRun,
        team: Team,
        say: Callable[[str], None],
        pulse: Callable[[], None],
    ) -> None:
        self._scope = scope
        self._run = run
        self._team = team
        self._rules = team.rules
        self._say = say
        self._pulse = pulse
        self._merges = run.request.merge or bool(team.rules.check)
        self._folders = [spec.cwd or team.folder for spec in team.agents if spec.worktree]
        self._repo: Repository | None = None
        with suppress(SwarmError):  # a team with no worktrees needs no repository
            trees = Worktrees(next(iter(self._folders), team.folder), run.swarm)
            self._repo = trees.repo
            watched = run_table.edits(scope.db, run.id)
            if not self._folders and any(tree.name in watched for tree in trees.every()):
                self._folders.append(trees.repo.root)  # the team file may have changed since

    def watch_checkout(self) -> None:
        """Before anyone starts: note what members do outside their worktrees."""
        for spec in self._team.agents:
            root = self._checkout_of(spec) if self._merges and not spec.read_only else None
            if root:
                name = spec.name or ""
                edits.watch(self._scope.db, self._run.id, name, root, has_worktree=spec.worktree)

    def _checkout_of(self, spec: MemberSpec) -> str | None:
        """The checkout in which a member's changes could escape the check, if there is one."""
        folder = spec.cwd or self._team.folder
        root = self._repo.root if self._repo else None
        if root and is_within(root, folder):
            return root
        is_checked_in_place = not self._folders and is_within(folder, self._team.folder)
        if not (spec.worktree or is_checked_in_place):
            with suppress(SwarmError):  # only git can tell what has changed
                own = Repository(folder)
                # A submodule's changes show in the checkout that holds it.
                return own.git("rev-parse", "--show-superproject-working-tree") or own.root
        return root if root and is_within(folder, root) else None

    def heads(self) -> list[str]:
        """The commit of each worktree."""
        return [tree.head() for project in self._projects() for tree in project.trees.every()]

    def collect(self) -> Result:
        """The result, and what has become of the user's checkout. That fails no run."""
        db, run_id = self._scope.db, self._run.id
        # This comes first, since a check in the team's folder may write there.
        unchanged = not self._folders and checkout.is_unchanged(db, run_id, self._team)
        result = self._merge_and_check()
        if self._folders and (result.commit or not self._merges):
            changes = checkout.changes_beyond(db, run_id, result.commit or "HEAD")
            return result._replace(checkout_changes=changes)
        return result._replace(unchanged=unchanged)

    def _merge_and_check(self) -> Result:
        """Work in worktrees is checked by merging it. Otherwise it is in the team's own folder."""
        projects = self._projects()
        root = self._repo.root if self._repo else None
        far = edits.changed_outside(self._scope.db, self._run.id, root) if self._merges else {}
        unseen = [_in_other_checkout(name, place) for name, place in far.items()]
        if not projects:
            aside = [*_set_aside(self._missing_from("HEAD"), in_folder=True), *unseen]
            return Result(omissions=aside) if aside else self._check_folder()
        if not self._merges:
            omissions = [*_uncommitted(projects, self._team)]
            return Result(omissions=omissions, branches=[*_branches_with_work(projects)])
        project, *others = projects
        merged = merge.gather(project, (), self._say, self._pulse)
        omissions = [*_uncommitted(projects, self._team), *_on_other_branches(project, merged)]
        omissions += [*_in_other_repositories(others), *unseen]
        repo = project.repo
        missing = self._missing_from(merged.commit)
        known = {each.who for each in omissions}
        omissions += (each for each in _set_aside(missing) if each.who not in known)
        in_checkout = [each for each in missing if each.files or each.commits]
        omissions += (_outside_worktree(each) for each in in_checkout if each.has_worktree)
        in_checkout = [each for each in in_checkout if not each.has_worktree]
        is_in_folder = all(repo.contains("HEAD", id) for each in in_checkout for id in each.commits)
        problem = _problem_of(merged)
        if problem or omissions or _has_work(merged) or not is_in_folder:
            omissions += map(_without_worktree, in_checkout)
            output = merged.failed[0].output if merged.failed else ""
            own = branch.put(project.trees, self._run, merged.commit) if _has_work(merged) else None
            result = Result(problem, output, merged.check, merged.commit, merged, omissions)
            return result._replace(branch=own)
        return self._check_folder() if in_checkout else self._check_base(project)

    def _missing_from(self, commit: str) -> list[edits.Missing]:
        if not self._repo:
            return []
        heads = [head for head in self.heads() if self._repo.resolve(f"{head}^{{commit}}")]
        return edits.missing_from(self._scope.db, self._run.id, self._repo, commit, heads)

    def _projects(self) -> list[Project]:
        """One for each repository that has worktrees. Only the first is merged."""
        folders = dict.fromkeys(self._folders)
        projects = (Project(self._scope, folder, self._rules) for folder in folders)
        found = list({project.repo.root: project for project in projects}.values())
        began_on = self._run.request.checked_out
        if found and began_on and not self._rules.base and found[0].repo.resolve(began_on):
            found[0].rules = self._rules._replace(base=began_on)  # the user may have switched since
        return found

    def _check_base(self, project: Project) -> Result:
        """Nobody has changed anything, or the user has taken it all already."""
        with project.alone(self._say):
            checker = check.Checker(project, self._say, self._pulse)
            failure = checker.run(project.base, "the base")
        return self._result_of(failure)._replace(commit=project.base)

    def _check_folder(self) -> Result:
        rules = self._rules
        if not rules.check:
            return Result()
        self._say(f"Checking: {rules.check}")
        env = self._scope.caller.env
        failure = check.run_line(rules.check, self._team.folder, rules, env, self._pulse)
        return self._result_of(failure)

    def _result_of(self, failure: check.CheckFailure | None) -> Result:
        if failure:
            return Result(f"{failure.reason}.", failure.output)
        return Result(check=self._rules.check)


def _has_work(merged: Merged) -> bool:
    return bool(merged.merged or merged.earlier_only)


def _branches_with_work(projects: Sequence[Project]) -> Iterator[str]:
    for project in projects:
        for member in project.members()[0]:
            commit = project.work_of(member).commit
            if not project.repo.contains(project.base, commit):
                has_switched = commit != project.repo.tip(member.branch)
                yield (
                    (checkouts.branch_at(member.folder) or commit)
                    if has_switched
                    else member.branch
                )


def _problem_of(merged: Merged) -> str | None:
    problems = [
        f"{clash.name}'s work is in conflict with {' and '.join(clash.against) or 'the base'}."
        for clash in merged.conflicts
    ]
    problems += [f"With {each.name}'s work, {each.reason}." for each in merged.failed]
    return " ".join(problems) or None


def _is_sandboxed(spec: MemberSpec) -> bool:
    return spec.agent in HOSTS and HOSTS[spec.agent].one_turn.is_sandboxed and not spec.autonomous


def _uncommitted(projects: Sequence[Project], team: Team) -> Iterator[Omission]:
    sandboxed = {spec.name for spec in team.agents if _is_sandboxed(spec)}
    for project in projects:
        for member in filter(project.has_uncommitted, project.members()[0]):
            problem = (
                f"{member.name} has uncommitted changes in {member.folder}, which are left out."
            )
            cause = commit_access.obstacles(project.trees) if member.name in sandboxed else ""
            yield Omission(
                LeftOut(member.name, "uncommitted"),
                f"{problem} {cause}".rstrip(),
                "You have uncommitted changes, in your worktree or in the stash, and only commits "
                "are kept. Commit what belongs to the job, and remove the rest, or list it in "
                ".gitignore if a tool made it. If a hook refuses the commit, "
                "mend what it reports. If you cannot commit, say why.",
            )


def _on_other_branches(project: Project, merged: Merged) -> Iterator[Omission]:
    for member in project.named(merged.astray):
        where = " and ".join(project.side_branches(member, merged.commit)) or "another branch"
        yield Omission(
            LeftOut(member.name, "other_branch"),
            f"{member.name} has commits on {where}, which are left out.",
            f"You have commits on {where}, and only what is on {member.branch} is kept. Switch to "
            "that and `git merge` them. Delete a branch of yours that is not part of the job.",
        )


def _in_other_repositories(projects: Sequence[Project]) -> Iterator[Omission]:
    for project in projects:
        for member in project.members()[0]:
            if not project.repo.contains(project.repo.resolve("HEAD"), member.head()):
                problem = f"work in {project.repo.root} is left out: a run merges one repository."
                yield Omission(
                    LeftOut(member.name, "other_repository"), f"{member.name}'s {problem}", ""
                )


def _in_other_checkout(name: str, place: str) -> Omission:
    problem = (
        f"{name}'s work in {place} is left out: a run merges and checks one repository. "
        "Give that work a run of its own, there."
    )
    return Omission(LeftOut(name, "other_repository"), problem, "")


def _set_aside(missing: Sequence[edits.Missing], *, in_folder: bool = False) -> Iterator[Omission]:
    """Where the team's folder is checked, a commit that was made there has to be checked out."""
    for each in missing:
        if each.has_stashed:
            yield Omission(
                LeftOut(each.name, "uncommitted"),
                f"{each.name} has changes in the stash, which are left out.",
                "What you have stashed is neither kept nor checked. Bring it back, or drop your "
                "own entry if it is not part of the job.",
            )
        where = _listed(each.branches, each.commits if in_folder else [])
        if where:
            yield Omission(
                LeftOut(each.name, "other_branch"),
                f"{each.name} has work on another branch, which is left out: {where}.",
                f"You have work on another branch, which is neither kept nor checked: {where}. "
                "`git merge` it in the folder in which you began. Delete a branch of yours that "
                "is not part of the job.",
            )


def _listed(names: Sequence[str], commits: Sequence[str]) -> str:
    return excerpt(", ".join([*names, *(f"commit {id[:8]}" for id in commits)]), _LISTED)


def _outside_worktree(missing: edits.Missing) -> Omission:
    listed = _listed(missing.files, missing.commits)
    return Omission(
        LeftOut(missing.name, "outside_worktree"),
        f"{missing.name} has worked in your checkout, and these changes are left out: {listed}.",
        f"These changes are in the user's checkout and not in your worktree, so they are neither "
        f"merged nor checked: {listed}. If you made them, make and commit them in your worktree, "
        f"and undo them in the checkout. {_NOT_YOURS}",
    )


def _without_worktree(missing: edits.Missing) -> Omission:
    name = missing.name
    listed = _listed(missing.files, missing.commits)
    return Omission(
        LeftOut(name, "no_worktree"),
        f"{name} has no worktree, so what changed in your checkout during its turns is left out: "
        f"{listed}.",
        f"You have no worktree, so these changes in the user's checkout are neither merged nor "
        f"checked: {listed}. If you made them, have a member with a worktree make and commit "
        f"them, and take back your own. {_NOT_YOURS}",
    )
