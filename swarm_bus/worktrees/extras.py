"""What a worktree has that git does not track: copied files, caches, and what `setup` made."""

import hashlib
import json
import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePath

from swarm_bus.errors import SwarmError
from swarm_bus.system.git import Repository, looking_into
from swarm_bus.system.paths import WORKTREES, is_within
from swarm_bus.util.text import one_line, printable
from swarm_bus.worktrees import git_records

_INCLUDE_FILE = ".worktreeinclude"
_SUBMODULE_MODE = "160000 "
_END_OF_OUTPUT = 4000
_TAG = "CACHEDIR.TAG"
_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"  # see https://bford.info/cachedir/
_IN_GIT_DIR = ".git/"
_LINK = "link to "


class CheckoutFailed(SwarmError):
    """Git could not give a folder the files of its commit."""

    def __init__(self, cause: str, output: str) -> None:
        self.cause = cause
        self.output = printable(output[-_END_OF_OUTPUT:])
        super().__init__(f"{cause} It said: {one_line(self.output)}")


def fill(
    repo: Repository, folder: str, may_replace: Callable[[str], bool] = lambda _: False
) -> list[str]:
    """Check out the submodules, and copy the ignored files that `.worktreeinclude` names.

    Returns the files that were held back, since the folder would not ignore them.
    """
    _clone_submodules(repo, repo.root, folder)
    wanted = [
        path
        for path in included(repo)
        if not _is_diverted(folder, path)
        and (not os.path.lexists(os.path.join(folder, path)) or may_replace(path))
    ]
    ignored = ignored_in(repo, folder, wanted)
    for path in sorted(ignored):
        _copy(repo, folder, path)
    return [path for path in wanted if path not in ignored]


def follow_submodules(repo: Repository, checkout: str, folder: str) -> None:
    """Once a folder has moved to another commit, move its submodules too. Nothing is forced."""
    _clone_submodules(repo, checkout, folder)
    staged = repo.git(*looking_into(folder), "ls-files", "-z", "--stage")
    for path, commit in submodule_commits(staged).items():
        source, target = os.path.join(checkout, path), os.path.join(folder, path)
        named = git_records.named_by(target)
        if not (named and is_within(named, repo.git_dir)):
            continue  # swarm has not cloned it
        there = looking_into(target)
        if repo.git(*there, "rev-parse", "HEAD") != commit:
            fetch = "fetch", "--no-recurse-submodules", source, commit
            repo.attempt(*there, "-c", "protocol.file.allow=always", *fetch)
            done = repo.attempt(*there, "checkout", "--no-overwrite-ignore", "--detach", commit)
            if done.returncode:
                raise CheckoutFailed(f"git could not update {one_line(target)}.", done.stderr)
        follow_submodules(repo, source, target)


def checkout_hook(repo: Repository, checkout: str, commit: str) -> str | None:
    """The shell line that tells the `post-checkout` hook, if there is one, of a new worktree.

    A relative `core.hooksPath` is looked up in `checkout`. Git itself would take the user's.
    """
    hook = repo.git("-C", checkout, "rev-parse", "--git-path", "hooks/post-checkout")
    hook = os.path.join(checkout, hook)
    if not (os.path.isfile(hook) and os.access(hook, os.X_OK)):
        return None
    return shlex.join([hook, "0" * len(commit), commit, "1"])


def submodule_commits(staged: str) -> dict[str, str]:
    """The commit of each submodule by its path, from the output of `git ls-files -z --stage`."""
    entries = (entry for entry in staged.split("\0") if entry.startswith(_SUBMODULE_MODE))
    return {path: about.split()[1] for about, _, path in (each.partition("\t") for each in entries)}


def included(repo: Repository) -> list[str]:
    """The user's files that are both named and ignored. A nested repository is no file."""
    patterns = os.path.join(repo.root, _INCLUDE_FILE)
    if not os.path.isfile(patterns):
        return []
    options = "-z", "--others", "--ignored", f"--exclude-from={patterns}"
    named = repo.git("ls-files", *options, "--", f":!{WORKTREES}").split("\0")[:-1]
    return sorted(ignored_in(repo, repo.root, [path for path in named if not path.endswith("/")]))


def ignored_in(repo: Repository, folder: str, paths: list[str]) -> set[str]:
    """Those of the paths that git ignores in a checkout."""
    if not paths:
        return set()
    listed = "".join(f"./{path}\0" for path in paths)  # a leading colon would mean something
    done = repo.attempt("-C", folder, "check-ignore", "--no-index", "-z", "--stdin", input=listed)
    if done.returncode not in (0, 1):
        raise SwarmError(f"git failed in {folder}: {done.stderr}")
    return {path.removeprefix("./") for path in done.stdout.split("\0")[:-1]}


def _is_diverted(folder: str, path: str) -> bool:
    """Whether a link on the way leads the path elsewhere."""
    target = os.path.join(os.path.realpath(folder), path)
    return os.path.realpath(target) != target


def _copy(repo: Repository, folder: str, path: str) -> None:
    """A link stays one. If it leads out of the checkout, it gets its full path."""
    source = os.path.join(repo.root, path)
    target = os.path.join(folder, path)
    draft = f"{target}.swarm-{os.urandom(4).hex()}"  # half a file must not pass for the copy
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.islink(source):
        leads_to = os.path.normpath(os.path.join(os.path.dirname(source), os.readlink(source)))
        stays_inside = is_within(os.path.dirname(leads_to), repo.root)
        os.symlink(os.readlink(source) if stays_inside else leads_to, draft)
    else:
        shutil.copy2(source, draft)
    os.replace(draft, target)


def _clone_submodules(repo: Repository, checkout: str, folder: str) -> None:
    """Fill each submodule's folder that is empty here and filled in the checkout, and theirs."""
    for name, path in _submodules(repo, folder).items():
        source = os.path.join(checkout, path)
        target = os.path.join(folder, path)
        if not os.path.exists(os.path.join(source, ".git")) or not os.path.isdir(target):
            continue
        if not os.listdir(target) or _is_half_cloned(target):
            _clone(repo, folder, name, path, source)
        _clone_submodules(repo, source, target)


def _is_half_cloned(target: str) -> bool:
    """Git writes a submodule's `.git` file first, and its index after the last file."""
    git_dir = git_records.named_by(target)
    if not git_dir or not os.path.isdir(git_dir):
        return False
    return not os.path.exists(os.path.join(git_dir, "index"))


def _submodules(repo: Repository, folder: str) -> dict[str, str]:
    """The path of each submodule, by its name."""
    if not os.path.isfile(os.path.join(folder, ".gitmodules")):
        return {}
    linked = submodule_commits(repo.git("-C", folder, "ls-files", "-z", "--stage"))
    query = "--file=.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"
    found = {}
    for entry in repo.attempt("-C", folder, "config", *query).stdout.split("\0"):
        key, _, path = entry.partition("\n")
        if path in linked:
            found[key.removeprefix("submodule.").removesuffix(".path")] = path
    return found


def _clone(repo: Repository, folder: str, name: str, path: str, source: str) -> None:
    """Clone from the user's copy, which takes no network, and has what was never pushed.

    Its origin is asked only for a commit that the copy lacks. The user's settings do not change.
    """
    settings = {
        f"submodule.{name}.url": source,
        f"submodule.{name}.active": "true",
    }
    env = {"GIT_LITERAL_PATHSPECS": "1", "GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    update = "-C", folder, "submodule", "update", "--checkout", "--force"
    local = repo.attempt("-c", "protocol.file.allow=always", *update, "--", path, env=env)
    target = os.path.join(folder, path)
    origin = repo.attempt("-C", source, "config", "remote.origin.url").stdout.strip()
    if origin and os.path.exists(os.path.join(target, ".git")):
        repo.git("-C", target, "config", "remote.origin.url", origin)
    if local.returncode:
        remote = repo.attempt(*update, "--", path, env=env)
        if remote.returncode:
            raise CheckoutFailed(
                f"git could not check out the submodule {one_line(path)}. Its commit has to be "
                f"pushed, or fetched into {one_line(source)}.",
                remote.stderr,
            )


class Caches:
    """The folders in a worktree that tools can fill again, whose files are nobody's work.

    The worktree as a whole is never one.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._known: dict[PurePath, bool] = {}

    def hold(self, path: str) -> bool:
        """Whether a file, given relative to the worktree, is in a cache and in no repository."""
        file = PurePath(path)
        if ".git" in file.parts:
            return False
        return any(self._is_cache(parent) for parent in file.parents[:-1])

    def outermost(self) -> list[str]:
        """Each cache that is in no other, relative to the worktree. No link is followed."""
        found = []
        for parent, folders, _ in os.walk(self._folder):
            for name in list(folders):
                path = Path(parent, name).relative_to(self._folder)
                if not Path(parent, name).is_symlink() and self._is_cache(path):
                    found.append(str(path))
                    folders.remove(name)
        return sorted(found)

    def _is_cache(self, path: PurePath) -> bool:
        if path not in self._known:
            folder = Path(self._folder, path)
            self._known[path] = _is_tagged(folder) or _holds_only_bytecode(folder)
        return self._known[path]


def _is_tagged(folder: Path) -> bool:
    tag = folder / _TAG
    if tag.is_symlink() or not tag.is_file():
        return False
    with tag.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def _holds_only_bytecode(folder: Path) -> bool:
    if folder.name != "__pycache__":
        return False
    with os.scandir(folder) as entries:
        return all(
            entry.name.endswith(".pyc") and entry.is_file(follow_symlinks=False)
            for entry in entries
        )


class MadeFiles:
    """The files that swarm and `setup` have put in a worktree. Unchanged, they are nobody's work.

    Their digests are kept by path. Its submodules' repositories are under `.git/`.
    """

    def __init__(self, folder: str, git_dir: str | None) -> None:
        self._folder = folder
        self._git_dir = git_dir or os.path.join(folder, ".git")
        self._manifest = Path(self._git_dir, git_records.SWARM_FOLDER, "made.json")

    def __contains__(self, path: str) -> bool:
        """Whether the file is one of them, whatever has become of it."""
        return path in self._digests

    def is_link(self, path: str) -> bool:
        """Whether it is one of them, and was made as a link."""
        return self._digests.get(path, "").startswith(_LINK)

    def hold(self, path: str) -> bool:
        """Whether the file is one of them, and is as it was made."""
        if path not in self._digests:
            return False
        if path.startswith(_IN_GIT_DIR) and path.endswith("/index"):
            return True  # `git status` rewrites it, and whatever is staged is a new object too
        return self._digests[path] == self._digest(path)

    def hold_submodules(self) -> bool:
        """Whether the repositories of its submodules, if it has any, are as they were made."""
        return all(map(self.hold, self._in_submodules()))

    @contextmanager
    def noting(self, edited: Callable[[], set[str]]) -> Iterator[None]:
        """Add the files that appear during the block, or become `edited`, however it ends."""
        others = {path for path in self._paths() if not self.hold(path)}
        others_edits = edited() & others
        try:
            yield
        finally:
            caches = Caches(self._folder)
            for path in (set(self._paths()) - others) | (edited() - others_edits):
                is_skipped = caches.hold(path) and os.path.basename(path) != _TAG
                digest = None if is_skipped else self._digest(path)
                if digest:
                    self._digests[path] = digest
            draft = self._manifest.with_suffix(".new")
            draft.parent.mkdir(exist_ok=True)
            draft.write_text(json.dumps(self._digests))
            draft.replace(self._manifest)

    @cached_property
    def _digests(self) -> dict[str, str]:
        return json.loads(self._manifest.read_bytes()) if self._manifest.exists() else {}

    def _paths(self) -> list[str]:
        return [*_files_under(self._folder), *self._in_submodules()]

    def _in_submodules(self) -> list[str]:
        files = _files_under(os.path.join(self._git_dir, git_records.SUBMODULES))
        return [f"{_IN_GIT_DIR}{git_records.SUBMODULES}/{path}" for path in files]

    def _digest(self, path: str) -> str | None:
        """None for what cannot be read, such as a socket."""
        top = self._git_dir if path.startswith(_IN_GIT_DIR) else self._folder
        file = Path(top, path.removeprefix(_IN_GIT_DIR))
        if file.is_symlink():
            return _LINK + os.readlink(file)
        if file.is_file():
            with suppress(PermissionError), file.open("rb") as content:
                return hashlib.file_digest(content, "sha256").hexdigest()
        return None


def _files_under(top: str) -> Iterator[str]:
    """Files and symlinks, relative to a folder. Those in an unreadable one are left out."""
    for parent, folders, files in os.walk(top):
        symlinks = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        for name in files + symlinks:
            yield os.path.join(parent, name).removeprefix(f"{top}/")
