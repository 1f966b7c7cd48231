"""Deciding what the merged branch holds. Git merges in memory, and no branch moves here."""

from collections.abc import Sequence

from swarm_bus.core.text import one_line
from swarm_bus.errors import SwarmError
from swarm_bus.model import Clash, FailedCheck
from swarm_bus.system.git import Repository
from swarm_bus.teams.merging import target
from swarm_bus.teams.merging.checking import Checker
from swarm_bus.teams.merging.project import Work
from swarm_bus.teams.merging.target import Merge

_END_OF_OUTPUT = 300


class Gathering:
    """A commit that grows from the base, by whatever merges cleanly and passes the check."""

    def __init__(
        self, repo: Repository, base: str, earlier: Sequence[Merge], checker: Checker
    ) -> None:
        self._repo = repo
        self._base = base
        self._earlier = earlier
        self._checker = checker
        self._taken: dict[str, Work] = {}
        self.tip = base
        self.clashes: dict[str, Clash] = {}
        self.failures: dict[str, FailedCheck] = {}

    def gather(self, kept: Sequence[Work], offered: Sequence[Work]) -> None:
        """Take what is `kept` from earlier merges, and then as much as can be of what is offered.

        In that order, new work never pushes out what has been accepted.
        """
        latest = {work.name: work for work in (*kept, *offered)}
        spent = {name: work for name, work in latest.items() if not self._adds(work)}
        kept = [work for work in kept if work.name not in spent and self._adds(work)]
        waiting = {work.name: work for work in offered if work.name not in spent}
        if not self._take_together(kept):
            accepted = {work.name: work for work in kept}
            self._take_each(list(accepted.values()))
            waiting = accepted | waiting
        self._take_each(list(waiting.values()))
        self._take_each([work for work in spent.values() if self._takes_back(work)])
        lost = [self.failures[work.name] for work in kept if work.name in self.failures]
        if lost and self.tip == self._base and lost[0].base_fails:
            raise SwarmError(
                "The check now fails on the base, and on what has passed before, so the merged "
                f"branch stays as it is: {lost[0].reason}. Mend the cause, and merge again. "
                f"{one_line(lost[0].output[-_END_OF_OUTPUT:])}".rstrip()
            )

    def has_added(self, work: Work) -> bool:
        """Whether the tip has all of the work, and the base has not."""
        if not self._repo.contains(self.tip, work.commit):
            return False
        return work.name in self._taken or self._adds(work)

    def names(self) -> list[str]:
        """The members of whose work some has been taken."""
        return sorted(self._taken)

    def _take_together(self, several: Sequence[Work]) -> bool:
        """Take all after a single check, or else none."""
        tip = self.tip
        for work in several:
            tip, conflicts = self._merge(tip, work)
            if conflicts:
                return False
        if tip != self.tip and self._checker.run(tip, "what was merged before"):
            return False
        self.tip = tip
        self._taken |= {work.name: work for work in several}
        return True

    def _take_each(self, several: Sequence[Work]) -> None:
        """What is left out is tried again once the tip has grown: tests may need later code."""
        tried_on: dict[Work, str] = {}
        waiting = list(several)
        while any(tried_on.get(work) != self.tip for work in waiting):
            work = waiting.pop(0)
            tried_on[work] = self.tip
            if not self._take(work):
                waiting.append(work)

    def _take(self, work: Work) -> bool:
        """Take one member's work, or note why not."""
        self.clashes.pop(work.name, None)
        self.failures.pop(work.name, None)
        tip, conflicts = self._merge(self.tip, work)
        if conflicts:
            rivals = self._rivals(work, conflicts)
            self.clashes[work.name] = Clash(work.name, work.branch, rivals, conflicts, work.commit)
            return False
        failure = self._checker.run(tip, f"{work.name}'s work") if tip != self.tip else None
        if failure:
            base_fails = self.tip == self._base and bool(self._checker.run(self.tip, "the base"))
            self.failures[work.name] = FailedCheck(*work, *failure, base_fails)
            return False
        self.tip = tip
        self._taken[work.name] = work
        return True

    def _merge(self, onto: str, work: Work) -> tuple[str, tuple[str, ...]]:
        """A commit that has both, or else the files in conflict. An earlier one is used again."""
        if self._repo.contains(onto, work.commit):
            return onto, ()
        for merge in self._earlier:
            is_same = (merge.onto, merge.work) == (onto, work.commit)
            if is_same and target.is_users(self._repo, merge.commit):
                return merge.commit, ()
        tree, conflicts = self._repo.combine(onto, work.commit)
        if conflicts:
            return onto, conflicts
        return target.commit(self._repo, tree, onto, work.commit, work.name), ()

    def _adds(self, work: Work) -> bool:
        """Whether the work would change the base, which may have it under other commits."""
        unchanged = self._repo.resolve(f"{self._base}^{{tree}}"), ()
        return self._repo.combine(self._base, work.commit) != unchanged

    def _takes_back(self, work: Work) -> bool:
        """Whether work that adds nothing undoes commits that have come in with another member's."""
        shared = self._repo.git("merge-base", "--all", self.tip, work.commit).split()
        if all(self._repo.contains(self._base, commit) for commit in shared):
            return False
        tree, conflicts = self._repo.combine(self.tip, work.commit)
        return bool(conflicts) or tree != self._repo.resolve(f"{self.tip}^{{tree}}")

    def _rivals(self, work: Work, files: Sequence[str]) -> tuple[str, ...]:
        """The members who have changed any of the files since they parted from the work."""
        rivals = []
        for name in self.names():
            span = f"{work.commit}...{self._taken[name].commit}"
            changed = self._repo.git("diff", "--name-only", "--no-renames", "-z", span)
            if set(changed.split("\0")).intersection(files):
                rivals.append(name)
        return tuple(rivals)
