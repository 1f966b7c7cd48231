"""Starting and stopping teams, and merging their work."""

from enum import StrEnum
from typing import NamedTuple


class Launch(StrEnum):
    """How the start of a member has turned out."""

    JOINED = "joined"
    DIALOG = "dialog"
    STARTING = "starting"
    # Only from `up`:
    PRESENT = "present"
    REGISTERED = "registered"
    FAILED = "failed"


class Spawned(NamedTuple):
    name: str
    swarm: str
    state: Launch
    place: str | None = None
    attach: str | None = None
    """The command that shows the tab, for a caller outside its terminal."""
    cwd: str | None = None
    error: str | None = None
    resumed: bool = False
    """It goes on with the conversation that it had."""
    note: str | None = None
    """Why it does not, if it was to."""
    output: str | None = None
    """The end of what `setup` wrote, if that failed."""
    has_tab: bool = True
    """False for a member that was started with no terminal."""

    @property
    def as_restart(self) -> str:
        """What to tell the person who has restarted it."""
        how = "with its conversation" if self.resumed else "afresh"
        doubt = "" if self.state is Launch.JOINED else " It has yet to check in: see its tab."
        return f"Restarted {self.name}, {how}.{doubt}"


class PlannedMember(NamedTuple):
    name: str
    agent: str
    """A host, "custom" or "a2a"."""
    persona: str | None = None
    read_only: bool = False
    worktree: bool = False
    model: str | None = None
    cwd: str | None = None
    prompt: str | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    allowed_tools: tuple[str, ...] = ()
    autonomous: bool = False
    endpoint: str | None = None
    env: tuple[str, ...] = ()
    """Only the names."""
    token_env: str | None = None


class Plan(NamedTuple):
    """What a team file would start."""

    name: str
    agents: tuple[PlannedMember, ...]
    entry: str | None
    setup: str | None
    check: str | None
    notes: tuple[str, ...]
    """What in the file has no effect."""


class Written(NamedTuple):
    """A new team file."""

    path: str
    notes: tuple[str, ...]
    """What in its origin it leaves out, and what is left for you to fill in."""
    setup: str | None = None
    check: str | None = None
    """These two are what it proposes for the project."""
    sources: tuple[str, ...] = ()
    """The project's files from which it took them."""


class Stopped(NamedTuple):
    name: str
    swarm: str
    tasks: tuple[int, ...]
    """Those that it held, which are open again."""


class Kept(NamedTuple):
    """What was left in place, by its member's name."""

    name: str
    reason: str


class Closed(NamedTuple):
    """What `down` did, by members' names."""

    swarm: str
    tabs: tuple[str, ...]
    worktrees_removed: tuple[str, ...]
    worktrees_kept: tuple[Kept, ...]
    still_up: tuple[str, ...]
    """Other swarms, in which tabs that swarm opened still run."""
    branches_deleted: tuple[str, ...] = ()
    tabs_kept: tuple[Kept, ...] = ()
    caches_removed: tuple[str, ...] = ()
    """The full path of each cache folder that went with a worktree."""
    stopped: tuple[str, ...] = ()
    """The members that had no terminal."""
    run_ended: int | None = None
    """The run that was going on, with which `up` goes on."""
    runs_cancelled: tuple[int, ...] = ()
    """Those that were queued."""


class Clash(NamedTuple):
    """A member's branch that could not be merged."""

    name: str
    branch: str
    against: tuple[str, ...]
    files: tuple[str, ...]
    commit: str = ""


class FailedCheck(NamedTuple):
    """A member's work that failed the team's check, or that holds what must not be merged."""

    name: str
    branch: str
    commit: str
    reason: str
    """Such as "`make test` exited with status 2"."""
    output: str
    """The end of it."""
    base_fails: bool
    """The check fails with nobody's work, too."""
    advice: str = ""
    """For work that was refused before any check, how its member can mend it."""


class Merged(NamedTuple):
    """What `merge` did."""

    branch: str
    merged: tuple[str, ...]
    """The members whose work adds something to HEAD, and is on the branch."""
    conflicts: tuple[Clash, ...]
    uncommitted: tuple[str, ...]
    astray: tuple[str, ...]
    """Members with commits on another branch than their own. Those are left out."""
    other_branches: tuple[str, ...] = ()
    """Branches that are named like a member's, and are nobody's. Those are left out."""
    saved: str | None = None
    """A ref for what the branch held before, if some of that is on no other."""
    failed: tuple[FailedCheck, ...] = ()
    earlier_only: tuple[str, ...] = ()
    """Members of whom the branch has what was merged before, and not their latest work."""
    check: str | None = None
    """The team file's."""
    base: str | None = None
    """The team file's, where that stands in for HEAD."""
    told: tuple[str, ...] = ()
    """The members who have had mail on why their work is left out."""
    commit: str = ""
    """The full id of the branch's commit."""
    checked: bool = False
    """The check has passed on that commit."""
    from_setup: tuple[str, ...] = ()
    """Files that members have committed just as `setup` left them, and that were merged."""


class Diff(NamedTuple):
    """What a member has changed since it parted from the base."""

    name: str
    branch: str
    commit: str
    files: tuple[str, ...]
    patch: str
    """Of the committed work, which is what `merge` takes."""
    uncommitted: str
    """A patch of the further changes in its worktree."""
    untracked: tuple[str, ...]
