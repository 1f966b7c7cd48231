"""A run's supervisor, which works in the run's own process and so ends with it."""

import time
from collections.abc import Callable

from swarm_bus.delivery import dispatch
from swarm_bus.store import Database, alert_table
from swarm_bus.system.background import Worker
from swarm_bus.teams.supervisor.shift import TICK, Shift


class Supervision:
    """`say` gets a line for each new alert."""

    def __init__(self, db: Database, swarm_id: int, say: Callable[[str], None]) -> None:
        self._db = db
        self._swarm_id = swarm_id
        self._say = say
        self._worker: Worker | None = None
        self._shift: Shift | None = None
        self._last_alert = 0
        self.next_tick = 0.0

    def take_up(self) -> None:
        """One that has outlived a killed run keeps the job for as long as it likes."""
        self._worker = Worker.begin(self._db.home, dispatch.supervisor_for(self._swarm_id))
        self._shift = Shift(self._db, self._worker) if self._worker else None

    def tick(self) -> None:
        if not self._shift:
            self.take_up()
        self._tick_if_on_duty()
        self.next_tick = time.monotonic() + TICK
        for alert in alert_table.open_in(self._db, self._swarm_id):
            if alert.id > self._last_alert:
                self._last_alert = alert.id
                self._say(f"Alert: {alert.text}")

    def give_up(self) -> None:
        self._tick_if_on_duty()  # clears the alerts about members who are no more
        self._tick_if_on_duty()  # finds no work, unless the swarm has others
        if self._shift and self._worker:
            self._worker.end()

    def _tick_if_on_duty(self) -> None:
        if self._shift and not self._shift.tick():
            self._shift = None
