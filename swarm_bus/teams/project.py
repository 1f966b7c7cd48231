"""The repository that `swarm merge` and `swarm diff` are about, and each member's work in it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from itertools import islice
from textwrap import indent
from typing import NamedTuple

from swarm_bus.errors import Conflict, NotFound, suggest
from swarm_bus.identity.scope import Scope
from swarm_bus.model import ChangedFile, Diff
from swarm_bus.store import agent_table, secrets, team_table
from swarm_bus.system import locks, programs
from swarm_bus.system.git import (
    MAKING,
    NOT_INTO_SUBMODULES,
    PATIENCE,
    Repository,
    looking_into,
    undirected,
)
from swarm_bus.system.paths import WORKTREES, is_within
from swarm_bus.teams import MergeRules, TeamSource, team_file
from swarm_bus.teams.document import DEFAULT_PATH
from swarm_bus.util.limits import name_key
from swarm_bus.worktrees import Worktrees
from swarm_bus.worktrees.own_work import OwnWork
from swarm_bus.worktrees.worktree import Worktree

_PATIENCE = 24 * 3600  # the other command's checks have timeouts of their own
_SWITCH = r"checkout: moving from (\S+) to (\S+)"
# A plain patch of the whole tree, whatever git's settings say, and with no program that they name.
_PLAIN = "--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--submodule=short"
_SKIPPED_AT_ONCE = 1 << 20
_PREFIXES = "--src-prefix=a/", "--dst-prefix=b/"
_UNTRACKED = "ls-files", "-z", "-o", "--exclude-standard", "--directory", "--no-empty-directory"


class Work(NamedTuple):
    """What a member has committed, up to one commit."""

    name: str
    branch: str
    commit: str


class Project:
    """A swarm's share of the repository that the caller is in, or else of the one at its root."""

    def __init__(self, scope: Scope, folder: str = "", rules: MergeRules | None = None) -> None:
        """A run gives the folder of its repository, and the rules that it began with."""
        self._db = scope.db
        self.env = scope.caller.env
        self.swarm = scope.swarm()
        self.trees = Worktrees(folder, self.swarm.name) if folder else Worktrees.nearest(self.swarm)
        self.repo = self.trees.repo
        if rules:
            self.rules = rules

    @cached_property
    def rules(self) -> MergeRules:
        """Those in the team file that `up` last read, or else in the checkout's swarm.toml."""
        settings = team_table.load(self._db, self.swarm.id)
        path = settings.file and _in_users_checkout(settings.file)
        if settings.template or (path and os.path.exists(path)):
            source = TeamSource(path, settings.template, self._values(settings.values_file))
            return team_file.rules(source, self.env)
        rules = self._default_rules()
        if settings.had_check and not rules.check:
            raise NotFound(
                f"{path} is missing, and with it the team's "
                "check. Put it back, or run `swarm up` with the file that is the team's now."
            )
        return rules

    def unknown_lines(self) -> str:
        """The lines that a check would run, in words, unless the team was started with them."""
        rules = self.rules
        if (
            not rules.check
            or rules.digest == team_table.load(self._db, self.swarm.id).commands_digest
        ):
            return ""
        lines = {"setup": rules.setup, "check": rules.check}
        listed = indent("\n".join(f"{key}: {line}" for key, line in lines.items() if line), "  ")
        return f"You did not start this team with these lines, which would run as you:\n{listed}"

    @cached_property
    def base(self) -> str:
        """The commit to which the work is added."""
        return self.repo.commit_of(self.rules.base or "HEAD")

    @cached_property
    def own(self) -> OwnWork:
        """What tells the members' own work from what they were given."""
        return OwnWork(self.trees, self.rules.base, self.base)

    @contextmanager
    def alone(self, progress: Callable[[str], None]) -> Iterator[None]:
        """Wait for any other command that merges or checks this work, and keep them out."""
        path = self.own_file("flock")
        if locks.is_held(path):
            progress("Waiting for another merge to end")
        with locks.holding(path, _PATIENCE) as held:
            if not held:
                raise Conflict(f"Another merge is still running in {self.repo.root}. Try again.")
            yield

    def own_file(self, kind: str) -> str:
        """Where to keep something about this swarm's merges, in git's folder."""
        digest = sha256(os.fsencode(self.swarm.name)).hexdigest()  # a name may be too long
        return os.path.join(self.repo.git_dir, f"swarm-merge-{digest[:16]}.{kind}")

    def members(self) -> tuple[list[Worktree], list[str]]:
        """The members' worktrees, and the branches that are only named like a member's."""
        members = []
        lookalikes = []
        for tree in self.trees.every():
            known = agent_table.by_name(self._db, self.swarm.id, tree.name)
            if known or tree.exists or self.repo.made_by_swarm(tree.branch):
                members.append(tree)
            else:
                lookalikes.append(tree.branch)
        if not members:
            raise self._nobody_here()
        return members, lookalikes

    def named(self, names: Sequence[str]) -> list[Worktree]:
        """Those members' worktrees, once each, in that order."""
        members, _ = self.members()
        found: dict[str, Worktree] = {}
        for name in names:
            namesakes = [tree for tree in members if name_key(tree.name) == name_key(name)]
            if not namesakes:
                others = [tree.name for tree in members]
                advice = suggest(name, others) or f" These have: {', '.join(others)}."
                raise NotFound(f'"{name[:80]}" has no branch in {self.repo.root}.{advice}')
            found |= {tree.name: tree for tree in namesakes}
        return list(found.values())

    def work_of(self, member: Worktree) -> Work:
        """What the member has checked out, unless that does not build on its branch."""
        head = member.head()
        own = self.repo.tip(member.branch)
        if own and not self.repo.contains(head, own):
            return Work(member.name, member.branch, own)
        return Work(member.name, member.branch, head or self.base)

    def require_related(self, work: Work) -> None:
        """Refuse work that git cannot compare with the base."""
        if not self.repo.ask("merge-base", self.base, work.commit):
            raise Conflict(
                f"{work.name}'s work has no history in common with {self.rules.base or 'HEAD'}. "
                "Check out the branch that it is meant for, or name only the other members."
            )

    def has_work_elsewhere(self, member: Worktree, merged: str) -> bool:
        """Whether it has commits that are neither its work nor in a merged commit."""
        holders = merged, self.work_of(member).commit
        if not any(self.repo.contains(holder, member.head()) for holder in holders):
            return True
        return bool(self.side_branches(member, merged))

    def side_branches(self, member: Worktree, merged: str) -> list[str]:
        """The other branches on which it has committed what is neither its work nor merged.

        What it has committed on no branch, and then left, is named by its last commit.
        """
        if not member.is_whole:
            return []
        moves = member.since_renewal() or self.repo.head_moves(member.folder)
        made = {commit for commit, how in moves if how.startswith(MAKING)}
        switches = (re.fullmatch(_SWITCH, how) for _, how in moves)
        visited = {place for switch in switches if switch for place in switch.groups()}
        work = self.work_of(member).commit
        found = []
        for branch in sorted(visited - {member.branch}):
            tip = branch if branch in made else self.repo.tip(branch)
            beyond = self.repo.git("rev-list", tip, f"^{merged}", f"^{work}").split() if tip else []
            if made.intersection(beyond) and self.repo.adds_to(work, tip):
                found.append(branch)
        return found

    def has_uncommitted(self, member: Worktree) -> bool:
        """Whether it has changes in its worktree, or has put some in the stash."""
        if member.is_dirty():
            return True
        entries = self.repo.git("stash", "list", "--format=%P%x09%gs").splitlines()
        own = f"\tWIP on {member.branch}: ", f"\tOn {member.branch}: "
        stashed_on = [entry.split()[0] for entry in entries if any(each in entry for each in own)]
        return any(self.is_of_this_job(member, commit) for commit in stashed_on)

    def is_of_this_job(self, member: Worktree, commit: str) -> bool:
        """Whether the member has been on a commit, or on its original, since it last began anew."""
        visits = member.since_renewal()
        return not visits or any(commit in (each, self.own.last_copy(each)) for each, _ in visits)

    def _values(self, file: str | None) -> dict[str, str]:
        """What `--set` gave the rules. If a backup has lost it, they say what they lack."""
        try:
            return secrets.load_variables(self._db, file)
        except NotFound:
            return {}

    def _default_rules(self) -> MergeRules:
        """Any member can set the swarm's root, so that alone must not choose a command to run."""
        path = os.path.join(self.repo.root, DEFAULT_PATH)
        if not os.path.isfile(path):
            return MergeRules()
        rules = team_file.rules(TeamSource(path), self.env)
        if rules.name and name_key(rules.name) != name_key(self.swarm.name):
            return MergeRules()
        if rules.check and not is_within(os.getcwd(), self.repo.root):
            raise Conflict(f"{path} has a check, but did not start this team. Run this there.")
        return rules

    def _nobody_here(self) -> NotFound:
        """Once a project has moved, its folder no longer selects its swarm."""
        options = " or ".join(f"--swarm {name}" for name in self.trees.other_swarms())
        advice = f"Try {options}." if options else "Spawn one with --worktree."
        where = self.repo.root
        return NotFound(f'No member of swarm "{self.swarm.name}" has a branch in {where}. {advice}')


def diff(scope: Scope, name: str, *, stat: bool) -> Diff:
    """What `merge` would take, since the member parted from the base, and what it would not."""
    project = Project(scope)
    repo = project.repo
    with project.trees.locked():
        member = project.named([name])[0]
        work = project.work_of(member)
        dropped = project.own.dropped(member, work.commit)
        if not dropped:
            project.require_related(work)
        files, patch = changes(repo, project.own.span(work.commit, dropped), stat=stat)
        is_dirty = member.is_dirty()
        untracked = repo.git(*looking_into(member.folder), *_UNTRACKED) if is_dirty else ""
        return Diff(
            name=member.name,
            branch=member.branch,
            commit=work.commit,
            files=files,
            patch=patch,
            uncommitted=_patch(repo, member.folder, "HEAD", stat) if is_dirty else "",
            untracked=tuple(untracked.split("\0")[:-1]),
        )


def changes(repo: Repository, span: str, *, stat: bool) -> tuple[tuple[str, ...], str]:
    """The files that differ between two commits, and the patch or its counts."""
    files = _compare(repo, repo.root, "--name-only", "-z", span).split("\0")[:-1]
    return tuple(files), _patch(repo, repo.root, span, stat)


def changed_files(repo: Repository, span: str) -> list[ChangedFile]:
    """The files that differ between two commits, with their counts of lines."""
    fields = iter(_compare(repo, repo.root, "--numstat", "-z", span).split("\0")[:-1])
    files = []
    for field in fields:
        *counts, path = field.split("\t", 2)
        added, removed = (int(count) if count.isdigit() else None for count in counts)
        old_path = None if path else next(fields)
        files.append(ChangedFile(path or next(fields), added, removed, old_path))
    return files


def changed_paths(repo: Repository, span: str) -> list[list[str]]:
    """Each of those files' path, after its old one if it has moved. No line is counted."""
    fields = iter(_compare(repo, repo.root, "--name-status", "-z", span).split("\0")[:-1])
    return [[*islice(fields, 2 if status[0] in "RC" else 1)] for status in fields]


def part_of_patch(repo: Repository, span: str, paths: Sequence[str], part: range) -> bytes:
    """Some bytes of these files' patch, the rest of which is never held."""
    command = "git", "--literal-pathspecs", *_diff_command(repo.root), span, "--", *paths
    with programs.converse(command, "", env=undirected(os.environ), timeout=PATIENCE) as patch:
        for offset in range(0, part.start, _SKIPPED_AT_ONCE):
            if not patch.read(min(_SKIPPED_AT_ONCE, part.start - offset)):
                break
        return patch.read(len(part))


def _diff_command(folder: str) -> list[str]:
    return [*looking_into(folder), "diff", *_PLAIN, *_PREFIXES, NOT_INTO_SUBMODULES]


def _compare(repo: Repository, folder: str, *what: str) -> str:
    return repo.git(*_diff_command(folder), *what, "--")


def _patch(repo: Repository, folder: str, span: str, stat: bool) -> str:
    """`git apply` needs the end of the last line, which `Repository.git` takes off."""
    patch = _compare(repo, folder, "--stat=120" if stat else "--patch", span)
    return f"{patch}\n" if patch else ""


def _in_users_checkout(path: str) -> str:
    """For a file in a member's worktree, the user's own copy."""
    checkout, found, rest = os.path.realpath(path).partition(f"/{WORKTREES}/")
    return os.path.join(checkout, rest.split("/", 2)[-1]) if found else path
