"""What follows once a team has nothing left to do: gathering its work, and checking it."""

from collections.abc import Callable
from typing import NamedTuple

from swarm_bus.identity.scope import Scope
from swarm_bus.model import Merged
from swarm_bus.store.run_table import Job
from swarm_bus.teams import merging
from swarm_bus.teams.merging import checking
from swarm_bus.teams.teamfile import Team


class Finish(NamedTuple):
    problem: str | None = None
    output: str = ""
    """The end of what a failed check wrote."""
    branch: str | None = None
    check: str | None = None
    """The command line that has passed."""

    def request(self) -> str:
        """The problem, in words for the entry member."""
        output = f" The check's output ends:\n\n{self.output}\n\n" if self.output else " "
        return f"The job is not finished. {self.problem}{output}See that this is mended."


def finish(
    scope: Scope, team: Team, job: Job, say: Callable[[str], None], pulse: Callable[[], None]
) -> Finish:
    """Work in worktrees is checked by merging it. Otherwise it is in the team's own folder."""
    rules = team.rules
    if any(order.worktree for order in team.agents) and (job.merge or rules.check):
        merged = merging.merge(scope, (), say, pulse)
        found = _of_merge(merged, say)
        if found.problem or found.branch:
            return found
    if not rules.check:
        return Finish()
    say(f"Checking: {rules.check}")
    failure = checking.run_line(rules.check, team.folder, rules, scope.caller.env, pulse)
    return Finish(f"{failure.reason}.", failure.output) if failure else Finish(check=rules.check)


def _of_merge(merged: Merged, say: Callable[[str], None]) -> Finish:
    for name in merged.uncommitted:
        say(f"{name} has uncommitted changes, which are left out")
    problems = [
        f"{clash.name}'s work is in conflict with {' and '.join(clash.against) or 'the base'}."
        for clash in merged.conflicts
    ]
    problems += [f"With {each.name}'s work, {each.reason}." for each in merged.failed]
    output = merged.failed[0].output if merged.failed else ""
    branch = merged.branch if merged.merged or merged.earlier_only else None
    return Finish(" ".join(problems) or None, output, branch, merged.check)
