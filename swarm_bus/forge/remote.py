"""Fetching from the forge's repository, and pushing to it. Nothing is pushed by force."""

import os
import re

from swarm_bus.errors import SwarmError
from swarm_bus.forge.access import Access, Refused
from swarm_bus.forge.connection import Outage
from swarm_bus.system.git import Repository, looking_into
from swarm_bus.teams import merged_branch
from swarm_bus.util.text import excerpt
from swarm_bus.worktrees import Worktrees

_SAID = 500  # characters
_REFUSAL = (
    r"\[remote rejected\]|returned error: 4(?!08|29)|Authentication failed|Permission (to|denied)"
    r"|[Rr]epository .*not found|couldn't find remote ref|Host key verification failed"
)


def tracking_ref(access: Access, branch: str) -> str:
    """Where `fetch` puts a branch. One of another repository must not pass for origin's."""
    remote = "origin" if access.remote == "origin" else f"swarm-remote/{access.repo}"
    return f"refs/remotes/{remote}/{branch}"


def fetch(folder: str, access: Access, *branches: str) -> None:
    """No local branch, tag or file changes."""
    repo = Repository(folder)
    refs = [f"+refs/heads/{branch}:{tracking_ref(access, branch)}" for branch in branches]
    options = "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"
    with repo.locked():  # two fetches at once would fail on each other's refs
        _git(repo, access, "fetch", *options, "--refmap=", access.remote, *refs)


def head(folder: str, access: Access, branch: str) -> str | None:
    """The commit of a branch there, if there is such a branch."""
    ref = f"refs/heads/{branch}"
    lines = _git(Repository(folder), access, "ls-remote", access.remote, ref).splitlines()
    return next((commit for commit, name in map(str.split, lines) if name == ref), None)


def push(folder: str, access: Access, commit: str, branch: str, *, dry_run: bool = False) -> None:
    """One branch and nothing else, whatever the user's settings would add."""
    repo = Repository(folder)
    if not dry_run and os.path.isdir(os.path.join(repo.git_dir, "lfs", "objects")):
        _git(repo, access, "lfs", "push", access.remote, commit)  # its hook does not run
    options = ["--no-follow-tags", "--no-recurse-submodules", *(["--dry-run"] if dry_run else [])]
    _git(repo, access, "push", *options, access.remote, f"{commit}:refs/heads/{branch}")


def bring_up_to(trees: Worktrees, head: str) -> list[str]:
    """Add the pull request's commits to each worktree, and name the members who must do so.

    Whatever they do next then builds on those commits, so that it can be pushed without force.
    """
    repo = trees.repo
    behind = []
    with trees.locked():
        for tree in trees.every():
            own = tree.head()
            if not tree.is_whole or repo.contains(own, head):
                continue
            files, conflicts = repo.combine(own, head)
            target = head
            if not conflicts and not repo.contains(head, own):
                target = merged_branch.commit(repo, files, head, own, tree.name)
            forward = "merge", "--ff-only", "--no-overwrite-ignore", "--no-autostash", target
            if conflicts or repo.attempt(*looking_into(tree.folder), *forward).returncode:
                behind.append(tree.name)
    return behind


def _git(repo: Repository, access: Access, command: str, *args: str) -> str:
    try:
        done = repo.attempt(command, *args, env={**access.git_env(), "LC_ALL": "C"})
    except SwarmError as error:  # it took too long
        raise Outage(f"git {command} got no answer from {access.url}: {error}") from error
    if not done.returncode:
        return done.stdout
    text = f"git {command} failed for {access.url}: {excerpt(done.stderr, _SAID).rstrip('.')}."
    raise Refused(text) if re.search(_REFUSAL, done.stderr) else Outage(text)
