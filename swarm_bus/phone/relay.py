"""The one background process that serves the phone, for every swarm.

Its main thread sends. Another listens, and gives each tap a thread, as a restart takes seconds.
"""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Event, Thread

from swarm_bus import plugins
from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.model.agent import HUMAN
from swarm_bus.phone import outbox, phone_table, taps
from swarm_bus.phone.ntfy import Keys, Server
from swarm_bus.phone.phone_table import Pairing
from swarm_bus.store import Database
from swarm_bus.supervisor.answers import Alerts
from swarm_bus.system import background, log
from swarm_bus.system.background import Worker
from swarm_bus.system.paths import Home
from swarm_bus.util.pace import pause

_TICK = 0.25
_FIRST_RETRY = 1.0
_LAST_RETRY = 30.0
_TRIAL = 30.0  # one that has not got through by then may be in a sandbox, where another is not


class Relay:
    def __init__(self, worker: Worker, pairing: Pairing, keys: Keys) -> None:
        self._worker = worker
        self._home = worker.home
        self._pairing = pairing
        self._keys = keys
        self._has_connected = False
        self._reconnected = Event()
        self._deafness: str | None = None
        """Why taps cannot be heard."""

    def run(self) -> None:
        with _as_the_person(self._home) as (db, alerts), self._server() as server:
            for tap_id, digest in phone_table.pending_taps(db):
                self._start(tap_id, digest)
            listener = Thread(target=self._listen, daemon=True)
            listener.start()
            box = outbox.Outbox(db, alerts, server, self._pairing)
            seen, due, retry = None, 0.0, _FIRST_RETRY
            failure: str | None = None
            trial_ends = time.monotonic() + _TRIAL
            while not self._worker.is_over and listener.is_alive():
                db.require_in_place()
                now = db.stamp()[0], self._deafness
                has_changed = now != seen and not failure
                if has_changed or time.monotonic() >= due or self._reconnected.is_set():
                    self._reconnected.clear()
                    seen = now
                    try:
                        wait, failure, retry = box.send(), None, _FIRST_RETRY
                    except outbox.Unpaired:
                        return
                    except SwarmError as error:
                        wait, failure, retry = pause(retry), str(error), min(2 * retry, _LAST_RETRY)
                    due = time.monotonic() + wait
                    self._report(db, failure or self._deafness)
                    self._worker.declare(able=self._has_connected or time.monotonic() < trial_ends)
                time.sleep(_TICK)

    def _server(self) -> closing[Server]:
        return closing(Server(self._pairing.server, self._keys))

    def _report(self, db: Database, trouble: str | None) -> None:
        pairing = phone_table.pairing(db)
        if pairing and pairing.trouble != trouble:
            phone_table.set_trouble(db, trouble)
            log.write(self._home, f"phone: {trouble or 'the server answers again'}")

    def _listen(self) -> None:
        retry = _FIRST_RETRY
        with _logging(self._home), _as_the_person(self._home) as (db, alerts):
            while _heard_until(db) and not self._worker.is_over:
                try:
                    with self._server() as server:
                        for tap in server.taps(_heard_until(db)):
                            self._has_connected = True
                            if self._deafness:
                                self._deafness, retry = None, _FIRST_RETRY
                                self._reconnected.set()
                            if self._worker.is_over:
                                return
                            if tap and taps.hear(db, alerts, tap):
                                self._start(tap.id, outbox.digest(tap.body))
                except SwarmError as error:
                    self._deafness, retry = str(error), min(2 * retry, _LAST_RETRY)
                time.sleep(pause(retry))

    def _start(self, tap_id: str, digest: str) -> None:
        Thread(target=self._carry_out, args=(tap_id, digest), daemon=False).start()

    def _carry_out(self, tap_id: str, digest: str) -> None:
        with _logging(self._home), _as_the_person(self._home) as (db, alerts):
            taps.carry_out(db, alerts, tap_id, digest)
            dispatch.revive(db)


def _heard_until(db: Database) -> int:
    """0 once the phone is unpaired."""
    pairing = phone_table.pairing(db)
    return pairing.heard_until if pairing else 0


@contextmanager
def _as_the_person(home: Home) -> Iterator[tuple[Database, Alerts]]:
    with Database(home) as db:
        yield db, Alerts(Scope(db, Caller(os.environ, os.getpid(), HUMAN), None))


@contextmanager
def _logging(home: Home) -> Iterator[None]:
    try:
        yield
    except SwarmError as error:
        log.write(home, f"phone: {error}")
    except Exception:
        log.exception(home, "phone")


def _work(worker: Worker) -> None:
    os.set_inheritable(worker.descriptor, False)
    with _logging(worker.home):
        with Database(worker.home) as db:
            pairing = phone_table.pairing(db)
            if not pairing:
                return
            keys = Keys.load(worker.home, pairing.secrets_file)
        Relay(worker, pairing, keys).run()


if __name__ == "__main__":
    background.serve(lambda _: plugins.PHONE_JOB, _work)
