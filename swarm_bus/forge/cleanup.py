"""The end of a claim whose issue or pull request has been closed, or whose work is merged."""

import os
from contextlib import suppress

from swarm_bus.errors import Conflict
from swarm_bus.forge import alerts, claim_table, remote
from swarm_bus.forge.access import Refused
from swarm_bus.forge.claim_table import Claim, ClaimState
from swarm_bus.forge.client import Client
from swarm_bus.forge.items import Pull
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import stop
from swarm_bus.runs import branch, records
from swarm_bus.runs.api import Runs
from swarm_bus.store import Database, secrets, swarm_table
from swarm_bus.store.run_table import StoredRun
from swarm_bus.teams import merged_branch
from swarm_bus.worktrees import Worktrees, removal


def end(db: Database, client: Client, claim: Claim, pull: Pull | None) -> None:
    """Cancel the run, clean up if its work was merged, and forget the token."""
    run = claim_table.run_of(db, claim)
    if run and not records.has_ended(run):
        with suppress(Conflict):  # it has just ended
            Runs(scope_of(db, run)).cancel(run.id)
    if run and pull:
        remove_merged(db, client, claim, run, pull)
    state = ClaimState(pull.state) if pull and pull.state != "open" else ClaimState.ISSUE_CLOSED
    let_go(db, claim, state)
    secrets.forget_unused_variables(db)


def let_go(db: Database, claim: Claim, state: ClaimState) -> None:
    """Stop following a claim: its alerts clear, and its token is no longer in use."""
    with db.write():
        for cause in (f"pull request {claim.id}", f"trouble {claim.id}", alerts.outage_of(claim)):
            alerts.alert(db, claim, cause, None)
        claim_table.update(db, claim.id, state=state)


def remove_merged(db: Database, client: Client, claim: Claim, run: StoredRun, pull: Pull) -> None:
    """The branches and worktrees of a pull request, if it has been merged."""
    if pull.state != "merged":
        return
    if remote.head(claim.folder, client.access, pull.base):  # or nothing shows what has landed
        remote.fetch(claim.folder, client.access, pull.base)
        _remove_landed(db, claim, run, remote.tracking_ref(client.access, pull.base))
    if claim.branch and remote.head(claim.folder, client.access, claim.branch) == pull.head:
        with suppress(Refused):  # the repository's rules keep it
            client.delete_branch(claim.branch)


def _remove_landed(db: Database, claim: Claim, run: StoredRun, base: str) -> None:
    """Only worktrees and branches go that swarm has made, and whose work the base has."""
    trees = Worktrees(claim.folder, run.swarm, base)
    stop.clear_worktrees(db, swarm_table.get(db, run.swarm), trees, only_landed=True)
    branch.remove_landed(trees, run)
    with trees.locked(), suppress(Conflict):  # the person has taken the branch up
        merged = merged_branch.replaceable(trees)
        if merged and removal.is_with_user(trees, merged):
            removal.delete_branch(trees, trees.target, [merged])


def scope_of(db: Database, run: StoredRun) -> Scope:
    """This process, acting in the run's swarm."""
    return Scope(db, Caller(dict(os.environ), os.getpid()), run.swarm)
