"""The short process that takes one step of a claim, in its run's folder and with its variables."""

import json
import os
import sys

from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.forge import claim_table, claims, follow
from swarm_bus.forge.connection import Outage
from swarm_bus.store import Database, secrets
from swarm_bus.system import git, locks, log, programs
from swarm_bus.system.paths import Home

BACKLOGS = "backlogs"
_PATIENCE = 6 * git.PATIENCE


def take(home: Home, subject: str) -> None:
    """Raise what the process has met. `subject` is a claim's id, or `BACKLOGS`."""
    argv = programs.own("swarm_bus.forge.step", home.root, subject)
    done = programs.run(argv, cwd="/", timeout=_PATIENCE)
    if done.returncode:
        raise SwarmError(f"A step ended with status {done.returncode}. See swarm's log.")
    if done.stdout:
        text, retry_at = json.loads(done.stdout)
        raise SwarmError(text) if retry_at is None else Outage(text, retry_at)


def _advance(db: Database, claim_id: int) -> None:
    claim = claim_table.get(db, claim_id)
    run = claim_table.run_of(db, claim)
    if not (claim.is_live and run):
        return
    env = claims.environment_of(db, claim)
    os.environ.clear()
    os.environ.update(env)
    try:
        os.chdir(run.request.folder)
    except OSError as error:
        raise Conflict(f"{run.request.folder}: {error.strerror}. Put it back.") from None
    follow.advance(db, claim)


def _main(home: Home, subject: str) -> None:
    # The step of a job that was killed may still be under way.
    with locks.holding(home.lock(f"step-{subject}"), _PATIENCE) as held, Database(home) as db:
        try:
            if held and subject == BACKLOGS:
                from swarm_bus.forge import backlog

                backlog.take_for_all(db)
            elif held:
                _advance(db, int(subject))
        except SwarmError as error:
            retry_at = error.retry_at if isinstance(error, Outage) else None
            sys.stdout.write(json.dumps([secrets.mask(home)(str(error)), retry_at]))
        except Exception:
            log.exception(home, "forge")
            raise


if __name__ == "__main__":
    _main(Home(sys.argv[1]), sys.argv[2])
