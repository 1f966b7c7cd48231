"""The notification of a run's end. It is stored with the end, and kept until it has gone out.

Whoever ends the run sends it. If that process dies first, this module is run as one of its own.
"""

import json
from contextlib import suppress
from threading import Thread

from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.members import alerts
from swarm_bus.model import Alert, AlertKind, Run, moment
from swarm_bus.runs import texts
from swarm_bus.store import Database, run_table
from swarm_bus.system import background
from swarm_bus.system.background import Worker
from swarm_bus.util.text import excerpt

_ANSWER = 1000  # characters of the result


def store(db: Database, run: Run) -> Worker | None:
    """Call this in the transaction that ends the run, so that no other process sends it too."""
    answer = run.result and f"{run.entry} says: {excerpt(run.result, _ANSWER)}"
    parts = [f"{texts.headline(run)}.", texts.outcome(run), answer]
    text = "\n".join(filter(None, [*parts, f"See: swarm report --run {run.id}"]))
    at = (run.ended_at or run.started_at).timestamp()
    run_table.set_news(db, run.id, json.dumps([run.swarm, run.entry, run.state, text, at]))
    return Worker.begin(db.home, dispatch.notification_for(run.id))


def send(db: Database, worker: Worker) -> None:
    """Return at once. The process stays until the notification has gone out."""
    news = run_table.news(db, worker.job.subject)
    ways: list[Thread] = []
    try:
        if news:
            swarm, entry, state, text, at = json.loads(news)
            alert = Alert(0, swarm, AlertKind.FINISHED, entry, text, moment(at), None, None, None)
            ways = alerts.announce(db, alert, {"run": worker.job.subject, "state": state})
    finally:  # after an error, a successor would meet the same
        Thread(target=_forget, args=(worker, news, ways), daemon=False).start()


def _forget(worker: Worker, news: str | None, ways: list[Thread]) -> None:
    for way in ways:
        way.join()
    if not worker.is_over:
        with suppress(SwarmError), Database(worker.home) as db:
            run_table.clear_news(db, worker.job.subject, news)
    worker.end()


def _send_late(worker: Worker) -> None:
    with Database(worker.home) as db:
        send(db, worker)


if __name__ == "__main__":
    background.serve(dispatch.notification_for, _send_late)
