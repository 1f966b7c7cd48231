"""What a pull request needs next. This is a pure rule: `follow.py` has the facts and the deeds."""

from enum import Enum, auto
from typing import NamedTuple

from swarm_bus.forge.claim_table import Claim
from swarm_bus.forge.items import Check, Pull
from swarm_bus.model import RunState
from swarm_bus.store.run_table import RunResult

TRIES = 3
SETTLING = 20.0
"""Seconds before a merge, in which a slow check can still say that it exists."""
CHECKS_PATIENCE = 600.0
"""Seconds after which a commit that is not ready to be merged is put before the person."""


class Cause(NamedTuple):
    """A reason to resume the run."""

    key: str
    """The same for as long as the reason is the same."""
    title: str
    text: str = ""
    """What the forge has on it. These are not the user's words."""
    check: Check | None = None


class Facts(NamedTuple):
    claim: Claim
    outcome: RunResult
    is_due: bool = False
    """The run has ended, and the forge has yet to hear of that."""
    is_issue_closed: bool = False
    pull: Pull | None = None
    has_conflict: bool = False
    checks: tuple[Check, ...] = ()
    """Those of the pull request's head."""
    remarks: tuple[Cause, ...] = ()
    """The reviews and line comments of people with write access."""
    has_objection: bool = False
    """One of them has asked for changes, and has not approved since."""
    has_settled: bool = False
    are_checks_overdue: bool = False


class Action(Enum):
    WAIT = auto()
    PUBLISH = auto()
    RESUME = auto()
    CATCH_UP = auto()
    """Resume the run only to take in a person's commits, which is not one of its tries."""
    ANSWER = auto()
    ALERT = auto()
    MERGE = auto()
    CLEAN_UP = auto()
    DROP = auto()


class Move(NamedTuple):
    action: Action
    causes: tuple[Cause, ...] = ()
    why: str = ""
    """For an alert."""


def judge(facts: Facts) -> Move:
    claim, outcome, pull = facts.claim, facts.outcome, facts.pull
    if pull and pull.state == "merged":
        return Move(Action.CLEAN_UP)
    if facts.is_issue_closed or (pull and pull.state == "closed"):
        return Move(Action.DROP)
    if facts.is_due:
        return Move(Action.PUBLISH)
    if not pull or claim.trouble or outcome.state in (RunState.QUEUED, RunState.RUNNING):
        return Move(Action.WAIT)
    commits = Cause(f"commits {pull.head}", "new commits on the branch")
    is_done = outcome.state is RunState.DONE
    is_unpushed = is_done and bool(outcome.branch) and outcome.commit != claim.pushed
    if is_unpushed and commits.key not in claim.answered:
        return Move(Action.CATCH_UP, (commits,))
    if claim.reply:
        return Move(Action.ANSWER)
    standing = _standing(facts, pull)
    fresh = tuple(each for each in (*standing, *facts.remarks) if each.key not in claim.answered)
    if fresh and claim.tries < TRIES:
        return Move(Action.RESUME, fresh)
    if fresh or standing:
        left = ", ".join(dict.fromkeys(each.title for each in (*standing, *fresh)))
        tries = "1 try" if claim.tries == 1 else f"{claim.tries} tries"
        return Move(Action.ALERT, why=f"After {tries}, this is left: {left}.")
    if is_unpushed:
        return Move(Action.ALERT, why="The run's result does not build on its branch.")
    if not is_done and claim.answered:
        why = outcome.error or f"It was {outcome.state}."
        return Move(Action.ALERT, why=f"Its run did not finish. {why}")
    if not (claim.auto_merge and outcome.checked) or pull.draft or facts.has_objection:
        return Move(Action.WAIT)
    if pull.head not in (outcome.commit, claim.pushed) and commits.key not in claim.answered:
        return Move(Action.CATCH_UP, (commits,))
    obstacle = _obstacle(facts, pull)
    if obstacle and facts.are_checks_overdue:
        return Move(Action.ALERT, why=f"swarm does not merge it while {obstacle}.")
    return Move(Action.MERGE if facts.has_settled and not obstacle else Action.WAIT)


def _obstacle(facts: Facts, pull: Pull) -> str | None:
    """What a merge waits for, when nothing has failed."""
    states = {check.state for check in facts.checks}
    if pull.head != facts.outcome.commit:
        return "its last commit is not the one that passed the team's check"
    if "pending" in states:
        return "a check has not finished"
    if "passed" not in states:  # no checks at all looks the same as checks yet to start
        return "no check has passed on it"
    if pull.conflict is not False:
        return "the forge does not say that it is free of conflicts"
    return None


def _standing(facts: Facts, pull: Pull) -> list[Cause]:
    """What is wrong with the head, which only another commit or a person can mend."""
    causes = [
        Cause(f"check {pull.head} {each.name}", f"the failed check {each.name}", check=each)
        for each in facts.checks
        if each.state == "failed"
    ]
    if facts.has_conflict:
        causes.append(Cause(f"conflict {pull.head} {pull.base}", f"the conflict with {pull.base}"))
    return causes
