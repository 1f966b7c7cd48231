"""What a member's branch offers to a merge, once what the member was only given is told apart."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm_bus.core.text import excerpt
from swarm_bus.model import FailedCheck
from swarm_bus.teams.merging.project import Project, Work
from swarm_bus.teams.worktrees.worktree import Worktree

_LISTED = 300  # characters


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
    return Offer(work._replace(commit=commit), from_setup=given.others)


def _refused(work: Work, reason: str, advice: str) -> Offer:
    return Offer(work, FailedCheck(*work, reason, output="", base_fails=False, advice=advice))


def listed(paths: Sequence[str]) -> str:
    """As many of the paths as fit in a message."""
    return excerpt(", ".join(paths), _LISTED)
