"""What a member's branch offers to a merge, once what the member was only given is told apart."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm_bus.core.text import excerpt
from swarm_bus.model import FailedCheck
from swarm_bus.teams.merging.project import Project, Work
from swarm_bus.teams.worktrees.worktree import Worktree

_LISTED = 300  # characters
_REPOSITORY_MODE = "160000"


class Offer(NamedTuple):
    work: Work
    refusal: FailedCheck | None = None
    """Why it is not to be merged at all."""
    from_setup: Sequence[str] = ()
    """The files in it that are just as `setup` left them."""


def offer_of(project: Project, member: Worktree) -> Offer:
    """The caller holds the repository's lock."""
    work = project.work_of(member)
    dropped = project.own.dropped(member, work.commit)
    commit, conflicts = project.own.moved(work.commit, dropped)
    if conflicts:
        return _refused(
            work,
            f"its changes to {listed(conflicts)} build on commits that the base no longer has",
            f"Run `git merge {project.trees.target}`, and resolve any conflict. Take out of those "
            "files whatever neither you nor that branch put there, and commit.",
        )
    given = project.own.given_files(member, commit)
    if given.unsafe:
        return _refused(
            work,
            f"its commits have links or copies that only a worktree needs: {listed(given.unsafe)}",
            "Take those out of every commit of yours: `git reset --soft` to before the first that "
            "has one, `git rm -r --cached` them, and commit again without them.",
        )
    inner = _inner_repositories(project, commit)
    if inner:
        return _refused(
            work,
            f"its commits have none of the files in {listed(inner)}, which has a .git of its own",
            "For each such folder, `git rm --cached` it, delete the .git in it, `git add` it, and "
            "commit. If it is meant to be a submodule, use `git submodule add`.",
        )
    return Offer(work._replace(commit=commit), from_setup=given.others)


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


def _refused(work: Work, reason: str, advice: str) -> Offer:
    return Offer(work, FailedCheck(*work, reason, output="", base_fails=False, advice=advice))


def listed(paths: Sequence[str]) -> str:
    """As many of the paths as fit in a message."""
    return excerpt(", ".join(paths), _LISTED)
