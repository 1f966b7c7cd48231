"""When a pull request is merged, and when it is not."""

from dataclasses import replace

import pytest

from swarm_bus.forge.claim_table import Claim
from swarm_bus.forge.items import Check, Pull
from swarm_bus.forge.rules import Action, Cause, Facts, judge
from swarm_bus.model import RunState
from swarm_bus.store.run_table import RunResult

CLAIM = Claim(1, 1, "github", "url", "/", "main", True, 0, pushed="a", pr=2)
PULL = Pull(2, "url", "Title", "", "open", False, "work", "a", "main", "b", 0, False)
DONE = RunResult(RunState.DONE, None, "work", "true", "a", True)
GREEN = Check("1", "ci", "passed", "", "")
RED = replace(GREEN, name="lint", state="failed")
PENDING, NEUTRAL = replace(RED, state="pending"), replace(RED, state="neutral")
READY = Facts(CLAIM, DONE, pull=PULL, checks=(GREEN,), has_settled=True)


@pytest.mark.parametrize(
    ("change", "action"),
    [
        ({}, Action.MERGE),
        ({"claim": CLAIM._replace(auto_merge=False)}, Action.WAIT),
        ({"outcome": DONE._replace(checked=False)}, Action.WAIT),
        ({"outcome": RunResult(RunState.RUNNING)}, Action.WAIT),
        ({"pull": replace(PULL, draft=True)}, Action.WAIT),
        ({"pull": replace(PULL, conflict=None)}, Action.WAIT),
        ({"pull": replace(PULL, head="theirs")}, Action.CATCH_UP),
        ({"has_objection": True}, Action.WAIT),
        ({"has_settled": False}, Action.WAIT),
        ({"checks": ()}, Action.WAIT),
        ({"checks": (), "are_checks_overdue": True}, Action.ALERT),
        ({"checks": (GREEN, PENDING)}, Action.WAIT),
        ({"checks": (GREEN, PENDING), "are_checks_overdue": True}, Action.ALERT),
        ({"checks": (GREEN, NEUTRAL)}, Action.MERGE),
        ({"checks": (NEUTRAL,)}, Action.WAIT),
        ({"checks": (NEUTRAL,), "are_checks_overdue": True}, Action.ALERT),
        ({"pull": replace(PULL, conflict=None), "are_checks_overdue": True}, Action.ALERT),
        ({"are_checks_overdue": True}, Action.MERGE),
        ({"checks": (GREEN, RED)}, Action.RESUME),
        ({"checks": (RED,), "claim": CLAIM._replace(answered=("check a lint",))}, Action.ALERT),
        ({"remarks": (Cause("review 1", "a review"),)}, Action.RESUME),
        ({"remarks": (Cause("review 1", ""),), "claim": CLAIM._replace(tries=3)}, Action.ALERT),
        ({"has_conflict": True}, Action.RESUME),
        ({"is_issue_closed": True}, Action.DROP),
        ({"is_issue_closed": True, "pull": replace(PULL, state="merged")}, Action.CLEAN_UP),
    ],
)
def test_only_the_checked_commit_is_merged_and_only_when_nothing_speaks_against_it(change, action):
    assert judge(READY._replace(**change)).action is action
