"""Showing what one member has changed."""

from swarm_bus.identity.scope import Scope
from swarm_bus.model import Diff
from swarm_bus.system.git import NOT_INTO_SUBMODULES, looking_into
from swarm_bus.teams.merging.project import Project

# A plain patch of the whole tree, whatever git's settings say, and with no program that they name.
_PLAIN = "--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--submodule=short"
_PREFIXES = "--src-prefix=a/", "--dst-prefix=b/"
_UNTRACKED = "ls-files", "-z", "-o", "--exclude-standard", "--directory", "--no-empty-directory"


def diff(scope: Scope, name: str, *, stat: bool) -> Diff:
    """What `merge` would take, since the member parted from the base, and what it would not."""
    project = Project(scope)
    repo = project.repo
    form = "--stat=120" if stat else "--patch"

    def compare(folder: str, *what: str) -> str:
        command = *looking_into(folder), "diff", *_PLAIN, *_PREFIXES, NOT_INTO_SUBMODULES
        return repo.git(*command, *what, "--")

    with project.trees.locked():
        member = project.named([name])[0]
        work = project.work_of(member)
        dropped = project.own.dropped(member, work.commit)
        if not dropped:
            project.require_related(work)
        span = project.own.span(work.commit, dropped)
        files = compare(repo.root, "--name-only", "-z", span).split("\0")[:-1]
        is_dirty = member.is_dirty()
        untracked = repo.git(*looking_into(member.folder), *_UNTRACKED) if is_dirty else ""
        return Diff(
            name=member.name,
            branch=member.branch,
            commit=work.commit,
            files=tuple(files),
            patch=_ended(compare(repo.root, form, span)),
            uncommitted=_ended(compare(member.folder, form, "HEAD")) if is_dirty else "",
            untracked=tuple(untracked.split("\0")[:-1]),
        )


def _ended(patch: str) -> str:
    """`git apply` needs the end of the last line, which `Repository.git` takes off."""
    return f"{patch}\n" if patch else ""
