"""Getting members' worktrees ready to work in. Each step is taken until it has once succeeded."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Protocol

from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.system import git, locks
from swarm_bus.system.scripts import Pulse, Script, pause
from swarm_bus.util.secrets import Mask, in_variables, without_forge
from swarm_bus.util.text import excerpt, one_line
from swarm_bus.worktrees import Worktrees, extras, git_records
from swarm_bus.worktrees.extras import MadeFiles
from swarm_bus.worktrees.worktree import Worktree

SETUP_TIMEOUT = 1800
_REPORT_EVERY = 15
# These ignore .gitignore and look into hidden folders. Each has its settings' files, and the cure.
_RUNNERS = {
    "vitest": (
        "vite*.config.*",
        'put this in its `test` settings: exclude: [...configDefaults.exclude, "**/.swarm/**"]',
    ),
    "jest": (
        "jest.config.*",
        'put this in its settings: modulePathIgnorePatterns: ["<rootDir>/.swarm/"]',
    ),
}


class WorktreeSpec(Protocol):
    """What has to be known of a member to get its worktree ready."""

    @property
    def name(self) -> str | None: ...
    @property
    def worktree(self) -> bool: ...
    @property
    def cwd(self) -> str | None: ...
    @property
    def base(self) -> str | None: ...
    @property
    def setup(self) -> str | None: ...
    @property
    def env(self) -> Mapping[str, str]: ...


class SetupFailed(SwarmError):
    """The team's `setup`, or the repository's hook for a new checkout, did not succeed."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def prepare(swarm: str, member: WorktreeSpec) -> None:
    """Get one member's worktree ready, with nobody watching."""
    for error in prepare_all(swarm, [member], lambda _: None).values():
        if isinstance(error, SetupFailed) and error.output:
            raise SwarmError(f"{error} It said: {one_line(error.output[-300:])}")
        raise error


def prepare_all(
    swarm: str, members: Sequence[WorktreeSpec], tell: Callable[[str], None], pulse: Pulse = pause
) -> dict[str, SwarmError]:
    """Get worktrees ready side by side, and return the failures by their members' names."""
    failures: dict[str, SwarmError] = {}
    with ExitStack() as stack:
        busy = {
            member.name or "": stack.enter_context(closing(_steps(swarm, member)))
            for member in members
        }
        while busy:
            for name, steps in list(busy.items()):
                try:
                    news = next(steps)
                except StopIteration:
                    del busy[name]
                except SwarmError as error:
                    failures[name] = error
                    del busy[name]
                else:
                    if news:
                        tell(f"{name}: {news}")
            if busy:
                pulse()
    ready = {member.cwd or "." for member in members if member.name not in failures}
    for checkout in {git.Repository(folder).root for folder in ready}:
        for advice in _exclusions(Path(checkout)):
            tell(advice)
    return failures


def _exclusions(checkout: Path) -> Iterator[str]:
    """Advice on each test runner that the project uses, and that would collect the worktrees."""
    manifest = checkout / "package.json"
    for runner, (pattern, line) in _RUNNERS.items():
        if manifest.is_file() and f'"{runner}"'.encode() in manifest.read_bytes():
            files = (file for file in (manifest, *checkout.glob(pattern)) if file.is_file())
            if not any(b".swarm" in file.read_bytes() for file in files):
                yield f"{runner} in your checkout also finds the members' tests. To stop it, {line}"


def _steps(swarm: str, member: WorktreeSpec) -> Generator[str | None]:
    """Get one worktree ready. It yields any news, and None whenever it would have to wait."""
    name = member.name or ""
    trees = Worktrees(member.cwd or ".", swarm)
    trees.provide(name, member.cwd or ".", member.base)
    tree = trees.of(name)
    own = Path(tree.git_dir or "", git_records.SWARM_FOLDER)
    filled = own / "furnished"
    set_up = own / "set-up"
    hooked = own / "hooked"
    setup = None if set_up.exists() else member.setup
    if filled.exists() and not setup:
        return
    try:
        own.mkdir(exist_ok=True)
        with locks.holding(str(own / git_records.PREPARING)) as held:
            if not held:
                raise Conflict(f"Another command is still preparing {tree.folder}. Let it end.")
            made = MadeFiles(tree.folder, tree.git_dir)
            with made.noting(tree.edited):
                if not (filled.exists() or hooked.exists()):
                    with suppress(SetupFailed):  # it may need what comes next
                        yield from _run_hook(trees, tree, trees.repo.root, member.env, hooked)
                held_back = extras.fill(trees.repo, tree.folder, may_replace=made.hold)
                if held_back:
                    files = excerpt(", ".join(held_back), 200)
                    yield f"not copied, since {tree.branch} does not ignore them: {files}"
                if setup:
                    yield from _run("setup", setup, tree.folder, member.env)
                if not (filled.exists() or hooked.exists()):
                    hooks_of = tree.folder if setup else trees.repo.root
                    yield from _run_hook(trees, tree, hooks_of, member.env, hooked)
            filled.touch()
            if setup:
                set_up.touch()
    except OSError as error:
        raise SwarmError(f"{error.filename or tree.folder}: {error.strerror}.") from error


def _run_hook(
    trees: Worktrees, tree: Worktree, checkout: str, env: Mapping[str, str], success: Path
) -> Iterator[str | None]:
    """Run the `post-checkout` hook that a checkout has, and leave a file if that succeeds."""
    line = extras.checkout_hook(trees.repo, checkout, tree.head())
    if line:
        yield from _run("the post-checkout hook", line, tree.folder, env)
    success.touch()


def _run(what: str, line: str, folder: str, env: Mapping[str, str]) -> Iterator[str | None]:
    inherited = git.undirected(without_forge(os.environ))
    with Script(line, folder, {**inherited, **env}, SETUP_TIMEOUT) as script:
        yield f"running {what}"
        reports = 1
        while not script.is_over():
            if script.seconds < reports * _REPORT_EVERY:
                yield None
                continue
            reports += 1
            latest = without_secrets(script.last_output(), env).rpartition("\n")[2]
            yield f"{what} has run for {script.seconds:.0f} s. {excerpt(latest, 100)}".rstrip()
        failure = script.failure()
        if failure:
            output = without_secrets(script.last_output(), env)
            raise SetupFailed(f"{what} {failure}, in {folder}.", output)
        yield f"{what} took {script.seconds:.0f} s"


def without_secrets(text: str, env: Mapping[str, str]) -> str:
    """For what a command line wrote. Any value that the team gave it counts as a secret."""
    return Mask([*in_variables(os.environ), *env.items()])(text)
