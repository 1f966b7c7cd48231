"""The background process that keeps one swarm linked, for as long as it has a link."""

import asyncio
import time
from contextlib import suppress

from swarm_bus import plugins
from swarm_bus.cluster import connection, link_table, nats, outbox, reader
from swarm_bus.cluster.session import LinkSession
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Invalid, StorageError, SwarmError
from swarm_bus.store import Database, swarm_table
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
        if reader.link_of(self._db, self._swarm_id).trouble != link_table.COPIED:
            link_table.set_trouble(self._db, self._swarm_id, link_table.CONNECTING)
        tasks = [asyncio.create_task(job) for job in (self._stay_connected(), self._tend())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def _stay_connected(self) -> None:
        db = self._db
        signer = nats.signer(db.home)
        cluster: list[str] = []
        while True:
            began = time.monotonic()
            link = reader.link_of(db, self._swarm_id)
            if link.trouble == link_table.COPIED:  # until it is linked again
                self._has_connected = True
                await asyncio.sleep(_BETWEEN_TRIES)
                continue
            swarm = swarm_table.name_of(db, self._swarm_id) or ""
            try:
                async with connection.connect(connection.to_hub(db.home, link), cluster) as client:
                    server = nats.HubConnection(client, swarm)
                    self._has_connected = True
                    cluster = list(dict.fromkeys([*cluster, *server.other_servers]))
                    await LinkSession(db, self._swarm_id, server, signer).run()
            except nats.Adrift:
                self._note_trouble(link_table.CATCHING_UP)
                continue
            except reader.Outdated as error:
                self._note_trouble(str(error))
                await asyncio.sleep(_TRIAL)
            except (SwarmError, OSError) as error:
                self._note_trouble(str(error).rstrip("."))
            await asyncio.sleep(max(0, began + _BETWEEN_TRIES - time.monotonic()))

    def _note_trouble(self, trouble: str) -> None:
        if trouble != reader.link_of(self._db, self._swarm_id).trouble:
            log.write(self._db.home, f"link: {trouble}")
            with suppress(StorageError):  # that may be the trouble
                link_table.set_trouble(self._db, self._swarm_id, trouble)

    async def _tend(self) -> None:
        """Return once the job is no longer this worker's."""
        db = self._db
        trial_ends = time.monotonic() + _TRIAL
        settings = Config()
        waits: set[object] = set()
        while not self._worker.is_over:
            db.require_in_place()
            with suppress(Invalid):
                settings = config.load(db.home)
            with suppress(StorageError), db.write():  # a full disk or a held database may pass
                link = reader.link_of(db, self._swarm_id)
                outbox.tend(db, link, settings.stall_after)
                waits = outbox.explain_waits(db, link, waits)
            dispatch.revive(db)
            self._worker.declare(able=self._has_connected or time.monotonic() < trial_ends)
            await asyncio.sleep(_TICK)


def run(worker: Worker) -> None:
    with Database(worker.home) as db, suppress(reader.Unlinked):
        asyncio.run(Linker(db, worker).run())


if __name__ == "__main__":
    background.serve(plugins.link_job, run)
