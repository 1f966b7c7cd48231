"""The `claims` table: each issue or pull request that swarm has taken on, with its run."""

import json
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from swarm_bus.errors import NotFound
from swarm_bus.store import Database, run_table
from swarm_bus.store.run_table import StoredRun
from swarm_bus.store.swarm_table import LIVE_CLAIM


class ClaimState(StrEnum):
    WORKING = "working"
    """It has no pull request yet."""
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"
    """Someone has closed the pull request."""
    ISSUE_CLOSED = "issue_closed"
    """Someone has closed the issue, and has left any pull request open."""
    FAILED = "failed"
    """Its run has ended with no pull request, or has been deleted."""


class Claim(NamedTuple):
    id: int
    run_id: int
    """That run may have been pruned, or have gone with its swarm."""
    forge: str
    repository: str
    """Its web address."""
    folder: str
    """The root of the user's checkout."""
    base: str
    """The remote's branch to open the pull request against. From then on, ask the pull request."""
    auto_merge: bool
    taken_at: float
    env_file: str | None = None
    """Where `secrets` keeps the person's environment, token included, while this is live."""
    issue: int | None = None
    issue_url: str | None = None
    title: str | None = None
    text: str | None = None
    """Like the title, it is the issue's when that was taken, less what is hidden."""
    label_event: str | None = None
    """The issue's latest labelling, with any label, when a backlog took it."""
    backlog_id: int | None = None
    state: ClaimState = ClaimState.WORKING
    branch: str | None = None
    """Its own on the remote."""
    pushed: str | None = None
    """The last commit that swarm has pushed there."""
    pr: int | None = None
    pr_url: str | None = None
    reported: float | None = None
    """The run's `ended_at`, once the forge has all that comes of that end."""
    trouble: str | None = None
    """Why the forge lacks that. The person has been told."""
    answered: tuple[str, ...] = ()
    """The failed checks, reviews and conflicts for which the run has been resumed."""
    tries: int = 0
    reply: str | None = None
    """What is to be answered on the pull request after the next push."""

    @property
    def is_live(self) -> bool:
        return self.state in (ClaimState.WORKING, ClaimState.OPEN)


_SELECT = f"SELECT {', '.join(Claim._fields)} FROM claims"


def add(db: Database, claim: Claim) -> Claim:
    """Store a claim under a new id."""
    fields = _stored(claim._asdict())
    del fields["id"]
    return get(db, db.insert("claims", **fields))


def update(db: Database, claim_id: int, **fields: Any) -> Claim:
    """A claim that is no longer live lets go of its environment."""
    with db.write():
        db.update("claims", claim_id, **_stored(fields))
        db.run(f"UPDATE claims SET env_file = NULL WHERE id = ? AND NOT {LIVE_CLAIM}", claim_id)
        return get(db, claim_id)


def get(db: Database, claim_id: int) -> Claim:
    for claim in _where(db, "id = ?", claim_id):
        return claim
    raise NotFound(f"There is no claim {claim_id}.")


def of_run(db: Database, run_id: int) -> Claim | None:
    return next(iter(_where(db, "run_id = ?", run_id)), None)


def of_issue(db: Database, repository: str, number: int) -> Claim | None:
    """The live one, or else the latest."""
    found = _where(db, "repository = ? AND issue = ?", repository, number)
    return max(found, key=lambda claim: (claim.is_live, claim.id), default=None)


def live(db: Database) -> list[Claim]:
    return _where(db, LIVE_CLAIM)


def in_repository(db: Database, repository: str) -> list[Claim]:
    return _where(db, "repository = ?", repository)


def run_of(db: Database, claim: Claim) -> StoredRun | None:
    with suppress(NotFound):
        return run_table.get(db, claim.run_id)
    return None


def _where(db: Database, condition: str, *values: object) -> list[Claim]:
    """Oldest first."""
    return [_claim(row) for row in db.rows(f"{_SELECT} WHERE {condition} ORDER BY id", *values)]


def _stored(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: json.dumps(each) if name == "answered" else each for name, each in fields.items()}


def _claim(row: Any) -> Claim:
    claim = Claim._make(row)
    return claim._replace(
        auto_merge=bool(claim.auto_merge),
        state=ClaimState(claim.state),
        answered=tuple(json.loads(row[Claim._fields.index("answered")])),
    )
