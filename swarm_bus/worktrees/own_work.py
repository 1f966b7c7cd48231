"""Telling a member's own work from what it was given: the user's commits, and `setup`'s files.

Once the user amends or rebases the commit that a member began from, git counts the old one as the
member's work. It does the same with a member's commits that have landed by a squash or a rebase.
So the member's other commits are copied to the base, and its branch stays as it is.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from swarm_bus.system.git import NO_HOOKS
from swarm_bus.system.paths import WORKTREES
from swarm_bus.worktrees import USERS_BRANCHES, Worktrees, extras
from swarm_bus.worktrees.extras import MadeFiles
from swarm_bus.worktrees.worktree import RENEWAL, Worktree

# A reflog's entries for the moves that lead to a commit which was there already.
_NOT_MAKING = (
    r"|(branch|checkout|reset): .*|.*: ([Ff]ast-forward.*|returning to .*)|.*\(start\): .*"
)
_PEOPLE = {
    "GIT_AUTHOR_NAME": "%an",
    "GIT_AUTHOR_EMAIL": "%ae",
    "GIT_AUTHOR_DATE": "%aI",
    "GIT_COMMITTER_NAME": "%cn",
    "GIT_COMMITTER_EMAIL": "%ce",
}
_LINK_MODE = "120000 "


def made_in(visits: Iterable[tuple[str, str]]) -> set[str]:
    """The commits that were made in a checkout, of those that its reflog lists with their moves."""
    return {
        commit
        for commit, how in visits
        if not re.fullmatch(_NOT_MAKING, how) and not how.endswith(f" onto {commit}")
    }


def of_user(trees: Worktrees, commits: Iterable[str]) -> set[str]:
    """Those that were made in a checkout of the user's, or that a branch of the user's has.

    The members' own stay theirs if the user takes them, and so do the merges that join them.
    """
    repo = trees.repo
    folders = {repo.root, *(each for each in repo.checkouts() if f"/{WORKTREES}/" not in each)}
    made = made_in(move for folder in folders for move in repo.head_moves(folder))
    held = set(repo.git("rev-list", "--no-merges", *USERS_BRANCHES, "--").split())
    visits = (each for tree in trees.every() for each in tree.since_renewal() or tree.visits())
    return (made | (held - made_in(visits))).intersection(commits)


class GivenFiles(NamedTuple):
    """Files that a member has committed, though they were only there for it to work with."""

    unsafe: list[str]
    """Links, and files that would replace the user's own. Git overwrites ignored ones unasked."""
    others: list[str]


class OwnWork:
    """Members' work as it stands to one base, which is a team file's `base` or else HEAD."""

    def __init__(self, trees: Worktrees, base: str | None = None, commit: str = "") -> None:
        """`commit` is where the base was when the caller looked, in case it moves meanwhile."""
        self._trees = trees
        self._repo = trees.repo
        self._base_name = base or "HEAD"
        self._base = commit or self._repo.commit_of(self._base_name)
        self._file = Path(self._repo.git_dir, "swarm-copies.json")

    def dropped(self, member: Worktree, work: str) -> list[str]:
        """The commits that the work has and the base has not, but that are not to be merged.

        They are the user's, or have landed in another form. The oldest comes first.
        """
        ahead = self._ahead(work)
        if not ahead:
            return []
        gone = {*self._users(member, ahead), *self._landed(work, ahead)}
        return [commit for commit in ahead if commit in gone]

    def has_landed(self, work: str) -> bool:
        """Whether the base has taken all of the work, by a merge, a squash or a rebase."""
        repo = self._repo
        if any(repo.contains(self._base, form) for form in {work, self.last_copy(work)}):
            return True
        ahead = self._ahead(work)
        has_caught_up = any(len(parents) > 1 for parents in ahead.values())
        if (has_caught_up or self._changed_by(work)) and not repo.adds_to(self._base, work):
            return True
        return work in self._landed(work, ahead)

    def given_files(self, member: Worktree, work: str) -> GivenFiles:
        """A copy of the user's file counts even if a later commit deletes it: it may hold a key."""
        repo = self._repo
        form = "--format=", "--name-only", "--no-renames", "--no-show-signature", "-c", "-z"
        touched = set(repo.git("log", *form, work, f"^{self._base}", "--").split("\0")) - {""}
        if not touched:
            return GivenFiles([], [])
        made = MadeFiles(member.folder, member.git_dir)
        now, before = self._files(work), self._files(self._base)
        symlinks = {path for path in touched if now.get(path, "").startswith(_LINK_MODE)}
        files = {path for path in touched if path in made and not made.is_link(path)}
        new = (symlinks | files) - before.keys()
        at_users = [path for path in new if _is_directly_in(repo.root, path)]
        unsafe = extras.ignored_in(repo, repo.root, at_users)
        unsafe |= {path for path in symlinks & new if made.is_link(path)}
        differing = (path for path in touched - unsafe if now.get(path) != before.get(path))
        others = [path for path in differing if path in now and made.hold(path)]
        return GivenFiles(sorted(unsafe), sorted(others))

    def span(self, work: str, dropped: list[str]) -> str:
        """What to give `git diff`, for the work's changes without those of `dropped` commits."""
        copy, conflicts = self.moved(work, dropped, keep=False)
        base = self._undoing(self._base, self._newest(dropped)) if conflicts else self._base
        return f"{base}...{copy}"

    def moved(
        self, work: str, dropped: list[str], *, keep: bool = True
    ) -> tuple[str, tuple[str, ...]]:
        """The work without the `dropped` commits, or else the files for which it needs them.

        Copies that are to `keep` are signed if the user signs, and are given again next time, so
        that work which has landed is known. The caller holds the repository's lock.
        """
        if not dropped:
            return work, ()
        newest = self._newest(dropped)
        onto = self._onto(newest)
        undoing = self._undoing(onto, newest)
        copies = {commit: [onto] for commit in dropped}
        for commit, old in self._ahead(work).items():
            if commit in copies or copies.keys().isdisjoint(old):
                continue
            parents = [new for parent in old for new in copies.get(parent, [parent])]
            tree, conflicts = self._repo.combine(undoing, commit)
            if conflicts and self._repo.contains(commit, onto):
                tree, conflicts = self._as_resolved(tree, conflicts, commit, onto, newest)
            if conflicts and commit == work:
                return work, conflicts
            if not conflicts:  # otherwise its changes go in with those of the next commit
                parents = [self._copy(commit, tree, list(dict.fromkeys(parents)), keep)]
            copies[commit] = parents
        if keep:
            self._copies[" ".join(newest)] = onto
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps(self._copies))
            draft.replace(self._file)
        return copies[work][0], ()

    def last_copy(self, commit: str) -> str:
        """What `moved` last made of a member's commit, or else the commit itself."""
        return self._remembered(f"copy of {commit}") or commit

    def _landed(self, work: str, ahead: Mapping[str, list[str]]) -> set[str]:
        """The work's commits that the base has taken under other ids since the two parted.

        Members may change each other's lines, so the merge of them all may be what has landed.
        """
        repo = self._repo
        news = self._news(work)
        if not (news and ahead):
            return set()
        first = next(iter(ahead))
        merges = [each for form in {first, self.last_copy(first)} for each in self._merges_of(form)]
        landed: set[str] = set()
        for commit in dict.fromkeys([*merges, *reversed([*ahead])]):
            copy = self.last_copy(commit)
            if commit in landed:
                continue
            if (
                copy in landed
                or (copy != commit and repo.contains(self._base, copy))
                or any(self._is_among(form, news) for form in {commit, copy})
            ):
                landed.update(self._ahead(commit))
        return landed

    def _merges_of(self, commit: str) -> list[str]:
        """Where the merged branch has been while it held the commit."""
        ref = f"refs/heads/{self._trees.target}"
        tips = self._repo.git("rev-list", "--walk-reflogs", "--ignore-missing", ref, "--").split()
        query = "rev-list", "--stdin", "--ancestry-path", f"^{commit}"
        later = self._repo.git(*query, input="\n".join([commit, *tips, ""])).split()
        return [tip for tip in tips if tip in later]

    def _news(self, work: str) -> dict[str, set[str]]:
        """The base's commits that the work lacks, oldest first, and the files that each changed."""
        form = "--first-parent", "--reverse", "--no-show-signature", "--format=%x00%H", "-z"
        files = "--name-only", "--no-renames", "--no-relative", "--diff-merges=first-parent"
        fields = self._repo.git("log", *form, *files, self._base, f"^{work}", "--").split("\0")
        news: dict[str, set[str]] = {}
        changed: set[str] = set()
        for before, field in pairwise(fields):
            if not before:
                changed = news[field] = set()
            elif field:
                changed.add(field if changed else field.removeprefix("\n"))
        return news

    def _is_among(self, work: str, news: Mapping[str, set[str]]) -> bool:
        """Whether one of those commits had all of the work's changes, whatever has come since."""
        files = self._changed_by(work)
        untouched = set(files)
        for commit, changed in news.items():
            untouched -= changed
            could_be = not untouched and not files.isdisjoint(changed)
            if could_be and not self._repo.adds_to(commit, work):
                return True
        return False

    def _changed_by(self, work: str) -> set[str]:
        """The files that the work has changed since it parted from the base."""
        options = "--name-only", "--no-renames", "--no-relative", "--ignore-submodules=none", "-z"
        listed = self._repo.attempt("diff", *options, f"{self._base}...{work}", "--").stdout
        return set(listed.split("\0")[:-1])

    def _users(self, member: Worktree, ahead: Mapping[str, list[str]]) -> list[str]:
        """Those of the commits that the member was given as its base."""
        is_swarms = self._repo.tip(member.branch) and self._repo.made_by_swarm(member.branch)
        visits = member.visits()
        start = [commit for commit, how in visits if how == RENEWAL]
        start += [visits[-1][0]] if is_swarms else []
        former = "".join(f"{commit}\n" for commit in [*start, *self._former_bases])
        users = set(self._repo.git("rev-list", "--stdin", f"^{self._base}", input=former).split())
        if users.isdisjoint(ahead):
            return []
        own: set[str] = set()
        for commit, parents in ahead.items():
            if commit not in users or commit in self._made or own.intersection(parents):
                own.add(commit)
        return [commit for commit in ahead if commit not in own]

    @cached_property
    def _former_bases(self) -> list[str]:
        """Where the base's branch has been. A detached HEAD has also been where it only looked."""
        ref = self._repo.git("rev-parse", "--symbolic-full-name", self._base_name)
        if not ref.startswith("refs/"):
            return []
        return self._repo.git("rev-list", "--walk-reflogs", ref, "--").split()

    @cached_property
    def _made(self) -> set[str]:
        """The members' commits. They stay theirs if the user takes them and then steps back."""
        visits = (visit for tree in self._trees.every() for visit in tree.visits())
        return made_in(visits) | {
            new for key, new in self._copies.items() if key.startswith("copy of ")
        }

    @cached_property
    def _copies(self) -> dict[str, str]:
        """Each commit's copy, and the commit that stands in for each set of dropped ones."""
        return json.loads(self._file.read_bytes()) if self._file.exists() else {}

    def _remembered(self, key: str) -> str:
        """Nothing, once git has collected it."""
        known = self._copies.get(key)
        return self._repo.resolve(f"{known}^{{commit}}") if known else ""

    def _files(self, commit: str) -> dict[str, str]:
        """The mode and id of each file, by its path."""
        entries = self._repo.git("ls-tree", "-r", "-z", commit).split("\0")[:-1]
        return {path: about for about, _, path in (entry.partition("\t") for entry in entries)}

    def _ahead(self, work: str) -> dict[str, list[str]]:
        """The parents of each commit that the work has and the base has not, oldest first."""
        order = "--topo-order", "--reverse", "--parents"
        lines = self._repo.git("rev-list", *order, work, f"^{self._base}", "--").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def _newest(self, commits: list[str]) -> list[str]:
        """Those that are no other's parent."""
        listed = "".join(f"{commit}^@\n" for commit in commits)
        parents = self._repo.git("rev-list", "--no-walk", "--stdin", input=listed).split()
        return sorted(set(commits).difference(parents))

    def _onto(self, newest: list[str]) -> str:
        """The base as it was when these commits were first missed, if it still has that."""
        earlier = self._remembered(" ".join(newest))
        return earlier if self._repo.contains(self._base, earlier) else self._base

    def _undoing(self, onto: str, newest: list[str]) -> str:
        """A commit on no branch, whose merge takes out whatever only the dropped commits had."""
        parents = [f"-p{commit}" for commit in (onto, *newest)]
        return self._repo.git("commit-tree", *parents, "-m", "Undo", f"{onto}^{{tree}}")

    def _as_resolved(
        self, tree: str, conflicts: tuple[str, ...], commit: str, onto: str, newest: list[str]
    ) -> tuple[str, tuple[str, ...]]:
        """Take the member's word on the conflicts that it had to resolve when it merged `onto`."""
        resolved = {file for old in newest for file in self._repo.combine(onto, old)[1]}
        if not resolved.issuperset(conflicts):
            return tree, conflicts
        with TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": os.path.join(scratch, "index"), "GIT_LITERAL_PATHSPECS": "1"}
            self._repo.git(*NO_HOOKS, "read-tree", tree, env=env)
            self._repo.git(*NO_HOOKS, "reset", "--quiet", commit, "--", *conflicts, env=env)
            return self._repo.git(*NO_HOOKS, "write-tree", env=env), ()

    def _copy(self, commit: str, tree: str, parents: list[str], keep: bool) -> str:
        """A commit with the same people and message."""
        repo = self._repo
        key = f"copy of {commit}"
        known = self._remembered(key)
        shape = repo.git("rev-parse", f"{known}^{{tree}}", f"{known}^@").split() if known else []
        if shape == [tree, *parents]:
            return known
        form = f"--format=format:{'%x00'.join(_PEOPLE.values())}%x00%B"
        shown = repo.git("log", "-1", "--no-show-signature", form, commit, "--")
        *people, message = shown.split("\0")
        options = [f"-p{parent}" for parent in parents]
        if keep and repo.signs():
            options.append("--gpg-sign")
        env = dict(zip(_PEOPLE, people, strict=True))
        copy = repo.git("commit-tree", *options, tree, env=env, input=f"{message}\n")
        if keep:
            self._copies[key] = copy
        return copy


def _is_directly_in(checkout: str, path: str) -> bool:
    """Whether something is at the path, with no link on the way to it."""
    folder = os.path.dirname(os.path.join(checkout, path))
    return os.path.realpath(folder) == folder and os.path.lexists(os.path.join(checkout, path))
