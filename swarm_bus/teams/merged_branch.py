"""The branch on which work is gathered, and telling members whose work did not get onto it."""

import os
import re
from typing import NamedTuple

from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Clash, FailedCheck, Kind, Merged
from swarm_bus.store import agent_table, message_table
from swarm_bus.system.git import Repository
from swarm_bus.util.text import one_line
from swarm_bus.worktrees import Worktrees

_REFLOG = "swarm merge"
_SUBJECT = "Merge {}'s work"
_SAVED = "refs/swarm/saved"
_MOST_FILES = 30


class Merge(NamedTuple):
    """One of swarm's commits on the branch."""

    commit: str
    onto: str
    work: str
    """The member's commit."""
    name: str


def merges(repo: Repository, tip: str, base: str | None) -> list[Merge]:
    """Those that end in the tip and that the base lacks, oldest first."""
    if not tip:
        return []
    form = "--first-parent", "--no-show-signature", "--format=%H %P %s"
    pattern = r"(\w+) (\w+) (\w+) " + _SUBJECT.format(r"(\S+)")
    found = []
    for line in repo.git("log", *form, f"{base}..{tip}" if base else tip, "--").split("\n"):
        fields = re.fullmatch(pattern, line)
        if not fields:
            break
        found.append(Merge(*fields.groups()))
    return found[::-1]


def commit(repo: Repository, tree: str, onto: str, work: str, name: str) -> str:
    """Make the commit that merges a member's work. No branch moves.

    It is meant for the user's branch, and so has the user's name, and signature if they sign.
    """
    options = ["-p", onto, "-p", work, "-m", _SUBJECT.format(name)]
    if repo.signs():
        options.append("--gpg-sign")
    return repo.git("commit-tree", *options, tree, env=_identity(repo))


def is_users(repo: Repository, merge: str) -> bool:
    """Whether an earlier commit has the name and signature that a new one would get."""
    header = repo.git("cat-file", "commit", merge).partition("\n\n")[0]
    committer = repo.git("var", "GIT_COMMITTER_IDENT", env=_identity(repo)).rpartition(">")[0]
    return f"\ncommitter {committer}>" in header and ("\ngpgsig" in header or not repo.signs())


def _identity(repo: Repository) -> dict[str, str]:
    """The user's, as git's variables. Where they have set none, swarm's own stands in."""
    listed = repo.attempt("config", "-z", "--get-regexp", r"^(user|author|committer)\.").stdout
    settings = {"user.email": os.environ.get("EMAIL", "")}
    settings |= (entry.partition("\n")[::2] for entry in listed.split("\0"))
    identity = {}
    for role in ("author", "committer"):
        for field in ("name", "email"):
            variable = f"GIT_{role}_{field}".upper()
            stated = settings.get(f"{role}.{field}") or settings.get(f"user.{field}")
            if stated and variable not in os.environ:
                identity[variable] = stated
    return identity


def replaceable(trees: Worktrees) -> str:
    """The branch's present commit, if it has one, provided that moving it takes nobody's work."""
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


def move(trees: Worktrees, before: str, after: str) -> str | None:
    """Move the branch, unless the user has taken it up meanwhile. Returns what `_save` does."""
    if replaceable(trees) != before:
        raise Conflict(f"{trees.target} was changed during the merge. Merge again.")
    saved = _save(trees.repo, trees.target, before, after) if before else None
    ref = f"refs/heads/{trees.target}"
    trees.repo.git("update-ref", "--create-reflog", "-m", _REFLOG, ref, after, before)
    return saved


def _save(repo: Repository, target: str, before: str, after: str) -> str | None:
    """Give the old target a ref of its own, and return that, if no other holds all of its work."""
    holders = after, f"--exclude={target}", "--branches", "--tags", f"--glob={_SAVED}"
    not_swarms = "--invert-grep", f"--grep=^{_SUBJECT.format('.*')}$"
    if not repo.git("rev-list", "-1", *not_swarms, before, "--not", *holders):
        return None
    ref = f"{_SAVED}/{before[:12]}"
    repo.git("update-ref", ref, before, "")
    return ref


def tell_left_out(scope: Scope, merged: Merged) -> tuple[str, ...]:
    """Tell each member why its work was left out, once for each of its commits.

    Returns who has a notice, new or old. One that has left finds it when it is next started.
    """
    db = scope.db
    swarm_id = scope.swarm().id
    merger = scope.me_if_joined()
    left_out: list[Clash | FailedCheck] = [*merged.conflicts, *merged.failed]
    readers = {}
    with db.write():
        sent = message_table.keyed_notices(db, swarm_id)
        for work in left_out:
            reader = agent_table.by_name(db, swarm_id, work.name)
            if not reader or not reader.binding.is_local:
                continue
            if isinstance(work, Clash):
                key = f"conflict:{reader.id}:{work.commit}"
                text = _of_clash(work, merged.branch)
            else:
                key = f"check:{reader.id}:{work.commit}"
                text = _of_failure(work, merged.branch)
            if merger and merger.id != reader.id:
                text += f" Then tell {merger.name}, who merges."
            if key not in sent:
                mailbox.add(db, None, [reader], text, kind=Kind.NOTICE, key=key)
            readers[work.name] = reader.id
    dispatch.now(db, readers.values())
    return tuple(readers)


def _of_clash(clash: Clash, branch: str) -> str:
    others = " and ".join(clash.against) or "the base"
    files = ", ".join(map(one_line, clash.files[:_MOST_FILES]))
    if len(clash.files) > _MOST_FILES:
        files += f" and {len(clash.files) - _MOST_FILES} more"
    return (
        f"Your work was not merged: it is in conflict with {others} over {files}. "
        f"Run `git merge {branch}`, resolve the conflict, and commit."
    )


def _of_failure(failed: FailedCheck, branch: str) -> str:
    if failed.advice:
        return f"Your work was not merged: {failed.reason}. {failed.advice}"
    also = " It fails without your work too." if failed.base_fails else ""
    output = f" Its output ends:\n\n{failed.output}\n\n" if failed.output else " "
    return (
        f"Your work was not merged: it failed the check. {failed.reason}.{also}{output}"
        f"Run `git merge {branch}` to have what was checked, fix it, and commit."
    )
