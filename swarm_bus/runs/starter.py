"""The short process that starts or resumes a run for `elsewhere`, in the run's folder."""

import json
import os
import sys

from swarm_bus.errors import NotFound, SwarmError
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.runs import elsewhere
from swarm_bus.runs.api import Runs
from swarm_bus.store import Database, secrets
from swarm_bus.system import log
from swarm_bus.system.paths import Home


def _carry_out(db: Database, prompt: str, swarm: str = "", run: int | None = None) -> int:
    runs = Runs(Scope(db, Caller(os.environ, os.getpid())))
    if run is not None:
        return runs.resume(run, prompt=prompt, detach=True).id
    last = elsewhere.last_request(db, swarm)
    try:
        values = secrets.load_variables(db, last.values_file)
    except NotFound:
        raise NotFound(
            f"A backup keeps no --set values. Start this team once in {last.folder}."
        ) from None
    return runs.start(
        last.file,
        template=last.template,
        prompt=prompt,
        values=values,
        timeout=last.timeout,
        read_only=last.read_only,
        detach=True,
    ).id


def _main(home: Home) -> None:
    with Database(home) as db:
        try:
            json.dump({"run": _carry_out(db, **json.load(sys.stdin))}, sys.stdout)
        except SwarmError as error:
            text = secrets.mask(home)(str(error))
            json.dump({"error": text, "type": type(error).__name__}, sys.stdout)
        except Exception:
            log.exception(home, "starting a run")
            raise


if __name__ == "__main__":
    _main(Home(sys.argv[1]))
