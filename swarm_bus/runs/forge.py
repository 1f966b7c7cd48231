"""The one point at which runs reach `forge/`, which is loaded only for those that need it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import NamedTuple, Protocol

from swarm_bus.identity.scope import Scope
from swarm_bus.model import Posted
from swarm_bus.store import Database, run_table
from swarm_bus.store.run_table import RunRequest, StoredRun
from swarm_bus.teams import Team
from swarm_bus.util.page import Page


class Reopened(NamedTuple):
    base: str | None = None
    """The branch that a pull request aims at now. Someone may have changed it there."""
    store: Callable[[], None] = lambda: None
    """Call it in the resume's transaction, or the run could go on with nobody to deliver it."""


class Claims(Protocol):
    """What runs need of `forge/claims.py`."""

    def take(
        self, scope: Scope, request: RunRequest, values: Mapping[str, str], issue: int | None
    ) -> tuple[StoredRun, Team]: ...

    def reopened(self, scope: Scope, run_id: int) -> AbstractContextManager[Reopened]: ...

    def publish_run(self, db: Database, run_id: int) -> None: ...


class Report(Protocol):
    """What they need of `forge/report.py`."""

    def post(
        self, page: Page, number: int, key: str, kind: str, env: Mapping[str, str]
    ) -> Posted: ...


def report() -> Report:
    found: Report = import_module("swarm_bus.forge.report")
    return found


def claims() -> Claims:
    found: Claims = import_module("swarm_bus.forge.claims")
    return found


def reopened(scope: Scope, run_id: int) -> AbstractContextManager[Reopened]:
    """Around the resuming of any run."""
    has_claim = run_table.get(scope.db, run_id).request.base
    return claims().reopened(scope, run_id) if has_claim else nullcontext(Reopened())


def publish(db: Database, run_id: int) -> None:
    """Take the end of any run to its issue or pull request, if that has yet to be done."""
    if run_table.on_forge(db, run_id).is_live:
        claims().publish_run(db, run_id)
