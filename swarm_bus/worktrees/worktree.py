"""One member's worktree: making it, mending it and removing it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.system import locks
from swarm_bus.system.git import NO_HOOKS, NOT_INTO_SUBMODULES, Repository, looking_into
from swarm_bus.worktrees import git_records, unsaved_work
from swarm_bus.worktrees.extras import Caches, MadeFiles

_UNTRACKED = "?? "
_EDITED = " M "
RENEWAL = "reset: swarm moves it to the base"
"""What the reflogs say where a member has begun anew."""


class Worktree:
    """A member's folder and branch, of which either may be missing."""

    def __init__(self, repo: Repository, name: str, parent: str, branch: str) -> None:
        self._repo = repo
        self.name = name
        self.branch = branch
        self.folder = os.path.join(parent, name)
        self._unfinished = Path(parent, f".{name}.unfinished")
        """There while git makes or removes the folder, and so after that was cut short."""

    @property
    def git_dir(self) -> str | None:
        """Where git keeps its record of this worktree, with its HEAD and index."""
        return git_records.by_folder(self._repo.git_dir).get(self.folder)

    @property
    def exists(self) -> bool:
        """Whether anything is left of it, be that only git's record or half of the files."""
        return bool(self.git_dir) or (self._unfinished.exists() and os.path.isdir(self.folder))

    @property
    def is_whole(self) -> bool:
        """Whether git can work in it."""
        return self._was_checked_out() and git_records.named_by(self.folder) == self.git_dir

    def head(self) -> str:
        """What the member has checked out, which need not be the branch that it was given."""
        if not self._was_checked_out():
            return self._repo.tip(self.branch)
        found = self._repo.attempt(f"--git-dir={self.git_dir}", "rev-parse", "--verify", "HEAD")
        return found.stdout.strip() or self._repo.tip(self.branch)

    def visits(self) -> list[tuple[str, str]]:
        """Each commit in the reflogs of its HEAD and then of its branch, with how it got there."""
        form = "log", "--walk-reflogs", "--no-show-signature", "--ignore-missing", "--format=%H %gs"
        refs = [f"refs/heads/{self.branch}"]
        if self.git_dir:
            refs.insert(0, f"worktrees/{os.path.basename(self.git_dir)}/HEAD")
        lines = (line for ref in refs for line in self._repo.git(*form, ref, "--").split("\n"))
        entries = (line.partition(" ") for line in lines if line)
        return [(commit, how) for commit, _, how in entries]

    def since_renewal(self) -> list[tuple[str, str]] | None:
        """Its `visits` back to where it last began anew, if it ever has."""
        visits = self.visits()
        moves = [how for _, how in visits]
        return visits[: moves.index(RENEWAL) + 1] if RENEWAL in moves else None

    def edited(self) -> set[str]:
        """The tracked files that differ from its index."""
        entries = self._status("--untracked-files=no")
        return {entry.removeprefix(_EDITED) for entry in entries if entry.startswith(_EDITED)}

    def changes(self) -> list[str]:
        """The paths that `git status` shows, other than a cache's or what swarm has done."""
        caches = Caches(self.folder)
        made = MadeFiles(self.folder, self.git_dir)

        def is_nobodys_work(entry: str) -> bool:
            state, path = entry[:3], entry[3:]
            if state == _UNTRACKED:
                return caches.hold(path) or made.hold(path)
            return state == _EDITED and made.hold(path)

        entries = self._status("--untracked-files=all")
        return [entry[3:] for entry in entries if not is_nobodys_work(entry)]

    def is_dirty(self) -> bool:
        """Whether it has `changes`, or a submodule has."""
        if not self.is_whole or self._unfinished.exists():
            return False
        if self.changes():
            return True
        caches = Caches(self.folder)
        made = MadeFiles(self.folder, self.git_dir)
        inner = unsaved_work.in_submodules(self._repo, self.folder)
        return not all(caches.hold(path) or made.hold(path) for path in inner)

    def provide(self, base: str | None) -> None:
        """Make it unless it is there, and mend whatever an interrupted command left."""
        if self.is_whole and not self._unfinished.exists():
            return
        reason = self.remove() if self.exists else None
        if not reason:
            self._make(base)
        elif self.is_whole:
            self._unfinished.unlink()
        else:
            raise Conflict(
                f"The worktree {self.folder} is incomplete, and is not made anew because {reason}. "
                "Save what you need, and remove it with `git worktree remove --force`."
            )

    def remove(self) -> str | None:
        """Remove it if nothing exists only there. Otherwise return the reason to keep it."""
        reason = self._reason_to_keep()
        if reason:
            return reason
        git_dir = self.git_dir
        if os.path.isdir(self.folder):
            self._unfinished.touch()
            shutil.rmtree(self.folder)
        if git_dir:
            shutil.rmtree(git_dir)
        self._unfinished.unlink(missing_ok=True)
        return None

    def _status(self, untracked: str) -> list[str]:
        options = "--porcelain", "-z", "--no-renames", untracked, NOT_INTO_SUBMODULES
        return self._repo.git(*looking_into(self.folder), "status", *options).split("\0")[:-1]

    def _reason_to_keep(self) -> str | None:
        git_dir = self.git_dir
        checked_out = self._was_checked_out()
        made = MadeFiles(self.folder, git_dir)
        if git_dir and checked_out:
            if locks.is_held(
                os.path.join(git_dir, git_records.SWARM_FOLDER, git_records.PREPARING)
            ):
                return "it is being prepared"
            reason = unsaved_work.in_git_dir(self._repo, git_dir, made)
            if reason:
                return reason
        if not os.path.isdir(self.folder):
            return None
        commit = self.head() or "HEAD"
        return unsaved_work.in_folder(
            self._repo, self.folder, commit, made, cut_short=not checked_out
        )

    def _was_checked_out(self) -> bool:
        """Git writes the index after the last file, and swarm its own folder after that.

        A sandboxed member can delete only the first. Making its worktree anew would run `setup`
        on what it has committed.
        """
        git_dir = self.git_dir
        signs = "index", git_records.SWARM_FOLDER
        return git_dir is not None and any(Path(git_dir, sign).exists() for sign in signs)

    def _make(self, base: str | None) -> None:
        self._require_free()
        if not self._repo.tip(self.branch):
            self._repo.create_branch(self.branch, self._repo.commit_of(base or "HEAD"))
        self._unfinished.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), open(self._unfinished.parent / ".gitignore", "x") as ignore:
            ignore.write("*\n")
        self._unfinished.touch()
        done = self._repo.attempt(*NO_HOOKS, "worktree", "add", self.folder, self.branch)
        if done.returncode >= 0:  # not ended by a signal
            self._unfinished.unlink()
        if done.returncode:
            raise SwarmError(f"git could not make {self.folder}: {done.stderr}")

    def _require_free(self) -> None:
        """Refuse if the folder holds something, or another checkout has the branch."""
        if os.path.lexists(self.folder) and os.listdir(self.folder):
            raise Conflict(
                f"{self.folder} is not a worktree of {self._repo.root}. Move it away first."
            )
        elsewhere = self._repo.checkout_of(self.branch)
        if elsewhere and not os.path.isdir(elsewhere):
            raise Conflict(
                f"{self.branch} is checked out in {elsewhere}, which is not there now. Work in "
                "the checkout that it has moved with or, if it is gone, run `git worktree prune`."
            )
        if elsewhere:
            raise Conflict(
                f"{self.branch} is checked out in {elsewhere}. Switch away from it, and try again."
            )
