"""The alerts about a claim, which are raised in the swarm of its run."""

from swarm_bus.delivery import dispatch
from swarm_bus.forge.claim_table import Claim, run_of
from swarm_bus.model import AlertKind
from swarm_bus.store import Database, alert_table
from swarm_bus.store.alert_table import Concern


def alert(db: Database, claim: Claim, cause: str, text: str | None) -> None:
    """Raise an alert or, with no text, clear it."""
    run = run_of(db, claim)
    if run and text:
        if alert_table.raise_once(db, run.swarm_id, Concern(AlertKind.FORGE, cause, text)):
            dispatch.revive_supervisors_and_links(db)  # the supervisor announces it
    elif run and has_alert(db, claim, cause):
        alert_table.clear(db, run.swarm_id, AlertKind.FORGE, cause)


def has_alert(db: Database, claim: Claim, cause: str) -> bool:
    run = run_of(db, claim)
    return bool(run and (AlertKind.FORGE, cause) in alert_table.open_causes(db, run.swarm_id))


def outage_of(claim: Claim) -> str:
    """The cause of the alert that all of a repository's claims share."""
    return f"outage {claim.repository}"
