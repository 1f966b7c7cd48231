"""The background process that keeps one swarm linked, for as long as it has a link."""

import asyncio
import time
from contextlib import suppress

from swarm_bus.delivery import dispatch
from swarm_bus.errors import Invalid, StorageError, SwarmError
from swarm_bus.links.nats import connection
from swarm_bus.machines import access, reading, tending
from swarm_bus.machines.session import Session
from swarm_bus.sharing import hub
from swarm_bus.store import Database, link_table, swarm_table
from swarm_bus.system import background, config, log
from swarm_bus.system.background import Worker
from swarm_bus.system.config import Config

_TICK = 1.0
_BETWEEN_TRIES = 2.0
_TRIAL = 30.0  # one that has not got through by then may be in a sandbox, where another is not


class Linker:
    def __init__(self, db: Database, worker: Worker) -> None:
        self._db = db
        self._worker = worker
        self._swarm_id = worker.job.subject
        self._has_connected = False

    async def run(self) -> None:
        link_table.set_trouble(self._db, self._swarm_id, hub.CONNECTING)
        tasks = [asyncio.create_task(job) for job in (self._stay_connected(), self._tend())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with suppress(reading.Unlinked):
            done.pop().result()

    async def _stay_connected(self) -> None:
        db = self._db
        signer = access.signer(db.home)
        cluster: list[str] = []
        while True:
            began = time.monotonic()
            link = reading.link_of(db, self._swarm_id)
            swarm = swarm_table.name_of(db, self._swarm_id) or ""
            try:
                async with connection.connect(
                    access.to_hub(db.home, link), swarm, cluster
                ) as server:
                    self._has_connected = True
                    cluster = list(dict.fromkeys([*cluster, *server.other_servers]))
                    await Session(db, self._swarm_id, server, signer).run()
            except (SwarmError, OSError) as error:
                self._note_trouble(str(error).rstrip("."))
            await asyncio.sleep(max(0, began + _BETWEEN_TRIES - time.monotonic()))

    def _note_trouble(self, trouble: str) -> None:
        if trouble != reading.link_of(self._db, self._swarm_id).trouble:
            log.write(self._db.home, f"link: {trouble}")
            with suppress(StorageError):  # that may be the trouble
                link_table.set_trouble(self._db, self._swarm_id, trouble)

    async def _tend(self) -> None:
        """Return once the job is no longer this worker's."""
        db = self._db
        trial_ends = time.monotonic() + _TRIAL
        settings = Config()
        while not self._worker.is_over:
            db.require_in_place()
            with suppress(Invalid):
                settings = config.load(db.home)
            with suppress(StorageError), db.write():  # a full disk or a held database may pass
                link = reading.link_of(db, self._swarm_id)
                tending.tend(db, link, settings.stall_after)
            dispatch.revive(db)
            self._worker.declare(able=self._has_connected or time.monotonic() < trial_ends)
            await asyncio.sleep(_TICK)


def run(worker: Worker) -> None:
    with Database(worker.home) as db:
        asyncio.run(Linker(db, worker).run())


if __name__ == "__main__":
    background.serve(dispatch.link_for, run)
