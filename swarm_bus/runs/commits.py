"""Which commits are whose. Git's authors do not tell, as all members commit under the user's name.

A branch's reflog does: it shows which commits were made on that branch, even after a merge.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from math import inf
from shutil import which
from typing import NamedTuple

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.model import Branch, Commit, Finished, Swarm, TaskState, moment
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.store import Database, agent_table, event_table, team_table
from swarm_bus.system import checkouts
from swarm_bus.system.git import MAKING, Repository
from swarm_bus.system.paths import WORKTREES
from swarm_bus.util.limits import name_key
from swarm_bus.worktrees import Worktrees
from swarm_bus.worktrees.own_work import OwnWork


class _Stay(NamedTuple):
    """A time for which a name was a member's."""

    key: str
    start: float
    end: float

    def covers(self, commit: Commit) -> bool:
        return int(self.start) <= commit.at.timestamp() <= self.end


class History:
    """The commits since a time, in checkouts that swarms may share. Git is asked once for each."""

    def __init__(self, start: float) -> None:
        self.start = start
        self.repository = cache(Repository)
        self.made_on = cache(self._read)

    def _read(self, root: str, branch: str) -> tuple[Commit, ...]:
        repo = self.repository(root)
        return _among(repo, repo.tip(branch), _made_on(repo, branch), self.start)


def branches(db: Database, swarm: Swarm, history: History) -> list[Branch]:
    """The branches on which members have committed in that time, or have left work uncommitted."""
    if not which("git"):
        return []
    agents = agent_table.past_and_present(db, swarm.id)
    found = worktree_branches(db, swarm, history.start)
    others = _of_other_checkouts(agents, _stays(db, swarm, agents), history)
    return found + [branch for branch in others if branch.commits]


def worktree_branches(db: Database, swarm: Swarm, start: float) -> list[Branch]:
    """Those of `branches` that are in members' worktrees. Only they can have unmerged work."""
    if not which("git"):
        return []
    agents = agent_table.past_and_present(db, swarm.id)
    found: list[Branch] = []
    for trees in repositories(swarm, agents, team_table.load(db, swarm.id).base):
        found += _of_worktrees(trees, agents, start)
    return [branch for branch in found if branch.commits or branch.uncommitted]


def attribute(tasks: Sequence[Finished], found: Sequence[Branch]) -> tuple[Finished, ...]:
    """Give each commit to the next task that its member finished, if it held that task by then.

    The tasks come oldest first. On a branch that several members share, no commit is anyone's.
    """
    unplaced: dict[str, list[Commit]] = defaultdict(list)
    for branch in found:
        if len(branch.members) == 1:
            unplaced[name_key(branch.members[0])] += branch.commits
    attributed = []
    for task in tasks:
        waiting = unplaced[name_key(task.by)]
        own = [commit for commit in waiting if _was_made_for(commit, task)]
        unplaced[name_key(task.by)] = [commit for commit in waiting if commit not in own]
        attributed.append(task._replace(commits=tuple(own)))
    return tuple(attributed)


def _was_made_for(commit: Commit, task: Finished) -> bool:
    if task.state is not TaskState.DONE or not task.begun_at:
        return False
    return task.begun_at.replace(microsecond=0) <= commit.at <= task.at  # git counts in seconds


def repositories(swarm: Swarm, agents: Sequence[Agent], base: str | None) -> list[Worktrees]:
    """The swarm's worktrees in each repository that may have some."""
    folders = [agent.cwd for agent in agents if agent.cwd and _is_in_worktree(agent)]
    found = {}
    for folder in filter(None, [swarm.root, *folders]):
        with suppress(NotFound, Invalid):  # it is in no repository, or in an empty one
            trees = Worktrees(folder, swarm.name, base)
            found[trees.repo.root] = trees
    return list(found.values())


def _of_worktrees(trees: Worktrees, agents: Sequence[Agent], start: float) -> Iterator[Branch]:
    repo = trees.repo
    names = {name_key(agent.name): agent.name for agent in agents}
    own = [tree for tree in trees.every() if name_key(tree.name) in names]
    work = OwnWork(trees, trees.base_branch)
    not_landed = f"^{trees.base_branch or 'HEAD'}", "--"
    made = {tree.name: _made_on(repo, tree.branch) for tree in own}
    for tree in own:
        tip = tree.head()
        if not tip:
            continue
        # A rebase makes commits that no reflog lists, and a fast-forward brings in the others'.
        ahead = set(repo.git("rev-list", "--first-parent", "--no-merges", tip, *not_landed).split())
        # After a fast-forward to a merge of its own work, that work is behind a second parent.
        ahead |= made[tree.name] & set(
            repo.git("rev-list", "--no-merges", tip, *not_landed).split()
        )
        ahead -= set(work.dropped(tree, tip))
        has_landed = work.has_landed(tip)
        others = {id for name, ids in made.items() if name != tree.name for id in ids}
        commits = _among(repo, tip, made[tree.name] | (ahead - others), start)
        yield Branch(
            name=checkouts.branch_at(tree.folder) or tree.branch,
            members=(names[name_key(tree.name)],),
            commits=commits,
            unmerged=0 if has_landed else len(ahead - others),
            uncommitted=tree.is_dirty(),
            base=trees.base_branch,
        )


def _of_other_checkouts(
    agents: Sequence[Agent], stays: Sequence[_Stay], history: History
) -> Iterator[Branch]:
    """In a checkout that is also the user's, only what was made while members were there counts."""
    sharing = defaultdict(list)
    for agent in agents:
        is_person = agent.is_human or agent.binding.mode is Mode.PERSON
        if is_person or not agent.cwd or _is_in_worktree(agent):
            continue
        branch = checkouts.branch_at(agent.cwd)
        if branch:
            with suppress(NotFound, Invalid):
                sharing[history.repository(agent.cwd).root, branch].append(agent.name)
    for (root, branch), names in sharing.items():
        keys = set(map(name_key, names))
        theirs = [stay for stay in stays if stay.key in keys]
        made = history.made_on(root, branch)
        commits = [commit for commit in made if any(stay.covers(commit) for stay in theirs)]
        yield Branch(branch, tuple(names), tuple(commits))


def _stays(db: Database, swarm: Swarm, agents: Sequence[Agent]) -> list[_Stay]:
    """Each name's latest time as a member, and the earlier ones that the events still show."""
    stays = [_Stay(name_key(each.name), each.joined_at, each.left_at or inf) for each in agents]
    arrivals: dict[str, float] = {}
    for event in event_table.of_types(db, swarm.id, ("join", "leave"), since=0):
        key = name_key(str(event.data["name"]))
        if event.type == "join":
            arrivals.setdefault(key, event.at.timestamp())
        elif key in arrivals:
            stays.append(_Stay(key, arrivals.pop(key), event.at.timestamp()))
    return stays + [_Stay(key, arrival, inf) for key, arrival in arrivals.items()]


def _is_in_worktree(agent: Agent) -> bool:
    return f"/{WORKTREES}/" in (agent.cwd or "")


def _made_on(repo: Repository, branch: str) -> set[str]:
    """The commits that were made on a branch, including any that have since been dropped."""
    if not repo.tip(branch):
        return set()
    form = "--walk-reflogs", "--no-show-signature", "--format=%H %gs"
    lines = repo.git("log", *form, f"refs/heads/{branch}", "--").split("\n")
    entries = (line.partition(" ") for line in lines)
    return {id for id, _, how in entries if how.startswith(MAKING)}


def _among(repo: Repository, tip: str, ids: set[str], start: float) -> tuple[Commit, ...]:
    """Those of the commits that the tip holds and that were written since a time, oldest first."""
    if not ids:
        return ()
    form = "--no-show-signature", "--reverse", "--format=%H %at %s"
    commits = []
    for line in repo.git("log", *form, f"--max-age={int(start)}", tip, "--").split("\n"):
        id, _, rest = line.partition(" ")
        written, _, subject = rest.partition(" ")
        if id in ids and int(written) >= int(start):
            commits.append(Commit(id, subject, moment(int(written))))
    return tuple(commits)
